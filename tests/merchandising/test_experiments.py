"""From assigning a visitor to the verdict."""

from collections import Counter
from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from scipy.integrate import quad
from scipy.stats import norm

import abo
from abo_core.domain.experiments import Experiment
from abo_core.live.archiving import append_to_archive
from abo_core.live.messages import Message, as_messages, as_queued
from abo_core.live.posted import PostedEvent
from abo_core.settings import Settings
from abo_core.settings.home import Home
from abo_core.storage.shoppers import Shoppers
from abo_serving.app import create_app
from abo_training.experiments import statistics
from abo_training.experiments.report import judge
from tests.support.shops import catalog_of, visits_of

VARIANTS = {
    "control": {},
    "text": {"weights": {"also_viewed": {"similar": 1}}},
    "pinned": {"merchandising": [{"action": "pin", "products": {"item_ids": ["d"]}}]},
    "basket": {"placement": "bought_together", "share": 2},
}
DESIGN = Experiment(name="test", variants=VARIANTS)
VISITORS = {DESIGN.variant_of(f"v{number}@x.org"): f"v{number}@x.org" for number in range(50)}
TWO = Experiment(name="two", variants={"a": {}, "b": {}})
NO_TIMES = pl.DataFrame(schema={"variant": str, "ms": float, "len": int})


@pytest.fixture
def app(tmp_path):
    titles = {"a": "red cup", "b": "lamp", "c": "red mug", "d": "desk", "e": "saucer"}
    events = [visits_of(*["a b"] * 9), visits_of("a e", event="purchase", user="b")]
    abo.build(
        events, catalog_of(**{k: {"title": title} for k, title in titles.items()}), home=tmp_path
    )
    abo.rerank(home=tmp_path, config={"experiment": DESIGN.model_dump()})
    return create_app(Settings(home=tmp_path))


def ask(app, visitor):
    return (
        app.test_client()
        .get("/v1/recommendations", query_string={"item_id": "a", "visitor_id": visitor})
        .json
    )


def test_assignment_is_stable_follows_the_shares_and_differs_between_experiments():
    ids = [str(number) for number in range(20_000)]
    counts = Counter(map(DESIGN.variant_of, ids))
    assert [counts[name] for name in VARIANTS] == pytest.approx([4000, 4000, 4000, 8000], rel=0.04)
    renamed = TWO.model_copy(update={"name": "next"})
    assert np.mean(
        [TWO.variant_of(visitor) == renamed.variant_of(visitor) for visitor in ids]
    ) == pytest.approx(0.5, abs=0.02)
    assert {TWO.variant_of(visitor) for visitor in ("Ann@x.org", "ann@x.org ")} == {
        TWO.variant_of("ann@x.org")
    }


def test_one_generation_answers_for_every_variant(app):
    answers = {name: ask(app, visitor) for name, visitor in VISITORS.items()}
    first = {answer["variant"]: answer["items"][0]["item_id"] for answer in answers.values()}
    assert first == {"control": "b", "text": "c", "pinned": "d", "basket": "e"}
    assert len({answer["generation"] for answer in answers.values()}) == 1
    assert ask(app, "undefined").keys() == {"generation", "list_id", "fallback", "items"}
    body = {"item_ids": ["a"], "visitor_id": VISITORS["pinned"]}
    session = app.test_client().post("/v1/recommendations/session", json=body).json
    assert session["attribution_token"] == answers["pinned"]["attribution_token"]
    assert session["items"][0]["item_id"] == "d"


