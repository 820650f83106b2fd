"""Which retailers a server can answer for."""

import threading
import time
import weakref
from contextlib import suppress
from functools import partial
from pathlib import Path

from werkzeug.exceptions import NotFound

from abo_core.domain.names import DEFAULT_RETAILER
from abo_core.errors import AboError, NotPublishedError
from abo_core.files import remove
from abo_core.settings import Settings
from abo_core.shop import Shop, lookup_redis
from abo_core.storage.control import not_published, read_control
from abo_core.storage.home import MAX_RETAILER_LENGTH
from abo_core.stores import Readable, StoreError

_SWEEP_SECONDS = 10


class Retailers:
    def __init__(self, store: Readable, settings: Settings, scratch: Path) -> None:
        self._store, self._own = store, settings.retailer
        redis = lookup_redis(settings.live)
        self._open = partial(Shop, store, settings=settings, redis=redis, scratch=scratch)
        self._was_ready = False
        self._shops = {self._own: self._open(self._own)}
        threading.Thread(target=_keep_sweeping, args=[weakref.ref(self)], daemon=True).start()

    def shop(self, retailer: str | None) -> Shop:
        """Only published retailers get one, so made-up names cost no memory."""
        retailer = retailer or self._own
        if (shop := self._shops.get(retailer)) is None:
            if len(retailer) > MAX_RETAILER_LENGTH or not self._is_published(retailer):
                if self._any_published():
                    raise NotFound(f"unknown retailer {retailer!r:.110}")
                raise not_published(retailer[:100])
            shop = self._shops[retailer] = self._open(retailer)
        return shop

    def drop_deleted(self) -> None:
        """Remove this server's copies of the retailers that the store no longer has."""
        for retailer in self._shops.keys() - set(self._store.retailers()):
            remove(self._shops[retailer].scratch)
            if retailer == self._own:
                self._shops[retailer] = self._open(retailer)
            else:
                del self._shops[retailer]

    def require_ready(self) -> None:
        """It stays ready in an outage, or no server would be left to answer from memory."""
        try:
            self._require_published()
            self._was_ready = True
        except StoreError:
            if not self._was_ready:
                raise

    def _require_published(self) -> None:
        """For a server that was given no retailer, any will do."""
        try:
            self._shops[self._own].reader.generation()
        except NotPublishedError:
            if self._own != DEFAULT_RETAILER or not self._any_published():
                raise

    def _any_published(self) -> bool:
        return any(map(self._is_published, self._store.retailers()))

    def _is_published(self, retailer: str) -> bool:
        return bool(read_control(self._store, retailer).live.id)


def _keep_sweeping(reference: "weakref.ref[Retailers]") -> None:
    """The thread ends with its app, which it therefore does not keep alive."""
    while True:
        time.sleep(_SWEEP_SECONDS)
        if (retailers := reference()) is None:
            return
        with suppress(AboError):
            retailers.drop_deleted()
        del retailers
