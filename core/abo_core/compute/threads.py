"""Spreading work that releases the GIL over the cores."""

import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import islice
from typing import TypeVar

import polars as pl

S = TypeVar("S")
T = TypeVar("T")


def in_threads(work: Callable[[S], T], items: Sequence[S]) -> list[T]:
    """Call `work` on each item in threads, and return the results in the order of the items."""
    if min(len(items), pl.thread_pool_size()) == 1:
        return [work(item) for item in items]
    pool = ThreadPoolExecutor(pl.thread_pool_size())
    try:
        return list(pool.map(work, items))
    finally:
        pool.shutdown(cancel_futures=True)


def in_chunks(work: Callable[[int, int], T], rows: int, size: int) -> list[T]:
    """Call `work(start, stop)` on consecutive ranges, at least once."""
    return in_threads(lambda at: work(at, min(at + size, rows)), range(0, max(rows, 1), size))


def per_thread(make: Callable[[], T]) -> Callable[[], T]:
    """Return a function that gives each thread its own result of `make`, the same every time."""
    state = threading.local()

    def made() -> T:
        if not hasattr(state, "value"):
            state.value = make()
        return state.value  # type: ignore[no-any-return]

    return made


@contextmanager
def reading_ahead(items: Iterator[T], depth: int = 1) -> Iterator[Iterator[T]]:
    """Yield an iterator over the items, which another thread produces ahead of their use."""
    with ThreadPoolExecutor(1) as thread:
        coming = deque(thread.submit(list, islice(items, 1)) for _ in range(depth))

        def arrived() -> Iterator[T]:
            while one := coming.popleft().result():
                coming.append(thread.submit(list, islice(items, 1)))
                yield one.pop()

        yield arrived()
