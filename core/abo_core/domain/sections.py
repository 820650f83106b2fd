"""What settings are made of."""

import re
import tomllib
from collections.abc import Mapping
from datetime import timedelta
from typing import Annotated, Any, TypeVar

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    ValidationError,
)

from abo_core.domain.names import split_commas
from abo_core.errors import InputError

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


def _duration(value: object) -> timedelta:
    if isinstance(value, timedelta):
        return value
    if match := re.fullmatch(r"(\d{1,8}(?:\.\d+)?) ?([smhdw])", str(value).strip().lower()):
        return timedelta(**{_UNITS[match[2]]: float(match[1])})
    raise ValueError("expected a number and a unit, such as 90m, 36h or 2d")


def as_duration(value: timedelta | str, name: str) -> timedelta:
    try:
        return _duration(value)
    except ValueError as error:
        raise InputError(f"{name} {value!r}: {error}") from None


def _comma_separated(value: object) -> object:
    """Read a list from one line of text, as a variable or --set gives it."""
    if not isinstance(value, str):
        return value
    if value.lstrip().startswith("["):
        try:
            return tomllib.loads(f"values = {value}")["values"]
        except tomllib.TOMLDecodeError:
            raise ValueError('expected a list such as ["a", "b"], or a, b') from None
    return split_commas(value)


def _whole_or_comma_separated(value: object) -> object:
    """A brand or a category may itself hold commas, so its text counts both whole and split."""
    if isinstance(value, str) and "," in value and not value.lstrip().startswith("["):
        return [*split_commas(value), value.strip()]
    return _comma_separated(value)


Duration = Annotated[
    timedelta,
    BeforeValidator(_duration),
    PlainSerializer(
        lambda duration: (
            f"{duration.total_seconds():f}s"
            if duration % timedelta(hours=1)
            else f"{duration // timedelta(hours=1)}h"
        ),
        when_used="json",
    ),
]
Names = Annotated[tuple[str, ...], BeforeValidator(_comma_separated)]
Labels = Annotated[tuple[str, ...], BeforeValidator(_whole_or_comma_separated)]
Weight = Annotated[float, Field(ge=0, le=1000)]


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True
    )


S = TypeVar("S", bound=Section)


def validate(section: type[S], values: Mapping[str, Any], prefix: str = "") -> S:
    try:
        return section.model_validate(values)
    except ValidationError as error:
        first = error.errors()[0]
        name = prefix + ".".join(str(part) for part in first["loc"] if part != "[key]")
        if first["type"] == "extra_forbidden":
            is_dotted = "." in str(first["loc"][-1])
            advice = "; a name with dots belongs in overrides or --set" * is_dotted
            raise InputError(f"unknown setting {name}{advice}") from None
        reason = first["msg"].removeprefix("Value error, ")
        given = "" if isinstance(first["input"], dict) else f" = {first['input']!r}"
        raise InputError(f"setting {name}{given}: {reason}") from None
