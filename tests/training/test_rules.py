"""What the final lists may and must hold."""

import polars as pl
import pytest

import abo
from abo_training.models import MODELS
from tests.support.shops import catalog_of, exported, random_shop, visits_of
from tests.training.reference import Reference

pytestmark = pytest.mark.quick

BLOCKS = {"block_items": ["3-", "03-"], "block_brands": ["cog"], "block_categories": ["b>Z > 2"]}


def ids(answer):
    return [item["item_id"] for item in answer["items"]]


@pytest.mark.parametrize(("seed", "reranker"), [(1, False), (2, True), (3, True)])
def test_rules_hold_in_every_list_and_lists_are_as_full_as_they_allow(tmp_path, seed, reranker):
    events, catalog = random_shop(seed, visits=1200)
    config = {"rules": BLOCKS, "learning": {"reranker": reranker}}
    built = abo.train(events, catalog, home=tmp_path, config=config)
    assert ("with the reranker" in built.summary.ranking["also_viewed"]) == reranker
    shop = Reference(events, catalog)

    def family(item):
        return shop.field(item, "family_id") or item

    def department(item):
        return (shop.field(item, "category") or "")[:1] or None

    lists = {name: exported(tmp_path, placement=name) for name in built.summary.ranking}
    assert lists["bought_together"]
    for item in shop.items:
        allowed = {
            other
            for other in shop.items
            if shop.allowed(item, other) and other not in BLOCKS["block_items"]
            if shop.field(other, "brand") != "cog" and shop.field(other, "category") != "b > z > 2"
        }
        category = shop.field(item, "category")
        shelf = {other for other in allowed if category in (None, shop.field(other, "category"))}
        for placement, choice in (("also_viewed", allowed), ("alternatives", shelf)):
            scored = lists[placement].get(item, {})
            assert scored.keys() <= allowed
            near = {other for other in choice if department(other) in (None, department(item))}
            assert len(scored) >= min(21, len(near if department(item) else choice))
            assert list(scored.values()) == sorted(scored.values(), reverse=True)
        basket = lists["bought_together"].get(item, {})
        assert basket.keys() <= allowed
        assert len({family(other) for other in (item, *basket)}) == len(basket) + 1


def test_configured_weights_give_the_weighted_sum_of_shares(tmp_path):
    weights = {"related": 2.0, "similar": 1.0, "brand": 0.5}
    events, catalog = random_shop(4)
    catalog = catalog.drop("category")  # or the rule on departments would take candidates out
    built = abo.train(events, catalog, home=tmp_path, config={"weights": {"also_viewed": weights}})
    assert built.summary.ranking["also_viewed"] == "configured weights"
    alone = {name: exported(tmp_path, model=name) for name in weights}
    rows = abo.export(home=tmp_path).filter(~pl.col("source").str.ends_with("_fill"))
    assert set(rows["source"]) == set(weights)
    for item, other, _, score, source in rows.iter_rows():
        parts = {}
        for name, weight in weights.items():
            power = MODELS[name]().sharpness
            powered = {key: value**power for key, value in alone[name].get(item, {}).items()}
            parts[name] = weight * powered.get(other, 0) / (sum(powered.values()) or 1)
        assert score == pytest.approx(sum(parts.values()), 2e-3)
        assert parts[source] == pytest.approx(max(parts.values()), 2e-3)


def test_a_table_of_zeros_only_switches_those_models_off(tmp_path):
    config = {"weights": {"also_viewed": {"related": 0}}}
    built = abo.train(*random_shop(4, visits=1200), home=tmp_path, config=config)
    assert "learnt" in built.summary.ranking["also_viewed"]
    sources = set(abo.export(home=tmp_path)["source"])
    assert "related" not in sources
    assert "together" in sources


def test_rules_apply_before_the_cut(tmp_path):
    sold_out = [f"gone{n}" for n in range(45)]
    events = visits_of(*[["a", item] for item in sold_out * 3], "a weak", *["other"] * 50)
    catalog = catalog_of(
        a={}, weak={}, other={}, **{item: {"available": False} for item in sold_out}
    )
    abo.build(events, catalog, home=tmp_path)
    assert ids(abo.show("a", home=tmp_path)) == ["weak", "other"]
    own_page = abo.show("gone0", home=tmp_path)
    assert (own_page["fallback"], ids(own_page)[0]) == (False, "a")


def test_short_lists_fill_from_the_category_its_parents_then_the_shop(tmp_path):
    categories = {"a": "X > 1", "shelf": "X > 1", "aisle": "X > 2", "far": None}
    categories["other department"] = "Y"
    catalog = catalog_of(**{item: {"category": name} for item, name in categories.items()})
    config = {"weights": {"also_viewed": {"related": 1}}}
    abo.build(visits_of("far", "far", "aisle"), catalog, home=tmp_path, config=config)
    assert [
        (item["item_id"], item["source"]) for item in abo.show("a", home=tmp_path)["items"]
    ] == [
        ("shelf", "category_fill"),
        ("aisle", "category_fill"),
        ("far", "shop_fill"),
    ]


