"""Who was answered with which variant: Parquet files in the home, which servers add to."""

from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple
from uuid import uuid4

import polars as pl

from abo_core.compute.siphash import keyed_hash
from abo_core.domain.experiments import Experiment
from abo_core.domain.schemas import comparable_users
from abo_core.files import children, write_file
from abo_core.settings.home import Home
from abo_core.storage.parquet import read_table, write_table

_DESIGN = "design.json"
_SCHEMA = pl.Schema(
    {
        "visitor": pl.String,
        "token": pl.String,
        "variant": pl.String,
        "time": pl.Float64,
        "seconds": pl.Float32,
    }
)


class Exposure(NamedTuple):
    visitor: str
    token: str
    variant: str
    time: float
    seconds: float  # that the answer took


def token_numbers(tokens: pl.Series) -> pl.Series:
    """Return each token as a number, or null for a value that is not a token."""
    return tokens.str.to_integer(base=16, dtype=pl.UInt64, strict=False)


def write_exposures(home: Home, name: str, user_key: bytes, rows: Sequence[Exposure]) -> None:
    table = pl.DataFrame(rows, _SCHEMA, orient="row")
    table = table.with_columns(
        visitor=keyed_hash(comparable_users(table["visitor"]), user_key),
        token=token_numbers(table["token"]),
        time=(pl.col("time") * 1e6).cast(pl.Int64).cast(pl.Datetime("us")),
    )
    day = str(datetime.now(UTC).date())
    write_table(table, home.experiments / name / day / f"{uuid4().hex}.parquet")


def exposure_files(home: Home, name: str) -> list[Path]:
    return [file for day in children(home.experiments / name) for file in children(day)]


def store_design(home: Home, experiment: Experiment) -> None:
    write_file(home.experiments / experiment.name / _DESIGN, experiment.model_dump_json().encode())


def stored_designs(home: Home) -> dict[str, Experiment]:
    files = (folder / _DESIGN for folder in children(home.experiments))
    designs = (Experiment.model_validate_json(file.read_bytes()) for file in files if file.exists())
    return {design.name: design for design in designs}


def forget_visitors(home: Home, hashes: Sequence[int]) -> None:
    is_forgotten = pl.col("visitor").is_in(pl.Series(hashes, dtype=pl.UInt64).implode())
    for folder in children(home.experiments):
        for file in exposure_files(home, folder.name):
            if read_table(file, ["visitor"]).select(is_forgotten.any()).item():
                write_table(read_table(file).filter(~is_forgotten), file)
