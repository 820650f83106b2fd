"""Which column and event is which, and which ids are one."""

import polars as pl
import pytest

import abo
from tests.support.shops import catalog_of, exported, visits_of

pytestmark = pytest.mark.quick


def test_two_candidates_are_named_with_the_way_to_choose(events):
    table = events.table(sku=["s"], product_id=["p"]).drop("item_id")
    assert events.error(table).endswith(
        "columns 'sku' and 'product_id' could both be item_id; "
        "choose with --set input.event_columns.item_id=COLUMN"
    )
    assert events(table, event_columns={"item_id": "SKU"}).rows["item_id"].to_list() == ["s"]


def test_a_column_can_be_set_aside_or_used_twice(events):
    table = events.table(type=["shoe"], basket=["b"])
    chosen = {"event": "", "order_id": "basket", "session_id": "basket"}
    rows = events(table, event_columns=chosen).rows
    assert rows.select("event", "order_id", "session_id").rows() == [("purchase", "b", "b")]


def test_an_e_mail_address_is_the_user_only_if_nothing_else_is(events):
    table = events.table(customer_id=["7"], Email=["Ann@Example.org"]).drop("user_id")
    assert events(table).rows["user_id"].to_list() == ["7"]
    assert events(table.drop("customer_id")).rows["user_id"].to_list() == ["ann@example.org"]


def test_event_types_can_be_named(events):
    table = events.table(event=["Wish List", "search", "view", "Refund", "ping"])
    batch = events(table, event_types={"wishlist": "cart", "search": "ignore"})
    assert batch.rows["event"].to_list() == ["cart", "view"]
    assert batch.dropped == {
        "an event type that is set to be ignored": 1,
        "return or cancellation": 1,
        "unknown event type 'ping'": 1,
    }


def test_cancelled_orders_are_no_purchases(events):
    statuses = ["completed", "Cancelled", "wc-refunded", "partially refunded", None]
    batch = events(events.table(order_id=list("12345"), **{"Order status": statuses}))
    assert batch.rows["order_id"].to_list() == ["1", "4", "5"]


def test_a_choice_may_fit_one_source_but_must_fit_some(tmp_path):
    sources = [visits_of("a b"), visits_of("a c", user="v").rename({"item_id": "what"})]
    summary = abo.train(
        sources, home=tmp_path, overrides={"input.event_columns.item_id": "what"}
    ).summary
    assert sum("item_id = what" in mapping for mapping in summary.events.mappings) == 1
    assert (len(summary.events.mappings), summary.products) == (2, 3)
    with pytest.raises(
        abo.InputError, match=r"no column 'typo', which input\.event_columns\.price"
    ):
        abo.train(sources[0], home=tmp_path, overrides={"input.event_columns.price": "typo"})


def test_an_id_map_joins_what_was_viewed_to_what_was_bought(save, tmp_path):
    events = [visits_of("A B"), visits_of("01 02", event="purchase")]
    (overlap,) = abo.check(events).plan.overlaps.values()
    assert (overlap.products, overlap.also_viewed) == (2, 0)
    config = {"input": {"id_map": str(save("From;To\n01;A\n02;B\n02;B\n1;C\n"))}}
    summary = abo.train(events, home=tmp_path, config=config).summary
    assert (summary.products, summary.overlaps["purchase"].also_viewed) == (2, 2)
    assert list(exported(tmp_path, model="purchased_together")["A"]) == ["B"]
    save("from,to\n01,A\n01,B\n")
    with pytest.raises(abo.InputError, match="'01' is mapped to two ids"):
        abo.check(events, config=config)


@pytest.mark.parametrize("seen", ["17", "0017.0", "'0017"])
def test_ids_that_lost_their_spelling_are_shown_side_by_side(seen):
    catalog = catalog_of(**{"0001": {}, "0017": {}})
    with pytest.raises(abo.InputError) as error:
        abo.check(visits_of(f"{seen} !"), catalog, config={"engine": {"partitions": 3}})
    assert f"such as '0017', the events such as {seen!r}; export both as text" in str(error.value)


@pytest.mark.parametrize("partitions", [1, 3])
def test_a_transaction_sent_again_counts_once(tmp_path, partitions):
    def order(number, basket, day):
        return visits_of(basket, event="purchase", day=day).with_columns(order_id=pl.lit(number))

    once = [order("1", "a b", 0), order("2", "c d", 2), order("1", "e", 2), order("3", "a b", 3)]
    again = [order("1", "a b", 0), order("1", "a b", 1), order("1", "a", 2)]
    config = {"engine": {"partitions": partitions}}
    expected = abo.train(once, home=tmp_path / "once").summary
    summary = abo.train(once + again, home=tmp_path / "again", config=config).summary
    assert (summary.events.dropped, summary.visits) == ({"duplicates": 5}, expected.visits)
    pairs = [exported(tmp_path / home, model="purchased_together") for home in ("once", "again")]
    assert pairs[0] == pairs[1]


def test_without_a_catalog_order_lines_name_their_products(tmp_path):
    lines = visits_of("a b p", "a c p", "a b", event="purchase")
    names = ["Mug", "Jug", "POSTAGE", "Cup", "Pot", "POSTAGE", "Mug", None]
    built = abo.build(lines.with_columns(Description=pl.Series(names)), home=tmp_path)
    assert built.summary.service_lines == {"p": "POSTAGE"}
    titles = {
        item["item_id"]: item["title"]
        for item in abo.show("b", fields=["title"], home=tmp_path)["items"]
    }
    assert titles == {"a": "Mug", "c": "Pot"}
    assert "family" not in abo.check(lines.with_columns(description=pl.lit("Web sale"))).plan.models
