"""Taking in events and product updates."""

from typing import Annotated, Any, Generic, TypeVar

from pydantic import Field, TypeAdapter, ValidationError
from pydantic_core import from_json

from abo_core.errors import InputError
from abo_core.live.connection import connect
from abo_core.live.messages import as_messages
from abo_core.live.posted import PostedEvent, PostedItem
from abo_core.live.queues import open_queue
from abo_core.live.updates import Updates
from abo_core.settings import LiveSettings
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
                f"[{own}]" if isinstance(own, int) else f".{own:.60}" for own in first["loc"]
            )
            raise InputError(
                f"{self._name}{place}: {first['msg'].removeprefix('Value error, ')}"
            ) from None
        except ValueError as error:
            raise InputError(f"body: is not JSON: {error}") from None


_EVENTS: _Body[PostedEvent] = _Body("events", PostedEvent)
_ITEMS: _Body[PostedItem] = _Body("items", PostedItem)


class Intake:
    """A request is checked whole before any of it is taken. Both return how many were."""

    def __init__(self, settings: LiveSettings) -> None:
        self._settings = settings
        self._queue, self._redis = open_queue(settings), connect(settings, timeout=5)

    def events(self, retailer: str, user_key: bytes, body: bytes) -> int:
        if events := _EVENTS.read(body):
            self._queue.send(list(as_messages(events, retailer, user_key)))
        return len(events)

    def items(self, retailer: str, body: bytes) -> int:
        if items := _ITEMS.read(body):
            Updates(self._redis, self._settings, retailer).put(items)
        return len(items)
