"""Reaching Redis."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from abo_core.errors import InputError, LiveError, QueueFullError
from abo_core.settings import LiveSettings


def connect(settings: LiveSettings, timeout: float) -> Any:
    """Return a Redis client that never retries, so that callers decide whether to try again."""
    if not settings.redis:
        raise InputError("the live layer is off: set live.redis, as in redis://127.0.0.1:6379")
    waits = {"socket_timeout": timeout, "socket_connect_timeout": timeout}
    try:
        return redis.Redis.from_url(
            settings.redis, retry=Retry(NoBackoff(), 0), protocol=2, **waits
        )
    except ValueError:  # whose message could quote a password
        raise InputError("setting live.redis: expected a URL such as redis://host:6379/0") from None


@contextmanager
def reaching_redis() -> Iterator[None]:
    try:
        yield
    except redis.exceptions.OutOfMemoryError:
        raise QueueFullError("Redis is out of memory") from None
    except redis.RedisError as error:
        raise LiveError(f"Redis: {error}") from None
