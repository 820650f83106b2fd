"""The load as a Beam pipeline. Its last step makes the switch, so nothing has to wait for it."""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path

import apache_beam as beam
from apache_beam.metrics import Metrics
from apache_beam.options.pipeline_options import PipelineOptions

from abo_avalanche.load import Load, Sweep, reading
from abo_avalanche.rate import open_pacer
from abo_avalanche.rows import Encoder, RunFile
from abo_core.errors import AboError, InputError
from abo_core.files import is_remote
from abo_core.storage import control
from abo_core.storage.run import Run
from abo_core.stores import Store, is_bigtable, open_store


def load_with_beam(load: Load, store: Store, wait: bool) -> None:
    chosen = load.settings.publish
    is_reachable = is_bigtable(load.settings) and is_remote(load.run.folder)
    if "dataflow" in str(chosen.runner).lower() and not is_reachable:
        raise InputError("Dataflow's workers need --home gs://... and --store bigtable://...")
    pipeline = beam.Pipeline(
        options=PipelineOptions(list(chosen.beam_options), runner=chosen.runner)
    )
    add_load(pipeline, load)
    try:
        result = pipeline.run()
        state = result.wait_until_finish() if wait else None
    except AboError:
        raise
    except Exception as error:  # each runner wraps a worker's failure in its own way
        state = str(error).strip().rpartition("\n")[2]
    if state is None:
        return
    record = control.read_control(store, load.settings.retailer)
    if load.generation not in (record.live.id, record.previous.id):
        control.require_claim(record, load.generation)
        raise AboError(f"not published: the Beam job ended with {state}")


def add_load(pipeline: beam.Pipeline, load: Load) -> None:
    _ = (
        pipeline
        | "List tasks" >> beam.Create([*load.sweeps(), *load.files()])
        | "Load" >> beam.ParDo(_Work(load))
        | "Count" >> beam.CombineGlobally(_total)
        | "Switch" >> beam.Map(_finish, load)
    )


class _Work(beam.DoFn):  # type: ignore[misc]
    """A load step that counts only acknowledged rows, so it has nothing left to flush."""

    def __init__(self, load: Load) -> None:
        self._load = load

    def setup(self) -> None:
        self._store = open_store(self._load.settings)
        self._pacer = open_pacer(self._store, self._load.settings)

    def process(self, task: Sweep | RunFile) -> Iterator[dict[str, int]]:
        if isinstance(task, Sweep):
            self._load.sweep(self._store, self._pacer, task)
            return
        with reading(self._load.run):
            for batch in _encoder(self._load.run.folder, self._load.generation).batches(task):
                yield dict(self._load.write(self._store, self._pacer, batch))
                Metrics.counter("abo", "rows_written").inc(len(batch.ids))

    def teardown(self) -> None:
        self._pacer.close()
        self._store.close()


@lru_cache(maxsize=1)
def _encoder(folder: Path, generation: int) -> Encoder:
    """Return the encoder, which a process's threads share because it holds the run's ids."""
    return Encoder(Run(folder))


def _total(counts: Iterable[dict[str, int]]) -> dict[str, int]:
    return dict(sum(map(Counter, counts), Counter[str]()))


def _finish(written: dict[str, int], load: Load) -> None:
    with open_store(load.settings) as store:
        load.finish(store, Counter(written))
