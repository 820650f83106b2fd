"""Reading a 10M-row CSV file, beside Polars."""

import polars as pl

from abo_core.settings import InputSettings, Settings
from abo_training.jobs.inputs import Inputs
from abo_training.jobs.train import read_events as read_for_a_job
from abo_training.preparation.cleaning import clean
from abo_training.sources import open_source, read_events
from benchmarks.common import TEN_MILLION, generated_shop, print_table, scratch, timed


def reading() -> None:
    with scratch() as folder:
        path = folder / "events.csv"
        events = pl.scan_parquet(generated_shop(*TEN_MILLION).events)
        events.sink_csv(path, datetime_format="%Y-%m-%d %H:%M:%S")

        def with_polars() -> None:
            as_text = {name: pl.String for name in events.collect_schema() if name.endswith("_id")}
            rows = pl.read_csv(path, schema_overrides=as_text)
            rows.with_columns(pl.col("timestamp").str.to_datetime("%Y-%m-%d %H:%M:%S"))

        def mapped() -> None:
            list(read_events(open_source(path, "events")[0], InputSettings()))

        def cleaned() -> None:
            inputs, settings = Inputs.open(path, None), Settings(home=folder)
            clean(read_for_a_job(inputs.engine(settings, folder), inputs, settings))

        jobs = {"Polars": with_polars, "abo, read and mapped": mapped, "abo, also cleaned": cleaned}
        seconds = {name: timed(job, repeats=3)[0] for name, job in jobs.items()}
    rows = [
        (name, f"{taken:.2f}", f"{taken / seconds['Polars']:.1f}x")
        for name, taken in seconds.items()
    ]
    print_table("A CSV file of 10,000,000 events", [("", "Seconds", "Ratio"), *rows])
