"""The faults that plain counts show on real shops, checked on those shops."""

import polars as pl
import pytest

import abo


@pytest.mark.long
def test_neither_postage_nor_a_best_seller_fills_a_gift_shops_lists(real_data, tmp_path):
    folder = real_data / "online_retail"
    built = abo.build(folder / "train.parquet", folder / "catalog.parquet", home=tmp_path)
    services = built.summary.service_lines.keys()
    assert {"POST", "DOT", "C2", "M"} <= services
    assert len(services) < 12
    for placement in built.summary.ranking:
        lists = abo.export(home=tmp_path, placement=placement)
        assert not services & set(lists["recommended_id"])
        shown = lists.filter(pl.col("rank") <= 10)["recommended_id"].value_counts()
        assert shown["count"].max() <= lists["item_id"].n_unique() / 10


@pytest.mark.long
def test_jeans_are_not_bought_together_with_themselves(real_data, tmp_path):
    folder = real_data / "hm_fashion"
    catalog = pl.read_parquet(folder / "catalog.parquet")
    assert not abo.build(folder / "train.parquet", catalog, home=tmp_path).summary.service_lines
    families = dict(catalog.select("item_id", "family_id").iter_rows())
    rows = abo.export(home=tmp_path, placement="bought_together").select(
        "item_id",
        family=pl.col("item_id").replace_strict(families),
        other=pl.col("recommended_id").replace_strict(families),
    )
    assert rows.height > 100_000
    assert (rows["family"] != rows["other"]).all()
    assert not rows.is_duplicated().any()
    lists = abo.export(home=tmp_path, fields=["category"])
    assert (lists["item_id"].value_counts()["count"] == 21).sum() == catalog.height
    is_for_children = pl.col("^.*_category$").str.starts_with("Baby/Children")
    is_underwear = pl.col("^.*_category$").str.contains("> Underwear") & ~is_for_children
    assert lists.filter(
        pl.any_horizontal(is_for_children), pl.any_horizontal(is_underwear)
    ).is_empty()


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("clicks.txt", {"kinds": {"view": 1451}, "sessions": 330}),
        ("invoice_lines.csv", {"kinds": {"purchase": 3081}, "orders": 136}),
        ("shopify_orders.csv", {"kinds": {"purchase": 121}, "orders": 51}),
        ("ga4_events.parquet", {"orders": 569}),
    ],
)
def test_exported_events_build_without_settings(real_data, tmp_path, name, expected):
    path = real_data / "formats" / name
    assert abo.check(path).events.model_dump(include=set(expected)) == expected
    assert abo.build(path, home=tmp_path).generation


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("shopify_products.csv", {"products": 22, "families": 20}),
        ("woocommerce_products.csv", {"products": 20, "hidden": 1}),
        ("merchant_feed.xml", {"products": 100}),
    ],
)
def test_exported_catalogs_are_read_without_settings(real_data, name, expected):
    found = abo.check(catalog=real_data / "formats" / name).catalog
    assert found.model_dump(include=set(expected)) == expected


def test_the_exports_of_two_shops_do_not_pass_for_one(real_data):
    files = (real_data / f"formats/shopify_{name}.csv" for name in ("orders", "products"))
    with pytest.raises(abo.InputError, match="matches only 0 of the events' 5 ids"):
        abo.check(*files)
