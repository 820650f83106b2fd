from datetime import date

import polars as pl
import pytest

import abo
from abo.sample import SHOWCASE_ITEM, write_sample_shop
from abo_core.domain.names import EVENTS
from abo_core.settings import InputSettings
from abo_training.sources import open_source, read_catalog, read_events

END = date(2025, 6, 30)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return write_sample_shop(tmp_path_factory.mktemp("shop") / "new", end=END)


@pytest.fixture(scope="module")
def events(files):
    [batch] = read_events(open_source(files[0], "events")[0], InputSettings())
    assert batch.dropped == {}
    return batch.rows


@pytest.fixture(scope="module")
def catalog(files):
    [batch] = read_catalog(open_source(files[1], "catalog")[0], InputSettings())
    assert batch.dropped == {}
    return batch.rows


def test_the_seed_decides_the_shop(files, tmp_path):
    same = write_sample_shop(tmp_path / "same", end=END)
    other = write_sample_shop(tmp_path / "other", seed=1, end=END)
    assert [path.read_bytes() for path in same] == [path.read_bytes() for path in files]
    assert other[0].read_bytes() != files[0].read_bytes()


def test_events_cover_sixty_days(events):
    days = events["timestamp"].dt.date()
    assert (days.n_unique(), days.max()) == (60, END)
    assert 50_000 < events.height < 70_000
    assert set(events["event"]) == set(EVENTS)


def test_the_catalog_feeds_every_model_and_rule(catalog, events):
    assert 600 <= catalog.height == catalog["item_id"].n_unique() <= 1000
    for column in ("brand", "creator", "publisher", "family_id", "colour", "size"):
        assert catalog[column].n_unique() > 5
    assert set(catalog["category"].drop_nulls().str.count_matches(" > ")) == {2}
    assert set(catalog["available"]) == set(catalog["adult"]) == {True, False}
    assert set(events["item_id"]) < set(catalog["item_id"])


def test_events_need_cleaning(events):
    assert events.is_duplicated().any()
    assert events["user_id"].has_nulls()
    assert set(events.filter(item_id="postage")["event"]) == {"purchase"}
    assert events["session_id"].value_counts()["count"].max() > 500


def test_the_showcase_tent_is_bought_with_pegs(events):
    lines = events.filter(pl.col("event") == "purchase", pl.col("item_id") != "postage")
    together = lines.join(lines.filter(item_id=SHOWCASE_ITEM), on="order_id", how="semi")
    best = together["item_id"].value_counts(sort=True)["item_id"].head(2)
    assert best.to_list() == [SHOWCASE_ITEM, "fellgate-aluminium-tent-pegs"]


def test_no_product_is_on_most_pages(files, tmp_path):
    summary = abo.train(*files, home=tmp_path).summary
    assert summary.service_lines == {"postage": "Postage"}
    assert summary.most_recommended[0].share_of_lists < 0.3
