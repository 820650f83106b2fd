"""Every model against its reference, and against the contract that all of them share."""

import math
import random

import polars as pl
import pytest

import abo
from abo_core.storage.run import Run
from abo_training.models import FACTOR_MODELS, MODELS
from abo_training.models.text.vectors import spaced_terms
from abo_training.models.walks import Walk
from tests.support.shops import catalog_of, exported, random_shop, visits_of, with_embeddings
from tests.training.reference import Reference, walk

COOCCURRENCE = ("related", "order_after_click", "purchased_together", "together")
COOCCURRENCE += ("lately_together", "same_shopper")
PLAIN = (
    "family",
    "similar",
    "similar_title",
    "embedding",
    "trending",
    "creator",
    "brand",
    "publisher",
    "popular",
)
# These run only in other kinds of shop, and have files of their own.
SPECIAL = ("same_kind", "basket_steps", "similar_baskets")
USUAL = [name for name in MODELS if name not in SPECIAL]
WALKS = [name for name in USUAL if issubclass(MODELS[name], Walk)]
NEUTRAL = {"length_damping": 0, "closeness": 0, "popularity_damping": 0}
REFINED = {"length_damping": 0.7, "closeness": 0.5, "popularity_damping": 0.3, "min_support": 2}
CANDIDATES = 12


class Built:
    def __init__(self, home, seed, refinements):
        self.home = home
        self.events, self.catalog = with_embeddings(random_shop(seed))
        self.reference = Reference(self.events, self.catalog)
        self.settings = {name: {"half_life_days": 5 + seed} | refinements for name in COOCCURRENCE}
        self.settings["same_shopper"]["closeness"] = 0
        if refinements is REFINED:
            self.settings["related"]["backward"] = 0.25
        models = {name: {"candidates": CANDIDATES} | self.settings.get(name, {}) for name in MODELS}
        models["factors"]["enabled"] = True
        abo.train(self.events, self.catalog, home=home, config={"models": models})

    def lists(self, model):
        return exported(self.home, model=model)


@pytest.fixture(scope="module", params=[(1, NEUTRAL), (2, NEUTRAL), (3, REFINED), (4, REFINED)])
def built(request, tmp_path_factory):
    return Built(tmp_path_factory.mktemp("home"), *request.param)


def assert_best_of(actual, expected):
    """The same scores, and the same cut. Which of several equal candidates survives is free."""
    assert expected
    assert actual.keys() == {item for item, scores in expected.items() if scores}
    for item, scores in actual.items():
        assert scores == pytest.approx({other: expected[item][other] for other in scores}, 1e-4)
        best = sorted(expected[item].values(), reverse=True)[:CANDIDATES]
        assert list(scores.values())[:CANDIDATES] == pytest.approx(best, 1e-4)


def test_every_model_has_a_reference():
    """The factor models have theirs in test_factors.py."""
    assert {*COOCCURRENCE, *PLAIN, *WALKS, *FACTOR_MODELS} == set(USUAL)


@pytest.mark.parametrize("name", COOCCURRENCE + PLAIN)
def test_model_equals_reference(built, name):
    expected = getattr(built.reference, name)(**built.settings.get(name, {}))
    assert_best_of(built.lists(name), expected)


@pytest.mark.parametrize("name", WALKS)
def test_walk_equals_reference(built, name):
    model = MODELS[name]()
    first, then = map(built.lists, model.builds_on)
    if name == "category_leads":  # one list for the category, so it starts from the product too
        ours = built.reference
        shelves = {
            item: [other for other in ours.items if other == item or other in first[item]]
            for item in first
        }
        first = {
            item: {
                other: ours.popularity[other]
                for other in shelf
                if ours.field(other, "available") and ours.popularity[other]
            }
            for item, shelf in shelves.items()
            if len(shelf) <= CANDIDATES
        }
    actual = built.lists(name)
    if name == "category_leads":
        actual = {item: actual[item] for item in first if item in actual}
    assert_best_of(actual, walk(first, then, model.doubt, model.breadth))


