"""Stopping in good order on SIGTERM or Ctrl-C."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def stopping_on_signals(also: Callable[[], None] = lambda: None) -> Iterator[threading.Event]:
    stopping = threading.Event()

    def stop(number: int, frame: object) -> None:
        stopping.set()
        also()

    in_main = threading.current_thread() is threading.main_thread()  # no other may handle signals
    numbers = (signal.SIGINT, signal.SIGTERM) if in_main else ()
    before = {number: signal.signal(number, stop) for number in numbers}
    try:
        yield stopping
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
