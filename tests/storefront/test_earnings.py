"""Attribution, the report, and holdouts."""

import json
import random
from collections import Counter
from datetime import UTC, datetime, timedelta

import polars as pl
import pytest

import abo
from abo_core.live.archiving import append_to_archive
from abo_core.live.messages import Message, Queued
from abo_core.settings.home import Home
from tests.support.servers import console_client
from tests.support.tracking import bought, clicked, seen, track

pytestmark = pytest.mark.quick


@pytest.mark.parametrize("seed", range(3))
def test_the_report_equals_a_plain_reference(home, seed):
    rng, now, day = random.Random(seed), datetime.now(UTC).timestamp() * 10**6, 86_400 * 10**6
    items, events = ["bag0", "bag1", "teapot0", "teapot1"], []
    for _ in range(600):
        session, kind = rng.randrange(12), rng.choice(["impression", "click", "cart", "purchase"])
        moment = int(now - rng.random() * 40 * day)
        list_id = rng.choice(["1:a:x", "2:b:x:y"]) if kind in ("impression", "click") else None
        order = session * 100 + moment // day % 100 if kind == "purchase" else None
        fields = session, False, session, order, rng.choice(items), kind, moment
        events.append(
            Queued(
                *fields, rng.randint(1, 3), rng.randrange(10**5) / 100, client=1, list_id=list_id
            )
        )
    for some in (events, events[:200]):  # a queue may deliver them again
        append_to_archive(Home(home, "default"), [Message(retailer="default", events=some)])

    expected, orders = Counter(), set()
    for event in (event for event in events if event.time // day > now // day - 30):
        clicks = [
            other
            for other in events
            if other.event == "click" and other.session == event.session
            if other.item_id.replace("teapot1", "teapot0")
            == event.item_id.replace("teapot1", "teapot0")
            if 0 <= event.time - other.time <= 7 * day
        ]
        if (
            source := event
            if event.list_id
            else max(clicks, key=lambda click: click.time, default=None)
        ):
            key = source.list_id[2], event.time // day
            expected[*key, event.event] += (
                round(100 * event.price) * event.quantity if event.order is not None else 1
            )
            orders |= {event.order} - {None}
    report, found = abo.report(home=home), Counter()
    for row in report.days:
        figures = row.impressions, row.clicks, row.carts, round(100 * row.revenue)
        for kind, figure in zip(("impression", "click", "cart", "purchase"), figures, strict=True):
            found[row.placement, row.day.toordinal() - 719_163, kind] = figure
    assert +found == +expected
    assert report.total.orders == len(orders) > 20
    for rows in (report.placements, report.generations, report.products):
        assert sum(row.revenue for row in rows) == pytest.approx(report.total.revenue)


def test_the_shops_own_orders_override_what_browsers_said(client_of, keys, home):
    client, now = client_of(), datetime.now(UTC)

    def totals(*export):
        report = abo.report(*export, home=home)
        return report.total.revenue, report.shop_revenue

    for _ in range(2):  # the confirmation page is loaded again
        lines = [bought("1", "bag1", 10.1), bought("1", "bag1", 10.1), bought("1", "bag9", 5)]
        track(client, keys["track"], clicked("bag1"), *lines, session_id="a")
    track(client, keys["track"], clicked("bag2"), bought("forged", "bag2", 1000), session_id="b")
    track(client, keys["track"], clicked("bag3"), bought("pixel's id", "bag3", 1), session_id="c")
    assert totals() == (1021.2, 1026.2)
    client.post(
        "/v1/events",
        json=bought("1", "bag1", 9, user_id="ann"),
        headers={"Authorization": f"Bearer {keys['write']}"},
    )
    assert totals() == (1010, 1010)
    rows = [("1", "bag1", 4, None)] * 2 + [
        ("#3", "bag3", 2, None),
        ("#4", "bag4", 0.5, "7:mail:"),
        ("#5", "bag5", 100, None),
    ]
    export = pl.DataFrame(
        rows, ["order_id", "item_id", "price", "list_id"], orient="row"
    ).with_columns(timestamp=now)
    assert totals(export) == totals([export, export.clone()]) == (10.5, 110.5)


def test_a_click_counts_for_the_user_who_logs_in_later(client_of, keys, home):
    client, token = client_of(), abo.shopper_token(keys["write"], user_id="ann@example.org")
    track(client, keys["track"], clicked("bag1"), session_id="a")
    track(
        client,
        keys["track"],
        {"item_id": "bag5"},
        session_id="a",
        user_id="ann@example.org",
        token=token,
    )
    today = datetime.now(UTC).date()
    export = pl.DataFrame(
        {
            "email": ["Ann@example.org", "bo@example.org"],
            "order_id": ["1", "2"],
            "sku": "bag1",
            "date": today,
            "price": 3,
        }
    )
    assert abo.report(export, home=home).total.revenue == 3
    assert abo.report(export, home=home, until=today - timedelta(1)).total.revenue == 0


def test_the_command_and_the_console_name_earners_and_ignored_pages(run, client_of, keys, home):
    client = client_of()
    assert "0 known orders" in run("report", "--home", home)
    for page, clicks in (("bag0", 20), ("light0", 0)):
        list_id = abo.show(page, home=home)["list_id"]
        track(
            client,
            keys["track"],
            *[seen("bag1", list_id=list_id)] * 80,
            *[clicked("bag1", list_id)] * clicks,
            session_id="a",
        )
    track(client, keys["track"], bought("1", "bag1", 1234.5), session_id="a")
    found = json.loads(run("report", "--json", "--home", home))
    assert [row["page_id"] for row in found["ignored_pages"]] == ["light0"]
    assert found["generations"][0]["generation"] == abo.status(home=home).live.generation
    console = console_client(home, "secret")
    console.get("/console/login?secret=secret")
    for text in (run("report", "--by-day", "--home", home), console.get("/console/earnings").text):
        assert all(part in text for part in ("12.50%", "1,234.50", "Red Night Light", "onerror"))
    assert "<img src=x" not in text
    assert "expected a date" in run("report", "--since", "May", "--home", home, code=2)


def test_a_holdout_shows_nothing_and_its_visitors_orders_count(client_of, keys, home):
    config = {"experiment": {"name": "lift", "variants": {"none": {"holdout": True}, "lists": {}}}}
    abo.rerank(home=home, config=config)
    client, visitors = client_of(), Counter()
    for visitor in "abcdefgh":
        answer = client.get(f"/v1/recommendations?item_id=bag0&visitor_id={visitor}").json
        session = abo.recommend_for_session(
            ["bag0"], placement="popular", visitor_id=visitor, home=home
        )
        assert bool(answer["items"]) == bool(session["items"]) == (answer["variant"] == "lists")
        visitors[answer["variant"]] += 1
        clicks = [clicked("bag1") | {"attribution_token": answer["attribution_token"]}] * bool(
            answer["items"]
        )
        track(client, keys["track"], *clicks, bought(visitor, "bag1", 2), session_id=visitor)
    client.application.extensions["abo"].exposures.flush()
    assert [
        (
            variant.visitors,
            *(variant.metrics[name].mean.value for name in ("revenue", "click_through")),
        )
        for variant in abo.experiment_report(home=home).variants
    ] == [(visitors["none"], 2, 0), (visitors["lists"], 2, 1)]