@pytest.mark.parametrize("name", USUAL)
class TestContract:
    def test_proposes_only_what_may_be_shown(self, built, name):
        lists = built.lists(name)
        assert lists
        assert all(built.reference.allowed(item, other) for item in lists for other in lists[item])

    def test_lists_are_short_ordered_positive_and_without_repeats(self, built, name):
        (folder,) = (built.home / "retailers/default/runs").iterdir()
        table = Run(folder).table(f"candidates/{name}")
        assert table["key"].is_unique().all()
        sold_out = Run(folder).product_column("sold_out")
        for _, others, scores in table.iter_rows():
            assert len(set(others)) == len(scores)
            in_stock = len(others) - sum(sold_out[other] for other in others)
            assert in_stock <= CANDIDATES + 1
            for part in (scores[:in_stock], scores[in_stock:]):
                assert part == sorted(part, reverse=True)
            assert all(0 < score < math.inf for score in scores)

    def test_refuses_unknown_settings(self, tmp_path, name):
        with pytest.raises(abo.InputError, match=f"unknown setting models.{name}.typo"):
            abo.train(visits_of("a b"), home=tmp_path, config={"models": {name: {"typo": 1}}})

    def test_can_be_switched_off(self, tmp_path, name):
        config = {"models": {name: {"enabled": False}}}
        built = abo.train(*random_shop(0, 20, 30), home=tmp_path, config=config)
        assert built.summary.models_left_out[name] == "switched off"
        assert name not in abo.export(home=tmp_path)["source"]


def test_text_search_with_little_effort_still_finds_the_nearest(tmp_path):
    """With postings capped and the shortlist cut, as in a large catalog."""
    events, catalog = random_shop(5, products=900, visits=20)
    config = {"models": {"similar": {"candidates": 21, "effort": 600, "shortlist": 100}}}
    abo.train(events, catalog, home=tmp_path, config=config)
    exact, reached = Reference(events, catalog).similar(), []
    for item, found in exported(tmp_path, model="similar").items():
        least = sorted(exact[item].values(), reverse=True)[:21][-1]
        reached += [exact[item][other] >= least - 1e-6 for other in found]
    assert 0.95 <= sum(reached) / len(reached) < 1


@pytest.mark.parametrize(
    ("text", "terms"),
    [
        ("Red, RED shoes!", ["red", "red", "shoes"]),
        ("Чайник ＸＬ", ["чайник", "xl"]),
        ("हरी चाय", ["हरी", "चाय"]),
        ("無線マウス USB", ["usb", "無線", "線マ", "マウ", "ウス"]),
        ("茶", ["茶"]),
        ("!!", []),
    ],
)
def test_terms_in_any_script(text, terms):
    assert spaced_terms(pl.Series([text, "ชาเขียว"]))[0].split() == terms


@pytest.mark.parametrize(
    "sizes",
    [
        ["XS", "s", "Medium", "L", "XXL"],
        ["9", "9,5", "10", "10.5", "11"],
        ["50 ml", "750ml", "1 L"],
    ],
)
def test_family_puts_the_nearest_size_first(tmp_path, sizes):
    ids = random.Random(0).sample("abcdefgh", len(sizes))
    rows = {item: {"family_id": "f", "size": size} for item, size in zip(ids, sizes, strict=True)}
    abo.train(visits_of([ids[-1]]), catalog_of(**rows), home=tmp_path)
    assert list(exported(tmp_path, model="family")[ids[0]]) == ids[1:]


def test_one_huge_brand_and_family_store_a_linear_number_of_candidates(tmp_path):
    size = 20_000
    catalog = pl.select(
        item_id=pl.int_range(size).cast(str), brand=pl.lit("b"), family_id=pl.lit("f")
    )
    built = abo.train(visits_of("1 2"), catalog, home=tmp_path)
    run = Run(tmp_path / "retailers/default/runs" / built.run_id)
    stored = pl.col("others").list.len().sum()
    assert run.table("candidates/brand").select(stored).item() == 31
    assert run.table("candidates/family").select(stored).item() == 30 * size
