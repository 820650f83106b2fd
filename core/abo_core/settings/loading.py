"""Reading settings: defaults, then `abo.toml`, then `ABO_*` variables, then arguments."""

import os
import tomllib
from collections.abc import Iterator, Mapping, MutableMapping
from copy import deepcopy
from pathlib import Path
from typing import Any

from abo_core.domain.names import DEFAULT_RETAILER
from abo_core.domain.sections import validate
from abo_core.errors import InputError
from abo_core.files import locate
from abo_core.settings.sections import Settings

DEFAULT_FILE = Path("abo.toml")
_COMMON = {"home", "store", "retailer", "live", "serve", "bigtable"}  # to all retailers


def settings_file(config: str | Path | Mapping[str, Any] | None = None) -> Path | None:
    """Return the file that settings are read from, if there is one."""
    if isinstance(config, Mapping):
        return None
    if named := config or os.environ.get("ABO_CONFIG"):
        return locate(named)
    return DEFAULT_FILE if DEFAULT_FILE.exists() else None


def load_settings(
    config: str | Path | Mapping[str, Any] | None = None,
    overrides: Mapping[str, Any] | None = None,
    **arguments: Any,
) -> Settings:
    """Arguments are named as variables are: `serve__port` is `port` under `[serve]`.

    Overrides are named as in the file: `serve.port`.
    """
    file = settings_file(config)
    values = (
        deepcopy(dict(config)) if isinstance(config, Mapping) else _read_file(file) if file else {}
    )
    variables = {
        name[4:].lower(): value
        for name, value in os.environ.items()
        if name.startswith("ABO_") and value
        if name[4:].lower().split("__")[0] in Settings.model_fields
    }
    changes = [(name.split("__"), value) for name, value in variables.items()]
    changes += [(_path(name), value) for name, value in (overrides or {}).items()]
    changes += [(name.split("__"), value) for name, value in arguments.items()]
    changes = [(path, value) for path, value in changes if value is not None]
    named = [value for path, value in changes if path == ["retailer"]]
    retailer = str(named[-1] if named else values.get("retailer", DEFAULT_RETAILER))
    for path, value in [*_retailer_changes(values.pop("retailers", {}), retailer), *changes]:
        assign(values, path, value)
    return validate(Settings, values)


def _retailer_changes(tables: Any, retailer: str) -> Iterator[tuple[list[str], Any]]:
    def leaves(path: list[str], value: Any) -> Iterator[tuple[list[str], Any]]:
        if not isinstance(value, dict):
            yield path, value
            return
        for name, inner in value.items():
            yield from leaves([*path, name], inner)

    if not isinstance(tables, dict) or not all(
        isinstance(table, dict) for table in tables.values()
    ):
        raise InputError("setting retailers: expected a table for each, as in [retailers.NAME]")
    if common := tables.get(retailer, {}).keys() & _COMMON:
        raise InputError(f"setting retailers.{retailer}.{min(common)}: is the same for all")
    return leaves([], tables.get(retailer, {}))


def _path(name: str) -> list[str]:
    """Only a model's settings lie deeper. Elsewhere a third part is a name, dots and all."""
    return name.split(".", -1 if name.startswith("models.") else 2)


def _read_file(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or 'not found'}") from None
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path}: {error}") from None


def assign(values: MutableMapping[str, Any], path: list[str], value: Any) -> None:
    for section in path[:-1]:
        if section not in values:
            values[section] = {}
        values = values[section]
        if not isinstance(values, dict):
            raise InputError(f"setting {section} must be a table")
    values[path[-1]] = value
