"""Spreading kernels over the cores."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import polars as pl

T = TypeVar("T")


def in_chunks(work: Callable[[int, int], T], rows: int, size: int | None = None) -> list[T]:
    """Call `work(start, stop)` on consecutive ranges, at least once, and keep their order."""
    threads = pl.thread_pool_size()
    size = size or max(256, -(-rows // (8 * threads)))
    starts = range(0, max(rows, 1), size)
    pool = ThreadPoolExecutor(threads)
    try:
        return list(pool.map(lambda start: work(start, min(start + size, rows)), starts))
    finally:
        pool.shutdown(cancel_futures=True)
