"""Taking forgotten users and deleted retailers out of Redis."""

import time
from contextlib import suppress
from itertools import islice
from typing import Any

from abo_core.errors import LiveError
from abo_core.live.connection import connect, reaching_redis
from abo_core.live.state import LiveState, key_prefix
from abo_core.settings import LiveSettings, Settings
from abo_core.settings.home import Home
from abo_core.storage.home_checks import other_key_error
from abo_core.storage.shoppers import forgotten_shoppers, key_id, stored_key


def require_same_key(settings: Settings) -> None:
    """Refuse a home whose key is not the one that the shoppers in Redis were hashed with."""
    home = Home(settings.home, settings.retailer)
    with connect(settings.live, timeout=30) as redis, suppress(LiveError):  # reported later
        in_use = LiveState(redis, settings.live, settings.retailer).key_id()
        if in_use not in (None, key_id(stored_key(home) or b"")):
            raise other_key_error(home)


def forget_in_redis(settings: Settings) -> None:
    with connect(settings.live, timeout=30) as redis:
        shoppers = forgotten_shoppers(Home(settings.home, settings.retailer))
        LiveState(redis, settings.live, settings.retailer).forget(shoppers)


def delete_in_redis(settings: Settings) -> None:
    """Delete all of a retailer's keys. Its key prefix is quoted, so it holds no wildcard."""
    with connect(settings.live, timeout=30) as redis, reaching_redis():
        redis.hset(f"{settings.live.name}:deleted", settings.retailer, time.time_ns() // 1000)
        redis.srem(f"{settings.live.name}:retailers", settings.retailer)
        keys = redis.scan_iter(f"{key_prefix(settings.live, settings.retailer)}*", count=1000)
        while batch := list(islice(keys, 1000)):
            redis.unlink(*batch)


def deleted_at(redis: Any, settings: LiveSettings, retailer: str) -> int:
    """Return when the retailer was deleted, in microseconds, or 0.

    Messages queued before then belong to a retailer that is gone.
    """
    with reaching_redis():
        return int(redis.hget(f"{settings.name}:deleted", retailer) or 0)
