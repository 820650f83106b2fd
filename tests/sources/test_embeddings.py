"""Vectors are read however they were saved, and a bad one names its product."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from abo_core.errors import InputError
from abo_core.settings import InputSettings
from abo_training.sources import open_source, read_catalog

EXPECTED = [pytest.approx([0.6, -0.8]), None, None]


def vectors(source):
    (piece,) = open_source(source, "catalog")
    return pl.concat(b.rows for b in read_catalog(piece, InputSettings()))["embedding"].to_list()


def table(cells, dtype=None):
    return pl.DataFrame({"id": list("abc"), "embedding": pl.Series(cells, dtype=dtype)})


@pytest.mark.parametrize(
    "cell",
    [
        *("[0.3, -0.4]", "[ 3.e-01\n -4.e-01]", "{0.3,-0.4}", "0.3 -0.4", "3,-4", "3|-4"),
        *("0,3;-0,4", "0,3 -0,4", "(3, -4)", "[[3, -4]]", "[3e300, -4e300]", "['3', '-4']"),
        *("array([ 3., -4.], dtype=float32)", "[np.float32(0.3), np.float32(-0.4)]"),
    ],
)
def test_text(save, cell):
    assert vectors(save(table([cell, "[]", "[0, 0]"]).write_csv())) == EXPECTED


@pytest.mark.parametrize("number", [pl.Float16, pl.Float32, pl.Float64, pl.Int8])
def test_typed_lists_and_arrays(tmp_path, number):
    for dtype in (pl.List(number), pl.Array(number, 2)):
        rows = table([[3, -4], None, [0, 0]]).cast({"embedding": dtype})
        rows.write_parquet(path := tmp_path / "catalog.parquet")
        assert vectors(path) == vectors(rows.to_arrow()) == vectors(rows.to_pandas()) == EXPECTED


@pytest.mark.parametrize("title", ["Mug", "[Mug]"])  # the second takes the slow path
def test_json_lines(save, title):
    rows = ({"id": "a", "title": title, "embedding": cell} for cell in ([3, -4.0], None, []))
    assert vectors(save("\n".join(map(json.dumps, rows)), "catalog.jsonl")) == EXPECTED


def test_long_arrays_of_mixed_types_in_pandas():
    cells = [np.ones(1600, "f4"), np.ones(1600, "f8"), np.nan]
    found = vectors(pd.DataFrame({"id": list("abc"), "embedding": cells}))
    assert found == [pytest.approx([1 / 40] * 1600)] * 2 + [None]


def test_a_column_without_any_vector():
    assert vectors(pa.table({"id": ["a"], "embedding": [None]})) == [None]
    assert vectors(table([[], [], None])) == [None] * 3


def test_a_wrapped_vector_is_no_stray_quote(save):
    cell = "[" + ",\n".join(["1, 1, 1, 1, 1"] * 5) + "]"
    path = save(f'id,title,brand,size,url,embedding\na,,,,,"{cell}"\n')
    assert vectors(path) == [pytest.approx([0.2] * 25)]


@pytest.mark.parametrize(
    ("cell", "problem"),
    [
        ("[1 2 ... 8 9]", "shortened"),
        ("[1, nan]", "'nan'"),
        ("[1, red]", "'red'"),
        ("1,,2", "missing value"),
        ("[1, 2", "cut off"),
        ("[[1, 2], [3, 4]]", "'2]'"),
        ("7", "length 1;"),
        ([1.0, float("inf")], "'inf'"),
        ([1.0, None], "missing value"),
        ([1.0] * 4097, "2 to 4,096"),
    ],
)
def test_a_bad_vector_names_its_column_and_product(cell, problem):
    with pytest.raises(InputError, match=f"column 'embedding': product 'b' has .*{problem}"):
        vectors(table([None, cell, None]))
