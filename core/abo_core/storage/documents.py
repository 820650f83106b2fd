"""A retailer's records outside its generations, as JSON."""

import time
from collections.abc import Callable
from typing import ClassVar, Generic, Self, TypeVar

from pydantic import BaseModel

from abo_core.errors import WouldWaitError
from abo_core.storage.codec import STORE_FORMAT, require_format
from abo_core.stores import Readable, Store, StoreError
from abo_core.stores.base import record_name, until

FRESH_SECONDS, _FETCH_SECONDS = 1.0, 5.0


class Document(BaseModel):
    topic: ClassVar[str]

    format: int = STORE_FORMAT

    @classmethod
    def read(cls, store: Readable, retailer: str) -> Self:
        return cls.with_revision(store, retailer)[1]

    @classmethod
    def with_revision(cls, store: Readable, retailer: str) -> tuple[int, Self]:
        revision, content = store.read_record(record_name(cls.topic, retailer)) or (0, b"{}")
        document = cls.model_validate_json(content)
        require_format(f"the {cls.topic} record", document.format)
        return revision, document

    @classmethod
    def update(cls, store: Store, retailer: str, change: Callable[[Self], None]) -> Self:
        """Apply `change` to the stored document, calling it again after a concurrent write."""
        while True:
            revision, document = cls.with_revision(store, retailer)
            change(document)
            content = document.model_dump_json().encode()
            if store.replace_record(record_name(cls.topic, retailer), revision, content):
                return document


D = TypeVar("D", bound=Document)


class Followed(Generic[D]):
    """A cached document: at most a second old or, during an outage, the last that was seen."""

    def __init__(self, kind: type[D], store: Readable, retailer: str) -> None:
        self._kind, self._store, self._retailer = kind, store, retailer
        self._known: tuple[int, D] | None = None
        self._expires = 0.0

    def get(self, fresh: bool = False) -> D:
        known, now = self._known, time.monotonic()
        if known is None or fresh or now >= self._expires:
            self._expires = now + FRESH_SECONDS
            try:
                revision = self._store.revision_of(record_name(self._kind.topic, self._retailer))
                if known is None or revision != known[0]:
                    with until(now + _FETCH_SECONDS):  # a large one could miss every deadline
                        known = self._known = self._kind.with_revision(self._store, self._retailer)
            except WouldWaitError:
                self._expires = 0
                raise
            except StoreError:
                if known is None:
                    raise
        return known[1]
