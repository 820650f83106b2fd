"""The queue as a Kafka topic."""

import logging
import threading
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import closing, suppress
from functools import cached_property, partial
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer, TopicPartition

from abo_core.errors import InputError, LiveError, QueueFullError
from abo_core.live.queues import MESSAGES_PER_READ, Queue
from abo_core.settings import LiveSettings

_DELIVERY_SECONDS = 5
_BACKLOG_SECONDS = 0.5  # between looks at it

log = logging.getLogger(__name__)


class Backlog:
    """A count of unread messages, kept by offset so that a late measurement loses no delivery."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._unread: dict[int, range] = {}

    def __len__(self) -> int:
        with self._lock:
            return sum(map(len, self._unread.values()))

    def add(self, partition: int, offset: int) -> None:
        with self._lock:
            known = self._unread.get(partition, range(offset, offset))
            self._unread[partition] = range(known.start, max(known.stop, offset + 1))

    def update(self, measured: Mapping[int, range]) -> None:
        with self._lock:
            for partition, unread in measured.items():
                known = self._unread.get(partition, unread)
                self._unread[partition] = range(unread.start, max(known.stop, unread.stop))


class KafkaQueue(Queue):
    def __init__(self, settings: LiveSettings) -> None:
        self._settings, self._topic = settings, _topic(settings)
        self._lock = threading.Lock()
        self._backlog = Backlog()
        self._closed = threading.Event()
        self._threads: list[threading.Thread] = []
        self._producer: Any = None

    def send(self, messages: Sequence[bytes]) -> None:
        self._start_producing()
        if len(self._backlog) >= self._settings.queue_limit:
            raise QueueFullError("the queue is full: its workers are down or behind")
        deliveries: list[Future[Any]] = [Future() for _ in messages]
        try:
            for message, delivery in zip(messages, deliveries, strict=True):
                report = partial(self._delivered, delivery)
                self._producer.produce(self._topic, message, on_delivery=report)
        except BufferError:
            raise QueueFullError("the queue is full: Kafka is down or behind") from None
        except KafkaException as error:
            raise LiveError(f"Kafka: {error.args[0].str()}") from None
        if errors := [failure for delivery in deliveries if (failure := delivery.result())]:
            raise LiveError(f"Kafka: {errors[0].str()}")

    def receive(self, seconds: float) -> list[bytes]:
        found = self._consumer.consume(MESSAGES_PER_READ, seconds)
        values = [message.value() or b"" for message in found if not message.error()]
        errors = [failure for message in found if (failure := message.error())]
        if not values and errors and errors[0].code() != KafkaError.UNKNOWN_TOPIC_OR_PART:
            raise LiveError(f"Kafka: {errors[0].str()}")
        return values

    def acknowledge(self) -> None:
        _commit(self._consumer)

    def close(self) -> None:
        self._closed.set()
        for thread in self._threads:
            thread.join()
        if "_consumer" in vars(self):
            self._consumer.close()

    @cached_property
    def _consumer(self) -> Any:
        consumer = _consumer(self._settings)
        consumer.subscribe([self._topic])
        return consumer

    def _start_producing(self) -> None:
        with self._lock:
            if self._producer is None:
                options = {"linger.ms": 1, "message.timeout.ms": 1000 * _DELIVERY_SECONDS}
                self._producer = _client(
                    Producer, self._settings, options, {"enable.idempotence": True}
                )
                for job in (self._report_deliveries, self._watch_backlog):
                    self._threads.append(threading.Thread(target=job, daemon=True))
                    self._threads[-1].start()

    def _delivered(self, delivery: Future[Any], error: Any, message: Any) -> None:
        if not error:
            self._backlog.add(message.partition(), message.offset())
        delivery.set_result(error)

    def _report_deliveries(self) -> None:
        while not self._closed.is_set():
            self._producer.poll(0.1)

    def _watch_backlog(self) -> None:
        """Keep counting the unread messages, which the queue's limit applies to.

        A topic itself never fills, because it drops its oldest messages.
        """
        with closing(KafkaLog(self._settings)) as topic:
            while not self._closed.wait(_BACKLOG_SECONDS):
                with suppress(KafkaException):  # sending reports an outage
                    self._backlog.update(topic.unread())


class KafkaLog:
    """A reader of the topic by offset. It never subscribes, so takes no partition from a worker."""

    def __init__(self, settings: LiveSettings) -> None:
        self._topic, self._consumer = _topic(settings), _consumer(settings)

    def spans(self) -> dict[str, tuple[int, int]]:
        """Return each partition's first offset, and the one after its last."""
        numbers = self._consumer.list_topics(self._topic, timeout=5).topics[self._topic].partitions
        asked = {str(number): TopicPartition(self._topic, number) for number in numbers}
        return {
            n: self._consumer.get_watermark_offsets(partition, timeout=5) or (0, 0)
            for n, partition in asked.items()
        }

    def unread(self) -> dict[int, range]:
        """Return each partition's offsets that no worker has acknowledged."""
        spans = self.spans()
        done = (
            self._consumer.committed(self._at(dict.fromkeys(spans, 0)), timeout=5) if spans else []
        )
        return {
            committed.partition: range(max(low, committed.offset), high)
            for (low, high), committed in zip(spans.values(), done, strict=True)
        }

    def between(self, spans: Mapping[str, tuple[int, int]]) -> Iterator[bytes]:
        stops = {int(number): stop for number, (_, stop) in spans.items()}
        self._consumer.assign(self._at({number: start for number, (start, _) in spans.items()}))
        while stops:
            if (message := self._consumer.poll(30)) is None or message.error():
                raise LiveError(f"Kafka: {message.error().str() if message else 'no answer'}")
            if message.offset() < stops.get(message.partition(), 0):
                yield message.value() or b""
            if message.offset() + 1 >= stops.get(message.partition(), 0):
                stops.pop(message.partition(), None)

    def commit(self, offsets: Mapping[str, int]) -> None:
        if offsets:
            _commit(self._consumer, offsets=self._at(offsets))

    def close(self) -> None:
        self._consumer.close()

    def _at(self, offsets: Mapping[str, int]) -> list[Any]:
        return [TopicPartition(self._topic, int(number), at) for number, at in offsets.items()]


def _commit(consumer: Any, **offsets: Any) -> None:
    """Commit the offsets. If a rebalance makes this fail, the new owner repeats the messages."""
    try:
        consumer.commit(asynchronous=False, **offsets)
    except KafkaException as error:
        if error.args[0].code() != KafkaError._NO_OFFSET:
            log.warning("Kafka may deliver some messages again: %s", error.args[0].str())


def _topic(settings: LiveSettings) -> str:
    return f"{settings.name}-events"


def _consumer(settings: LiveSettings) -> Any:
    options = {"group.id": settings.name, "session.timeout.ms": 10_000, "fetch.wait.max.ms": 100}
    options["topic.metadata.refresh.interval.ms"] = 5000
    fixed = {"enable.auto.commit": False, "auto.offset.reset": "earliest"}
    return _client(Consumer, settings, options, fixed)


def _client(
    kind: Any, settings: LiveSettings, options: dict[str, Any], fixed: dict[str, Any]
) -> Any:
    try:
        return kind(
            options | settings.kafka_options | fixed | {"bootstrap.servers": settings.kafka}
        )
    except KafkaException as error:
        raise InputError(f"setting live.kafka_options: {error.args[0].str()}") from None
