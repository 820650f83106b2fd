"""The arguments that every function of the API takes."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict

if TYPE_CHECKING:
    from abo_core.settings import Settings


class Where(TypedDict, total=False):
    home: str | Path | None
    config: str | Path | Mapping[str, Any] | None
    retailer: str | None
    store: str | None
    overrides: Mapping[str, Any] | None  # of settings, named as in `input.date_order`


def settings_for(where: Where, **arguments: Any) -> Settings:
    from abo_core.settings import load_settings

    if unknown := where.keys() - Where.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    return load_settings(**where, **arguments)


def settings_by_retailer(where: Where, **arguments: Any) -> Callable[[str], Settings]:
    return lambda name: settings_for(where | {"retailer": name}, **arguments)
