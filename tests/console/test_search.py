"""Ranking products by their words."""

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from abo_training.runs.search import TextSearch

pytestmark = pytest.mark.quick

TITLES = [
    *("Tent pegs", "Dome tent", "Tent", "Potent glue", "Øresund Straße", "Men's T-shirt"),
    *("Crème brûlée", "東京タワー", "Чайник", "Lamp 1234", None),
]


def found(titles, query, others=None):
    search = TextSearch(pl.Series(titles, dtype=pl.String), pl.Series(others or [""] * len(titles)))
    return [titles[row] for row in search.ranked(query)[0]]


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("TENT", ["Tent", "Tent pegs", "Dome tent", "Potent glue"]),
        ("dome tnet", ["Dome tent"]),
        ("oresund strasse", ["Øresund Straße"]),
        ("mens shirt", ["Men's T-shirt"]),
        ("creme brulee", ["Crème brûlée"]),
        ("京", ["東京タワー"]),
        ("чаник", ["Чайник"]),
        ("lamp1234", ["Lamp 1234"]),
        ("1235", []),
        ("(*", []),
        (" ", TITLES),
    ],
)
def test_search(query, expected):
    assert found(TITLES, query) == expected


def test_a_title_counts_more_than_a_category():
    assert found(["Pegs", "Big tent"], "tent", ["Tent", "Camping"]) == ["Big tent", "Pegs"]


def test_ruby_comes_first_in_a_real_catalog(real_data):
    titles = pl.read_parquet(real_data / "hm_fashion/catalog.parquet")["title"].to_list()
    assert found(titles, "ruby")[0] == "Ruby"


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.text("abcdé", min_size=5, max_size=12), st.data())
def test_any_one_typo_is_forgiven(word, data):
    at, letter = data.draw(st.integers(0, len(word) - 2)), data.draw(st.sampled_from("az"))
    head, tail = word[:at], word[at:]
    typos = [
        tail[1:],
        letter + tail,
        letter + tail[1:],
        tail[1] + tail[0] + tail[2:],
        tail + letter,
    ]
    assert found([word, "other"], head + data.draw(st.sampled_from(typos))) == [word]
