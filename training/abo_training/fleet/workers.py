"""Where a fleet's tasks run: in a process for each core, or on Spark."""

import heapq
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, ThreadPoolExecutor, as_completed
from contextlib import ExitStack, contextmanager
from functools import partial
from queue import SimpleQueue
from typing import Any, TypeVar, cast

import polars as pl

from abo_core.errors import AboError, first_line, needing_extra
from abo_core.settings import Settings

S = TypeVar("S")
T = TypeVar("T")

_ONE_THREAD = dict.fromkeys(("POLARS_MAX_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
_BINS_PER_CORE = 4


def pack(costs: Sequence[float], count: int) -> list[list[int]]:
    """Return bins of positions in `costs`, placing the costliest first into the emptiest bin."""
    bins: list[tuple[float, int, list[int]]] = [(0, n, []) for n in range(min(count, len(costs)))]
    for place in sorted(range(len(costs)), key=lambda place: -costs[place]):
        filled, number, places = bins[0]
        places.append(place)
        heapq.heapreplace(bins, (filled + costs[place], number, places))
    return [places for *_, places in sorted(bins, reverse=True)]


class LocalWorkers:
    """Runs a process per core. An idle one takes the costliest task left, which balances load."""

    def __init__(self) -> None:
        self.count = pl.thread_pool_size()

    def read(self, job: Callable[[S], T], tasks: Sequence[S]) -> list[T]:
        """Run the tasks in this process, which holds any tables. Reading uses all cores anyway."""
        return list(map(job, tasks))

    def run(
        self,
        job: Callable[[S], T],
        tasks: Sequence[S],
        costs: Sequence[float],
        died: Callable[[S], T],
    ) -> Iterator[T]:
        from joblib.externals.loky import ProcessPoolExecutor

        # Loky replaces a process whose memory has grown, and warns as if that were a fault.
        warnings.filterwarnings("ignore", "A worker stopped while some jobs", UserWarning)
        idle: SimpleQueue[Any] = SimpleQueue()
        with ExitStack() as stack:
            threads = stack.enter_context(ThreadPoolExecutor(self.count))

            def start() -> Any:
                process = ProcessPoolExecutor(1, env=_ONE_THREAD)
                stack.callback(process.shutdown, kill_workers=True)
                return process

            def work(task: S) -> T:
                process = idle.get() or start()
                try:
                    return cast(T, process.submit(job, task).result())
                except BrokenExecutor:
                    process = None
                    return died(task)
                finally:
                    idle.put(process)

            for _ in range(self.count):
                idle.put(None)
            order = sorted(range(len(tasks)), key=lambda place: -costs[place])
            try:
                for done in as_completed([threads.submit(work, tasks[place]) for place in order]):
                    yield done.result()
            finally:
                threads.shutdown(wait=False, cancel_futures=True)


class SparkWorkers:
    def __init__(self, context: Any) -> None:
        self._context, self.count = context, context.defaultParallelism

    def read(self, job: Callable[[S], T], tasks: Sequence[S]) -> list[T]:
        from py4j.protocol import Py4JJavaError

        try:
            results = (
                self._context.parallelize(tasks, len(tasks) or 1)
                .map(partial(_caught, job))
                .collect()
            )
        except Py4JJavaError as error:
            raise AboError(
                f"Spark failed: {first_line(error.java_exception.getMessage())}"
            ) from error
        for result in results:
            if isinstance(result, AboError):
                raise result
        return list(results)

    def run(
        self,
        job: Callable[[S], T],
        tasks: Sequence[S],
        costs: Sequence[float],
        died: Callable[[S], T],
    ) -> Iterator[T]:
        """Run a Spark job for each bin of tasks, so that one that keeps dying fails no other."""

        def work(places: list[int]) -> list[T]:
            bin_tasks = [tasks[place] for place in places]
            try:
                return self.read(partial(_each, job), [bin_tasks])[0]
            except AboError:
                return (
                    [result for n in places for result in work([n])]
                    if bin_tasks[1:]
                    else [died(bin_tasks[0])]
                )

        with ThreadPoolExecutor(self.count) as threads:
            bins = pack(costs, _BINS_PER_CORE * self.count)
            for done in as_completed([threads.submit(work, places) for places in bins]):
                yield from done.result()


Workers = LocalWorkers | SparkWorkers


@contextmanager
def open_workers(settings: Settings) -> Iterator[Workers]:
    if settings.engine.name == "local":
        yield LocalWorkers()
        return
    with needing_extra("spark", "--engine spark"):
        from abo_core.compute.spark import spark_context
    with spark_context(settings.engine.spark) as context:
        yield SparkWorkers(context)


def _each(job: Callable[[S], T], tasks: Sequence[S]) -> list[T]:
    return list(map(job, tasks))


def _caught(job: Callable[[S], T], task: S) -> T | AboError:
    try:
        return job(task)
    except AboError as error:  # Spark would retry it, and bury it in a Java trace
        return error