def test_the_report_follows_visitors_by_their_ids_and_tokens(app, tmp_path):
    tokens = {name: ask(app, visitor)["attribution_token"] for name, visitor in VISITORS.items()}
    ask(app, VISITORS["text"])
    app.extensions["abo"].exposures.flush()
    soon, earlier = (datetime.now(UTC) + timedelta(hours=hours) for hours in (1, -1))
    rows = [
        (VISITORS["control"].upper(), "o1", "a", soon, "purchase", 2, 5, None),
        (VISITORS["control"], "o1", "a", soon + timedelta(1), "purchase", 2, 5, None),  # sent again
        (VISITORS["control"], "o1", "b", soon, "purchase", 1, 1, None),
        (VISITORS["pinned"], "o2", "a", earlier, "purchase", 1, 9, None),
        ("logged in", None, "c", soon, "view", 1, 0, tokens["text"]),
        ("logged in", "o3", "c", soon, "purchase", 1, 7, None),
        ("stranger", "o4", "c", soon, "purchase", 1, 7, "no token"),
    ]
    names = "user_id order_id item_id timestamp event quantity price attribution_token"
    events = pl.DataFrame(rows, names.split(), orient="row")
    report = abo.experiment_report(events=events, home=tmp_path)
    found = {
        variant.name: [m.mean.value for m in variant.metrics.values()]
        for variant in report.variants
    }
    assert list(report.variants[0].metrics) == ["conversion", "click_through", "orders", "revenue"]
    assert found == {
        "control": [1, 0, 1, 11],
        "text": [1, 1, 1, 7],
        "pinned": [0] * 4,
        "basket": [0] * 4,
    }
    assert [variant.answers for variant in report.variants] == [1, 2, 1, 1]
    assert report.state == "too early"
    assert all(0 < variant.median_ms <= variant.p99_ms for variant in report.variants)
    assert not any(b"x.org" in file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())
    abo.forget_user(VISITORS["text"], home=tmp_path)
    assert [variant.visitors for variant in abo.experiment_report(home=tmp_path).variants] == [
        1,
        0,
        1,
        1,
    ]


def conversions(home, *rows):
    events = pl.DataFrame(rows, ["user_id", "order_id", "item_id", "timestamp"], orient="row")
    report = abo.experiment_report("test", events, home=home)
    return [variant.metrics["conversion"].mean.value for variant in report.variants[:2]]


def test_an_ended_experiment_counts_no_later_orders(app, tmp_path):
    ask(app, VISITORS["control"]), ask(app, VISITORS["text"])
    app.extensions["abo"].exposures.flush()
    now = datetime.now(UTC)
    rows = (VISITORS["text"], "1", "a", now), (VISITORS["control"], "2", "a", now + timedelta(1))
    assert conversions(tmp_path, *rows) == [1, 1]
    abo.rerank(home=tmp_path, config={})
    assert conversions(tmp_path, *rows) == [0, 1]


@pytest.mark.parametrize("hours", [-11, 0, 13])
@pytest.mark.parametrize("spelling", ["%Y-%m-%d", "%Y-%m-%d %H:%M", "%d %b %Y", "%Y%m%d"])
def test_plain_dates_and_local_times_lose_no_order(app, tmp_path, hours, spelling):
    ask(app, VISITORS["control"]), ask(app, VISITORS["text"])
    app.extensions["abo"].exposures.flush()
    local = datetime.now(UTC) + timedelta(hours=hours)
    rows = [(VISITORS["control"], "1", "a", (local - timedelta(3)).strftime(spelling))]
    rows.append((VISITORS["text"], "2", "a", local.strftime(spelling)))
    assert conversions(tmp_path, *rows) == [0, 1]
    abo.rerank(home=tmp_path, config={})
    assert conversions(tmp_path, *rows) == [0, 1]


@pytest.mark.parametrize(
    ("spell", "counts"),
    [(datetime.isoformat, 0), (datetime.timestamp, 0), (lambda time: f"{time:%F %T}", 1)],
)
@pytest.mark.parametrize("posted", [False, True])
def test_only_a_time_without_a_zone_gets_that_leeway(app, tmp_path, spell, counts, posted):
    ask(app, visitor := VISITORS["text"])
    app.extensions["abo"].exposures.flush()
    time, home = spell(datetime.now(UTC) - timedelta(hours=5)), Home(tmp_path, "default")
    event = {"user_id": visitor, "order_id": "1", "item_id": "a", "timestamp": time}
    if posted:
        posted, key = PostedEvent(**event), Shoppers.of(home).key
        messages = as_messages(
            as_queued([posted], key), "default", key, not posted.timestamp.tzinfo
        )
        append_to_archive(home, list(map(Message.model_validate_json, messages)))
    report = abo.experiment_report(events=None if posted else pl.DataFrame([event]), home=tmp_path)
    assert report.variants[1].metrics["conversion"].mean.value == counts


