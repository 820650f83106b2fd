"""`abo stream`. A message is acknowledged only once it is in Redis and in the archive."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress

from abo_core.compute.signals import stopping_on_signals
from abo_core.errors import LiveError, QueueFullError
from abo_core.live.queues import Queue, open_queue
from abo_core.settings import Settings
from abo_streaming.processor import Processor

_WAIT_SECONDS, _EXPIRY_SECONDS, _MERGE_SECONDS = 0.1, 0.5, 60

log = logging.getLogger(__name__)


class Upkeep:
    """Runs expiry and archive merging, each when it is due."""

    def __init__(self, processor: Processor) -> None:
        self._processor = processor
        self._expire_at = self._merge_at = 0.0

    def run(self) -> None:
        now = time.monotonic()
        if now >= self._expire_at and self._processor.expire():
            self._expire_at = now + _EXPIRY_SECONDS
        if now >= self._merge_at:
            self._merge_at = now + _MERGE_SECONDS
            self._processor.tidy()


def work(settings: Settings, force: bool, on_ready: Callable[[], None]) -> None:
    """Process events until SIGTERM or Ctrl-C, waiting out any outage."""
    with (
        closing(Processor(settings, force)) as processor,
        closing(open_queue(settings.live)) as queue,
        stopping_on_signals() as stopping,
    ):
        upkeep = Upkeep(processor)
        upkeep.run()  # a wrong address fails here
        on_ready()
        messages: list[bytes] = []
        flush_at = 0.0
        while not stopping.is_set():
            with waiting_out_outages(stopping):
                messages = messages or queue.receive(_WAIT_SECONDS)
                processor.process(messages)
                messages = []
                if time.monotonic() >= flush_at:
                    _settle(processor, queue)
                    flush_at = time.monotonic() + settings.live.archive_every.total_seconds()
                upkeep.run()
        with suppress(LiveError):  # another worker will be given them
            processor.process(messages)
            _settle(processor, queue)


def _settle(processor: Processor, queue: Queue) -> None:
    processor.flush()
    queue.acknowledge()


@contextmanager
def waiting_out_outages(stopping: threading.Event) -> Iterator[None]:
    try:
        yield
    except (LiveError, QueueFullError) as error:
        log.warning("trying again in a second: %s", error)
        stopping.wait(1)
