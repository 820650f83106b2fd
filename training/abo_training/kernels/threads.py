"""Spreading kernels over the cores."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from threading import get_ident
from typing import TypeVar

import polars as pl

T = TypeVar("T")


def in_chunks(work: Callable[[int, int], T], rows: int, size: int) -> list[T]:
    """Call `work(start, stop)` on consecutive ranges, at least once, and keep their order."""
    if rows <= size:
        return [work(0, rows)]
    pool = ThreadPoolExecutor(pl.thread_pool_size())
    try:
        return list(pool.map(lambda at: work(at, min(at + size, rows)), range(0, rows, size)))
    finally:
        pool.shutdown(cancel_futures=True)


def per_thread(make: Callable[[], T]) -> Callable[[], T]:
    """A function that gives each thread its own result of `make`, the same one every time."""
    made = cache(lambda thread: make())
    return lambda: made(get_ident())
