"""The queue as a source for Spark 4, which keeps the offsets in its checkpoint."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

from pyspark.sql.datasource import DataSource, SimpleDataSourceStreamReader

from abo_core.live.connection import connect
from abo_core.live.queues import stream_key
from abo_core.settings import LiveSettings

_MESSAGES_PER_BATCH = 500

Offset = dict[str, Any]
Rows = Iterator[tuple[bytes]]


class QueueSource(DataSource):  # type: ignore[misc]
    @classmethod
    def name(cls) -> str:
        return "abo"

    def schema(self) -> str:
        return "value binary"

    def simpleStreamReader(self, schema: Any) -> "_Reader":
        settings = LiveSettings.model_validate_json(self.options["settings"])
        return (_KafkaReader if settings.kafka else _RedisReader)(settings)


class _Reader(SimpleDataSourceStreamReader):  # type: ignore[misc]
    def __init__(self, settings: LiveSettings) -> None:
        self._settings = settings

    def __getstate__(self) -> dict[str, Any]:
        return {"_settings": self._settings}  # connections cannot be pickled

    def initialOffset(self) -> Offset:
        return {}


class _RedisReader(_Reader):
    """Reads the Redis stream. The offset is the last id that was read."""

    def read(self, start: Offset) -> tuple[Rows, Offset]:
        entries = self._entries(start, "+", _MESSAGES_PER_BATCH)
        return _rows(entries), {"id": entries[-1][0].decode()} if entries else start

    def readBetweenOffsets(self, start: Offset, end: Offset) -> Rows:
        return _rows(self._entries(start, end.get("id", "0-0"), None))

    def commit(self, end: Offset) -> None:
        milliseconds, number = end.get("id", "0-0").split("-")
        first_kept = f"{milliseconds}-{int(number) + 1}"
        self._redis.xtrim(stream_key(self._settings), minid=first_kept, approximate=False)

    @cached_property
    def _redis(self) -> Any:
        return connect(self._settings, timeout=30)

    def _entries(self, after: Offset, last: str, count: int | None) -> list[Any]:
        first = f"({after.get('id', '0-0')}"
        return list(self._redis.xrange(stream_key(self._settings), first, last, count))


def _rows(entries: list[Any]) -> Rows:
    return iter([(fields.get(b"m", b""),) for _, fields in entries])


class _KafkaReader(_Reader):
    """Reads the Kafka topic. The offset holds the next position in each partition."""

    def read(self, start: Offset) -> tuple[Rows, Offset]:
        most = _MESSAGES_PER_BATCH
        spans = {
            n: (max(low, start.get(n, 0)), high) for n, (low, high) in self._log.spans().items()
        }
        end = start | {n: min(high, low + most) for n, (low, high) in spans.items() if low < high}
        return self.readBetweenOffsets(start, end), end

    def readBetweenOffsets(self, start: Offset, end: Offset) -> Rows:
        wanted = {n: (start.get(n, 0), stop) for n, stop in end.items() if start.get(n, 0) < stop}
        return iter([(message,) for message in self._log.between(wanted)])

    def commit(self, end: Offset) -> None:
        self._log.commit(end)  # servers measure the backlog from the committed offsets

    @cached_property
    def _log(self) -> Any:
        from abo_core.live.kafka import KafkaLog

        return KafkaLog(self._settings)
