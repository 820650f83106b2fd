"""The faults that plain counts show on real shops, checked on those shops."""

import polars as pl

import abo


def test_postage_stays_out_of_a_gift_shops_lists(real_data, tmp_path):
    folder = real_data / "online_retail"
    built = abo.build(folder / "train.parquet", folder / "catalog.parquet", home=tmp_path)
    services = built.summary.service_lines.keys()
    assert {"POST", "DOT", "C2", "M"} <= services
    assert len(services) < 12
    for placement in built.summary.ranking:
        assert not services & set(abo.export(home=tmp_path, placement=placement)["recommended_id"])


def test_jeans_are_not_bought_together_with_themselves(real_data, tmp_path):
    folder = real_data / "hm_fashion"
    catalog = pl.read_parquet(folder / "catalog.parquet")
    assert not abo.build(folder / "train.parquet", catalog, home=tmp_path).summary.service_lines
    families = dict(catalog.select("item_id", "family_id").iter_rows())
    rows = abo.export(home=tmp_path, placement="bought_together").select(
        "item_id",
        own=pl.col("item_id").replace_strict(families),
        other=pl.col("recommended_id").replace_strict(families),
    )
    assert rows.height > 100_000
    assert (rows["own"] != rows["other"]).all()
    assert not rows.is_duplicated().any()
    assert (
        abo.export(home=tmp_path)["item_id"].value_counts()["count"] == 21
    ).sum() == catalog.height
