"""Reading posted events and product updates. A request is checked whole before any is taken."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Annotated, Any, Generic, TypeVar

from pydantic import BaseModel, Field, TypeAdapter, ValidationError
from pydantic_core import from_json

from abo_core.domain.attributes import Kind
from abo_core.errors import InputError
from abo_core.live.posted import PostedEvent, posted_item
from abo_serving.limits import MAX_POSTED

T = TypeVar("T")


class _Body(Generic[T]):
    """One object, an array of them, or an object with such an array under a name."""

    def __init__(self, name: str, kind: Any) -> None:
        self._name = name
        self._many: TypeAdapter[list[T]] = TypeAdapter(
            Annotated[list[kind], Field(max_length=MAX_POSTED)]
        )

    def read(self, body: bytes) -> list[T]:
        try:
            given = from_json(body, allow_inf_nan=False)
            if isinstance(given, dict):
                given = given[self._name] if given.keys() == {self._name} else [given]
            return self._many.validate_python(given)
        except ValidationError as error:  # whose own text would quote the values
            first = error.errors()[0]
            place = "".join(
                f"[{part}]" if isinstance(part, int) else f".{part:.60}" for part in first["loc"]
            )
            raise InputError(
                f"{self._name}{place}: {first['msg'].removeprefix('Value error, ')}"
            ) from None
        except ValueError as error:
            raise InputError(f"body: is not JSON: {error}") from None


_EVENTS: _Body[PostedEvent] = _Body("events", PostedEvent)


def read_events(body: bytes) -> list[PostedEvent]:
    return _EVENTS.read(body)


def read_items(body: bytes, declared: Mapping[str, Kind]) -> list[tuple[str, dict[str, Any]]]:
    """Return each product's id with the attributes that are given."""
    items = (
        item.model_dump(by_alias=True, exclude_none=True)
        for item in _items(*declared.items()).read(body)
    )
    return [(values.pop("item_id"), values) for values in items]


@lru_cache(maxsize=64)
def _items(*declared: tuple[str, Kind]) -> "_Body[BaseModel]":
    return _Body("items", posted_item(*declared))
