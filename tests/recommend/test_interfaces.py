"""HTTP, Python and the export give the same lists."""

import random

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import abo
from abo_core.domain.names import PLACEMENTS
from tests.recommend.reference import ALWAYS, VALUES, conditions
from tests.support.shops import random_shop

FIELDS = ["title", "price", "tags", "weight", "organic", "available"]
CONFIG = {
    "learning": {"enabled": False},
    "input": {"attributes": ["tags", "weight", "organic"]},
    "placements": {"upsell": {"base": "alternatives", "filter": "price > viewed.price"}},
    "merchandising": [
        {"action": "boost", "products": {"filter": "tags = 'sale'"}, "factor": 3},
        {"action": "block", "products": {"brands": ["Cog"]}, "pages": {"categories": ["B"]}},
        {"action": "cap", "per": "brand", "most": 6},
    ],
}


@pytest.fixture(scope="module")
def shop(tmp_path_factory, open_shop):
    (events, catalog), rng = random_shop(3), random.Random(0)
    catalog = catalog.with_columns(
        pl.Series(
            "tags", [rng.sample(VALUES["tags"], rng.randrange(3)) for _ in catalog["item_id"]]
        ),
        *(
            pl.Series(name, rng.choices([*VALUES[name], None], k=catalog.height))
            for name in ("weight", "organic")
        ),
    )
    abo.build(events, catalog, home=(home := tmp_path_factory.mktemp("home")), config=CONFIG)
    shop = open_shop(home)
    shop.products = catalog["item_id"].to_list()
    shop.post({"item_id": "posted", "title": "New", "category": "C", "price": 99, "tags": ["sale"]})
    return shop


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(
    seed=st.integers(0, 10**6),
    placement=st.sampled_from([*PLACEMENTS, "upsell"]),
    condition=st.just(ALWAYS) | conditions(),
    limit=st.none() | st.integers(1, 100),
    offset=st.sampled_from([0, 0, 3]),
)
def test_all_interfaces_agree(shop, seed, placement, condition, limit, offset):
    rng, home = random.Random(seed), shop.home
    abo.unhide(abo.hidden_ids(home=home), home=home)
    abo.hide([*rng.sample(shop.products, 3), "f1"], home=home)
    shop.post(
        *(
            {"item_id": item_id, "available": rng.random() < 0.7, "price": rng.randrange(9)}
            for item_id in rng.sample(shop.products, 6)
        )
    )
    options = {
        "placement": placement,
        "filter": condition.text,
        "limit": limit,
        "offset": offset,
        "fields": FIELDS,
    }
    exported = abo.export(home=home, **options)
    for item_id in [*rng.sample(shop.products, 8), "posted"]:
        answer = shop.get(item_id, **options).json
        assert abo.show(item_id, home=home, **options) == answer
        rows = exported.filter(item_id=item_id)
        assert rows["rank"].to_list() == [offset + n + 1 for n in range(len(answer["items"]))]
        for row, item in zip(rows.iter_rows(named=True), answer["items"], strict=True):
            named = {name.removeprefix("recommended_"): value for name, value in row.items()}
            assert item.pop("score") == pytest.approx(row["score"], rel=1e-6)
            assert item == {
                "item_id": row["recommended_id"],
                **{name: named[name] for name in ("source", *FIELDS)},
            }


def test_hidden_products_are_made_up_for_in_the_export_too(shop):
    page = next(item_id for item_id in shop.products if len(shop.ids(item_id, limit=30)) > 6)
    first = shop.ids(page, limit=3)
    abo.hide(first, home=shop.home)
    exported = abo.export(home=shop.home, limit=3).filter(item_id=page)["recommended_id"].to_list()
    assert (len(exported), exported) == (3, shop.ids(page, limit=3))
    assert not set(first) & set(exported)


def test_a_models_export_leaves_out_what_is_hidden_or_sold_out(shop):
    hidden, sold_out = (
        abo.export(home=shop.home, model="related")["recommended_id"].unique().sort()[:2]
    )
    abo.hide([hidden], home=shop.home)
    shop.post({"item_id": sold_out, "available": False})
    for chosen in ({"model": "related"}, {}):
        assert not {hidden, sold_out} & set(abo.export(home=shop.home, **chosen)["recommended_id"])
