"""Everything that answers for one retailer. Heavy parts are imported only when they are used."""

import hashlib
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from abo_core.errors import needing_extra
from abo_core.reader import Reader
from abo_core.settings import LiveSettings, Settings
from abo_core.stores import Readable, open_store

if TYPE_CHECKING:
    from abo_core.live.layer import LiveLayer
    from abo_core.sessions.recommender import SessionRecommender


def lookup_redis(live: LiveSettings) -> Any:
    """A client that gives up in time for a lookup, or None without a live layer."""
    if not live.redis:
        return None
    with needing_extra("live", "live.redis"):
        from abo_core.live.connection import connect
        from abo_core.live.layer import REDIS_SECONDS
    return connect(live, REDIS_SECONDS)


class Shop:
    def __init__(
        self, store: Readable, retailer: str, settings: Settings, redis: Any, scratch: Path
    ) -> None:
        self._store, self._retailer = store, retailer
        self.scratch = scratch / hashlib.sha256(retailer.encode()).hexdigest()[:24]
        self.live: LiveLayer | None = None
        if redis is not None:
            from abo_core.live import layer

            self.live = layer.LiveLayer(redis, settings.live, retailer)
            self.live.catch_up()
        rules = settings.merchandising if retailer == settings.retailer else ()
        self.reader = Reader(store, retailer, self.live, rules)

    @cached_property
    def sessions(self) -> "SessionRecommender":
        from abo_core.sessions.loading import Indexes
        from abo_core.sessions.recommender import SessionRecommender

        return SessionRecommender(self.reader, Indexes(self._store, self._retailer, self.scratch))


@contextmanager
def open_shop(settings: Settings) -> Iterator[Shop]:
    with open_store(settings) as store, tempfile.TemporaryDirectory(prefix="abo-") as scratch:
        yield Shop(store, settings.retailer, settings, lookup_redis(settings.live), Path(scratch))
