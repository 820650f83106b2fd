"""Of several exports of one catalog, the newest counts."""

import os

import pytest

import abo
from tests.support.shops import exported, visits_of

DAY = 86_400
LAST_MONTH = "item_id,available\na,yes\nb,yes\nc,yes\nd,yes\ngone,yes\n"
TODAY = "item_id,available\na,yes\nb,no\nc,yes\nd,yes\n"


def recommended(tmp_path, **sources):
    abo.train(visits_of("a b c d gone"), home=tmp_path / "home", **sources)
    return set(exported(tmp_path / "home")["a"])


@pytest.mark.parametrize(
    ("older", "newer", "days_apart"),
    [
        ("products_export.csv", "products_export (1).csv", 30),
        ("products_export.csv", "products_export (1).csv", 0),  # copied together
        ("products_export (1).csv", "products_export.csv", 30),  # the name had come free
        ("products_export_1 (9).csv", "products_export_1 (10).csv", 0),
        ("products_export.csv", "products_export-2.csv", 0),
        ("products_export.csv", "products_export copy.csv", 30),
        ("products_31-12-2026.csv", "products_01-01-2027.csv", 1),
        ("products_nov.csv", "products_dec.csv", 30),
        ("products_2026-11-30.csv", "products_2026-12-31.csv", -5),
        (
            "wc-product-export-9-1-2027-1799452800000.csv",
            "wc-product-export-10-1-2027-1799539200000.csv",
            0,
        ),
    ],
)
@pytest.mark.parametrize("role", ["catalog", "offers"])
def test_the_newest_export_replaces_the_older(tmp_path, save, older, newer, days_apart, role):
    files = [save(TODAY, f"in/{newer}"), save(LAST_MONTH, f"in/{older}")]
    os.utime(files[1], (0, files[0].stat().st_mtime - days_apart * DAY))
    for given in (tmp_path / "in/*.csv", files):  # a shell gives the matches in its own order
        assert recommended(tmp_path, **{role: given}) == {"c", "d"}


def test_parts_and_small_updates_add_up(tmp_path, save):
    save("item_id,available\na,yes\nb,yes\nc,yes\n", "in/products_export_1.csv")
    save("item_id,available\nd,yes\ngone,yes\n", "in/products_export_2.csv")
    save("item_id,available\nb,no\n", "in/products_export_1 (1).csv")
    assert recommended(tmp_path, catalog=tmp_path / "in") == {"c", "d", "gone"}


def test_other_files_count_in_the_order_given(tmp_path, save):
    files = [save(LAST_MONTH, "shop.csv"), save(TODAY, "corrections.csv")]
    os.utime(files[1], (0, 0))
    assert recommended(tmp_path, catalog=files) == {"c", "d", "gone"}
