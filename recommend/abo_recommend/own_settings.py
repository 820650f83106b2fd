"""The pins, blocks and placements in a process's own settings, which need no build to apply."""

import logging
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path

from abo_core.domain.rules import CustomPlacement, Rule
from abo_core.errors import AboError
from abo_core.files import version_of
from abo_core.settings import BuildInfo, Settings, load_settings

log = logging.getLogger(__name__)


class OwnSettings:
    """They replace a build's, unless that build is newer and says otherwise.

    With the `file` that they came from, they follow its changes.
    """

    def __init__(self, settings: Settings, file: Path | None = None) -> None:
        self._retailer, self._file, self._version = settings.retailer, file, ""
        self._take(settings)
        if (in_file := self._read()) is None or _own_part(in_file) != _own_part(settings):
            self._file = None  # they came from elsewhere, such as --set

    def resolve(self, build: BuildInfo) -> tuple[list[Rule], Mapping[str, CustomPlacement]]:
        """Return the pins and blocks that replace the build's, if any, and all placements."""
        if changed := self._read():
            self._take(changed)
        built = [rule for rule in build.merchandising if not (rule.reorders or rule.from_console)]
        self._were_built |= built == self._rules
        if build.ranked_at and build.ranked_at > self._taken_at:
            rules = [] if built or self._were_built else self._rules
            return rules, {**self._placements, **build.placements}
        return self._rules, {**build.placements, **self._placements}

    def _take(self, settings: Settings) -> None:
        self._rules, self._placements = _own_part(settings)
        self._taken_at, self._were_built = datetime.now(UTC), False

    def _read(self) -> Settings | None:
        """Return the file's settings if it has changed. A file with a mistake changes nothing."""
        try:
            if self._file and (version := version_of(self._file)) != self._version:
                self._version = version
                return load_settings(self._file, retailer=self._retailer)
        except AboError as error:
            log.warning("keeping the earlier rules: %s", error)
        except OSError:  # an editor is replacing it
            pass
        return None


def _own_part(settings: Settings) -> tuple[list[Rule], Mapping[str, CustomPlacement]]:
    return [rule for rule in settings.merchandising if not rule.reorders], settings.placements
