"""Adding each model's best sold-out candidates, which servers show once those are back in stock."""

from collections.abc import Mapping

import polars as pl

from abo_training.engines.base import Shared
from abo_training.models import added_models
from abo_training.models.base import SOLD_OUT_CANDIDATES, Candidates
from abo_training.models.own import checked
from abo_training.preparation.shop import Shop, with_stock_reversed


def with_sold_out(shop: Shop, built: Mapping[str, Candidates]) -> dict[str, Candidates]:
    """A second pass finds them, so that they take no place from the products that can be bought."""
    engine, reversed_shop, sold_out = (
        shop.engine,
        with_stock_reversed(shop),
        dict[str, Candidates](),
    )
    for name in sorted(built, key=lambda name: bool(built[name].model.builds_on)):
        usual = built[name].model
        model = usual.model_copy(update={"candidates": min(usual.candidates, SOLD_OUT_CANDIDATES)})
        if (table := model.build_sold_out(reversed_shop, built, sold_out)) is not None:
            if name in added_models():
                table = engine.apply(checked, table, name=name, model=model, size=shop.size)
            sold_out[name] = Candidates(model, table)
    return {
        name: Candidates(
            usual.model,
            engine.apply(_joined, usual.table, sold_out[name].table, features=shop.item_features),
        )
        if name in sold_out
        else usual
        for name, usual in built.items()
    }


def _joined(usual: pl.DataFrame, sold_out: pl.DataFrame, features: Shared) -> pl.DataFrame:
    """Each row's sold-out candidates follow its others."""
    pairs = (
        sold_out.select("key", "others", "scores").explode("others", "scores").drop_nulls("others")
    )
    # A model that someone added may pay no heed to stock.
    pairs = pairs.filter(features.records["sold_out"][pairs["others"].to_numpy()])
    more = pairs.group_by("key").agg(pl.col("others", "scores").head(SOLD_OUT_CANDIDATES))
    both = usual.join(more, on="key", how="full", coalesce=True).sort("key")
    return both.select(
        "key",
        *(
            pl.concat_list(pl.col(name, f"{name}_right").fill_null([])).alias(name)
            for name in ("others", "scores")
        ),
    ).cast(usual.select("key", "others", "scores").schema)