def test_unseen_products_get_lists_and_are_recommended(tmp_path):
    titles = {"old": "oak table", "new": "oak table large", "other": "teapot"}
    catalog = catalog_of(**{item: {"title": title} for item, title in titles.items()})
    abo.build(visits_of("old", "other", "other"), catalog, home=tmp_path)
    assert ids(abo.show("old", home=tmp_path))[0] == "new"
    assert ids(abo.show("new", home=tmp_path))[0] == "old"


@pytest.mark.parametrize(("shoppers", "crosses"), [(["u", "u"], False), (["u", "v"], True)])
def test_crossing_top_level_categories_takes_two_shoppers(tmp_path, shoppers, crosses):
    baby = {f"baby{n}": {"category": "Baby > Sleep"} for n in range(30)}
    catalog = catalog_of(bag={"category": "Women > Bags"}, **baby)
    events = [
        visits_of("baby0 bag", event="purchase", day=day, user=user)
        for day, user in enumerate(shoppers)
    ]
    abo.build(events, catalog, home=tmp_path)
    for placement in ("also_viewed", "bought_together"):
        assert ("bag" in ids(abo.show("baby0", placement=placement, home=tmp_path))) == crosses


def test_identical_products_are_one_family(tmp_path):
    titles = {"a": "Red Mug", "a2": "RED  MUG", "b": "Tea", "b2": "tea", "c": "Spoon"}
    catalog = catalog_of(**{item: {"title": title} for item, title in titles.items()})
    abo.build(visits_of("a a2 b b2", "a b", "c", event="purchase"), catalog, home=tmp_path)
    assert ids(abo.show("a", placement="bought_together", home=tmp_path)) == ["b"]


def test_a_familys_page_never_shows_its_own_members(tmp_path):
    catalog = catalog_of(s={"family_id": "shirt"}, m={"family_id": "shirt"}, tie={}, cap={})
    abo.build(visits_of("m s tie", "m tie"), catalog, home=tmp_path)
    answer = abo.show("shirt", home=tmp_path)
    assert (answer["fallback"], ids(answer)) == (False, ["tie", "cap"])


@pytest.mark.parametrize(("stock", "first"), [({}, "fresh"), ({"available": True}, "dormant")])
def test_dormant_products_are_demoted_without_stock_data(tmp_path, stock, first):
    events = [visits_of(*["a dormant"] * 60), visits_of("a fresh", day=70)]
    abo.build(events, catalog_of(a=stock, dormant=stock, fresh=stock), home=tmp_path)
    assert ids(abo.show("a", home=tmp_path))[0] == first


@pytest.mark.parametrize(
    ("rules", "shown"),
    [({}, False), ({"keep_items": ["P"]}, True), ({"drop_service_lines": False}, True)],
)
def test_postage_is_left_out_unless_overridden(tmp_path, rules, shown):
    catalog = catalog_of(a={"title": "Mug"}, P={"title": "POSTAGE"})
    events = visits_of("a P", "a P", event="purchase")
    built = abo.build(events, catalog, home=tmp_path, config={"rules": rules})
    assert built.summary.service_lines == ({} if shown else {"P": "POSTAGE"})
    for asked in ("a", "unknown"):
        assert ("P" in ids(abo.show(asked, home=tmp_path))) == shown


@pytest.mark.parametrize(
    ("event", "ran", "absent"),
    [("view", "related", "purchased_together"), ("purchase", "purchased_together", "related")],
)
def test_clicks_or_orders_alone_are_enough(tmp_path, event, ran, absent):
    summary = abo.build(visits_of("a b", "a b", "a c", event=event), home=tmp_path).summary
    assert ran in summary.models
    assert {absent, "order_after_click", "similar", "brand"} <= summary.models_left_out.keys()
    assert ids(abo.show("a", home=tmp_path)) == ["b", "c"]
    together = ids(abo.show("a", placement="bought_together", home=tmp_path))
    assert together == (["b", "c"] if event == "purchase" else [])
    assert [(p.item_id, p.share_of_lists) for p in summary.most_recommended] == [
        (item, 2 / 3) for item in "abc"
    ]


def test_offers_decide_price_and_availability(tmp_path):
    catalog = catalog_of(**{item: {"price": 9.0, "available": item != "e"} for item in "abcdef"})
    offers = pl.DataFrame(
        [
            (1, "b", 5.0, True),
            (2, "b", 1.0, False),
            (3, "b", 4.0, None),
            (4, "c", 2.0, False),
            (5, "e", 3.0, True),
            (6, "f", None, True),
            (7, "stranger", 1.0, True),
        ],
        ["id", "product_id", "price", "in_stock"],
        orient="row",
    )
    built = abo.build(visits_of("a b c d e f"), catalog, offers=offers, home=tmp_path)
    assert built.summary.not_recommended == {"unavailable": 4}
    items = abo.show("a", fields=["price"], home=tmp_path)["items"]
    assert {item["item_id"]: item["price"] for item in items} == {"b": 4, "f": 9}
    with pytest.raises(abo.InputError, match="offers have ids such as '0b'"):
        abo.train(
            visits_of("b c"), offers=offers.select(sku="0" + pl.col("product_id")), home=tmp_path
        )