def test_a_servers_next_flush_does_not_bring_a_deleted_retailer_back(app, tmp_path):
    with app.extensions["abo"].exposures._writing:
        ask(app, VISITORS["text"])
        abo.delete_retailer("default", home=tmp_path)
    app.extensions["abo"].exposures.flush()
    assert not (tmp_path / "retailers/default").exists()


def orders(rng, count, lift=0.0, whales=False):
    """With whales, one visitor in 300 makes most orders."""
    found = (rng.random(count) < 0.05 * (1 + lift)) * rng.geometric(0.7, count)
    return found + whales * (rng.random(count) < 1 / 300) * np.ceil(
        30 * rng.pareto(1.2, count) + 10
    )


def as_goals(rng, counts):
    return counts > 0, counts * 1.0, counts * rng.lognormal(3, 1, len(counts))


@pytest.mark.long
def test_reading_the_report_every_day_finds_no_winner_where_there_is_none():
    rng, start, winners = np.random.default_rng(0), datetime(2025, 1, 1), 0
    design = TWO.model_copy(update={"least_lift": 0.5, "least_days": 0})
    for _ in range(40):
        visitors = pl.DataFrame(
            {"orders": orders(rng, 30_000), "variant": rng.choice(["a", "b"], 30_000)}
        ).with_columns(clicks=0, revenue=0, answers=1, first=start, last=start)
        states = (judge(design, visitors.head(1000 * day), NO_TIMES).state for day in range(1, 31))
        winners += any(state in ("better", "worse") for state in states)
    assert winners <= 3


@pytest.mark.parametrize("whales", [False, True])
def test_the_level_holds_for_each_goal_over_many_readings(whales):
    rng, significant = np.random.default_rng(whales), np.zeros(3)
    for _ in range(100):
        pairs = zip(*(as_goals(rng, orders(rng, 8000, whales=whales)) for _ in "ab"), strict=True)
        significant += [
            any(
                statistics.p_value(*statistics.winsorised([one[:size], other[:size]]), 0.3) < 0.05
                for size in range(500, 8001, 500)
            )
            for one, other in pairs
        ]
    assert max(significant) <= 6


def test_a_real_lift_is_found_at_the_predicted_size():
    rng = np.random.default_rng(0)
    needed = statistics.visitors_needed(orders(rng, 200_000) > 0, 0.2)
    found = [
        statistics.p_value(orders(rng, needed) > 0, orders(rng, needed, 0.2) > 0, 0.2) < 0.05
        for _ in range(1000)
    ]
    assert np.mean(found) == pytest.approx(0.8, abs=0.04)


def test_the_p_value_is_the_inverse_of_the_mixed_likelihood_ratio():
    control, variant = np.arange(1000) < 40, np.arange(1000) < 80
    error, spread = np.sqrt(0.06 * 0.94 * 2 / 1000), 0.5 * 0.06
    mixed, _ = quad(
        lambda effect: norm.pdf(0.04, effect, error) * norm.pdf(effect, 0, spread), -0.3, 0.3
    )
    assert statistics.p_value(control, variant, 0.5) == pytest.approx(
        norm.pdf(0.04, 0, error) / mixed
    )


@pytest.mark.parametrize(
    ("sizes", "lift", "days", "state"),
    [
        ((60_000, 60_000), 0.2, 8, "better"),
        ((60_000, 60_000), -0.2, 8, "worse"),
        ((70_000, 70_000), 0, 8, "no difference"),
        ((60_000, 60_000), 0.2, 2, "too early"),
        ((2000, 2000), 0.1, 8, "too early"),
        ((6000, 6000), 1, 8, "better"),
        ((0, 0), 0, 0, "too early"),
        ((60_000, 57_000), 0.2, 8, "mismatch"),
    ],
)
def test_the_verdict(sizes, lift, days, state):
    rng, start = np.random.default_rng(1), datetime(2025, 1, 1)
    visitors = pl.concat(
        pl.DataFrame({"orders": orders(rng, size, effect)}).with_columns(variant=pl.lit(name))
        for name, size, effect in zip("ab", sizes, (0, lift), strict=True)
    ).with_columns(clicks=0, revenue="orders", answers=1, first=start, last=start + timedelta(days))
    assert judge(TWO, visitors, NO_TIMES).state == state
