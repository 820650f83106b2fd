"""Where things lie in the home folder."""

import fcntl
import hashlib
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from abo_core.errors import InputError
from abo_core.files import is_remote

MAX_RETAILER_LENGTH = 100


@dataclass(frozen=True)
class Home:
    root: Path
    retailer: str

    def __post_init__(self) -> None:
        if not (0 < len(self.retailer) <= MAX_RETAILER_LENGTH and self.retailer.isprintable()):
            raise InputError(
                f"retailer {self.retailer!r}: expected 1 to {MAX_RETAILER_LENGTH} printable "
                "characters"
            )

    @property
    def folder(self) -> Path:
        """The retailer's own folder. No two names share one, even where case is ignored."""
        name = self.retailer
        if not re.fullmatch(r"[a-z0-9][a-z0-9_-]*", name):
            readable = re.sub(r"[^a-z0-9]+", "-", name.lower())
            name = f"{readable}~{hashlib.sha256(name.encode()).hexdigest()[:16]}"
        return self.root / "retailers" / name

    @property
    def archive(self) -> Path:
        return self.folder / "archive"

    @contextmanager
    def turn(self, wait: bool = True) -> Iterator[None]:
        """On disk, a retailer's jobs take turns. Raises BlockingIOError if it may not wait."""
        if is_remote(self.root):
            yield
            return
        self.folder.mkdir(parents=True, exist_ok=True)
        with (self.folder / "train.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
            yield

    @property
    def days(self) -> Path:
        return self.folder / "days"

    @property
    def stages(self) -> Path:
        return self.folder / "stages"

    @property
    def runs(self) -> Path:
        return self.folder / "runs"
