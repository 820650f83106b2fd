"""Which retailers a server can answer for."""

from werkzeug.exceptions import NotFound

from abo_core.control import not_published, read_control
from abo_core.errors import NotPublishedError
from abo_core.home import MAX_RETAILER_LENGTH
from abo_core.names import DEFAULT_RETAILER
from abo_core.reader import Reader
from abo_core.stores import Readable


class Retailers:
    def __init__(self, store: Readable, own: str) -> None:
        self._store = store
        self._own = own
        self._readers = {own: Reader(store, own)}

    def reader(self, retailer: str | None) -> Reader:
        """Only published retailers get one, so made-up names cost no memory."""
        retailer = retailer or self._own
        if retailer not in self._readers:
            if len(retailer) > MAX_RETAILER_LENGTH or not self._is_published(retailer):
                if self._any_published():
                    raise NotFound(f"unknown retailer {retailer!r:.110}")
                raise not_published(retailer[:100])
            self._readers[retailer] = Reader(self._store, retailer)
        return self._readers[retailer]

    def require_ready(self) -> None:
        """A server that was given no retailer is ready when any is published."""
        try:
            self._readers[self._own].generation()
        except NotPublishedError:
            if self._own != DEFAULT_RETAILER or not self._any_published():
                raise

    def _any_published(self) -> bool:
        return any(map(self._is_published, self._store.retailers()))

    def _is_published(self, retailer: str) -> bool:
        return bool(read_control(self._store, retailer).live.id)
