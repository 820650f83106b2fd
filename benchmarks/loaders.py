"""Two Beam pipelines that load a run. Prints the rows, seconds and CPU seconds, after imports.

python -m benchmarks.loaders beam|row_by_row HOME STORE
"""

import sys
import time
from collections.abc import Iterator
from datetime import UTC, datetime

import apache_beam as beam
from apache_beam.io.gcp.bigtableio import WriteToBigTable
from google.cloud.bigtable.row import DirectRow

from abo_avalanche import beam_job  # noqa: F401
from abo_avalanche.publish import publish
from abo_avalanche.rows import COMPLETE_KINDS
from abo_core.domain.names import PLACEMENTS
from abo_core.settings import load_settings
from abo_core.storage.run import Run
from abo_core.storage.run_finder import named_run
from abo_core.stores import open_store
from abo_core.stores.bigtable import BigtableStore
from abo_core.stores.bigtable.admin import GENERATIONS, prepare_table
from abo_recommend.entries import packed


def direct_rows(table: str, run: Run) -> Iterator[DirectRow]:
    ids, now = run.item_ids.to_list(), datetime.now(UTC)
    for batch in run.batches(table):
        for row in batch.iter_rows(named=True):
            direct = DirectRow(f"{row.get('for_family')}/{ids[row['item']]}".encode())
            direct.set_cell(
                GENERATIONS, table, packed(row["others"], row["scores"], row["sources"]), now
            )
            yield direct


def row_by_row(run: Run, store: BigtableStore) -> None:
    prepare_table(store.table, [])
    with beam.Pipeline("FnApiRunner") as pipeline:
        tables = pipeline | beam.Create([f"lists/{name}" for name in PLACEMENTS])
        _ = tables | beam.FlatMap(direct_rows, run) | WriteToBigTable(*store.table)


def main(loader: str, home: str, url: str) -> None:
    settings = load_settings({}, home=home, store=url, publish__runner="FnApiRunner")
    run = named_run(settings, None)
    families = run.table("lists/also_viewed", ["for_family"])["for_family"].sum()
    rows = len(COMPLETE_KINDS) * run.manifest.counts.products + len(PLACEMENTS) * families
    start, used = time.perf_counter(), time.process_time()
    with open_store(settings) as store:
        if loader == "beam":
            publish(run, store, settings)
        else:
            row_by_row(run, store)
    print(rows, time.perf_counter() - start, time.process_time() - used)


if __name__ == "__main__":
    main(*sys.argv[1:])
