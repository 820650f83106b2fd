"""The queue between servers and workers. A message stays until a worker acknowledges it."""

import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from typing import Any
from uuid import uuid4

from redis import ResponseError

from abo_core.errors import QueueFullError, needing_extra
from abo_core.live.connection import connect, reaching_redis
from abo_core.settings import LiveSettings

MESSAGES_PER_READ = 20
_ADD = """
if redis.call('XLEN', KEYS[1]) >= tonumber(ARGV[1]) then return 0 end
for at = 2, #ARGV do redis.call('XADD', KEYS[1], '*', 'm', ARGV[at]) end
return 1
"""


class Queue(ABC):
    @abstractmethod
    def send(self, messages: Sequence[bytes]) -> None:
        """Send messages, and return once the queue has them. Threads may call this concurrently."""

    @abstractmethod
    def receive(self, seconds: float) -> list[bytes]:
        """Return the next messages.

        Any may be a repeat, even of one that another worker received.
        """

    @abstractmethod
    def acknowledge(self) -> None:
        """Acknowledge all messages received so far."""

    @abstractmethod
    def close(self) -> None: ...


def open_queue(settings: LiveSettings) -> Queue:
    if not settings.kafka:
        return RedisQueue(settings)
    with needing_extra("live", "live.kafka"):
        from abo_core.live.kafka import KafkaQueue
    return KafkaQueue(settings)


def stream_key(settings: LiveSettings) -> str:
    return f"{settings.name}:queue"


class RedisQueue(Queue):
    """A Redis stream as a queue.

    Acknowledged messages are deleted, so its length is the backlog.
    """

    def __init__(self, settings: LiveSettings) -> None:
        self._redis, self._settings = connect(settings, timeout=5), settings
        self._stream, self._group, self._worker = stream_key(settings), settings.name, uuid4().hex
        self._add = self._redis.register_script(_ADD)
        self._received: list[bytes] = []
        # A living worker acknowledges well within this.
        self._abandoned_after = 3 * settings.archive_every.total_seconds()
        self._look_at = 0.0

    def send(self, messages: Sequence[bytes]) -> None:
        with reaching_redis():
            if not self._add([self._stream], [self._settings.queue_limit, *messages]):
                raise QueueFullError("the queue is full: its workers are down or behind")

    def receive(self, seconds: float) -> list[bytes]:
        with reaching_redis():
            try:
                entries = self._abandoned() or self._new(seconds)
            except ResponseError as error:
                if not str(error).startswith(("NOGROUP", "UNBLOCKED")):
                    raise
                with suppress(ResponseError):  # another worker may be first
                    self._redis.xgroup_create(self._stream, self._group, "0", mkstream=True)
                return []
        self._received += [entry for entry, _ in entries if entry]
        return [(fields or {}).get(b"m", b"") for entry, fields in entries if entry]

    def acknowledge(self) -> None:
        if self._received:
            with reaching_redis(), self._redis.pipeline() as both:
                both.xack(self._stream, self._group, *self._received)
                both.xdel(self._stream, *self._received).execute()
            self._received = []

    def close(self) -> None:
        self._redis.close()

    def _new(self, seconds: float) -> list[Any]:
        wait = max(1, round(1000 * seconds))
        found = self._redis.xreadgroup(
            self._group, self._worker, {self._stream: ">"}, MESSAGES_PER_READ, wait
        )
        return list(found[0][1]) if found else []

    def _abandoned(self) -> list[Any]:
        if time.monotonic() < self._look_at:
            return []
        idle = round(1000 * self._abandoned_after)
        waiting = self._redis.xpending_range(
            self._stream, self._group, "-", "+", MESSAGES_PER_READ, idle=idle
        )
        if ids := [entry["message_id"] for entry in waiting]:
            return list(self._redis.xclaim(self._stream, self._group, self._worker, idle, ids))
        self._look_at = time.monotonic() + self._abandoned_after / 6
        return []
