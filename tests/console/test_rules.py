"""Previews' warnings, the rule's form, and the reasons on a product's page."""

import json
import re
import shutil
from datetime import date
from urllib.parse import urlencode

import polars as pl
import pytest
from flask import Flask
from hypothesis import given, settings
from hypothesis import strategies as st

import abo
from abo_console.journal import Journal
from abo_console.merchandising.drafts import asked_rule, fields_of
from abo_core.domain.rules import Rule
from tests.support.console import Forms
from tests.support.shops import catalog_of, visits_of

pytestmark = pytest.mark.quick

PRODUCTS = {
    f"p{number}": {"title": f"Mug {number}", "brand": "Acme" if number < 6 else "Bolt"}
    | {"available": number != 7, "adult": number == 8}
    for number in range(9)
}
PIN = {"action": "pin", "products.item_ids": "p3", "pages.item_ids": "p0"}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    orders = visits_of(*["p0 p1"] * 18, *["p0 p2 p6"] * 2, "p1 p2", "p3 p4 p5", event="purchase")
    again = visits_of("p0 p1", event="purchase", day=1)
    guests = visits_of("p4 p5", event="purchase", user="g").rename({"user_id": "order_id"})
    home = tmp_path_factory.mktemp("rules")
    abo.build([pl.concat([orders, again]), guests], catalog_of(**PRODUCTS), home=home)
    return home


@pytest.fixture
def home(built, tmp_path):
    return shutil.copytree(built, tmp_path / "home")


@pytest.fixture
def forms(home):
    return Forms(home)


def test_a_reason_counts_shoppers_once_and_guests_orders_too(forms):
    def reason(page, item_id):
        listed = forms.html(f"product?id={page}").partition('id="bought_together"')[2]
        return re.search(f'data-id="{item_id}".*?"reason">(.*?)<', listed, re.DOTALL)[1]

    assert reason("p0", "p1") == "18 shoppers bought both"
    assert reason("p1", "p2") == "1 shopper bought both"
    assert reason("p4", "p5") == "Bought together 2 times"


@pytest.mark.parametrize(
    ("saved", "draft", "warning"),
    [
        (None, {"action": "block", "products.brands": "acme"}, "Others also viewed gets short"),
        (None, {"action": "bury", "products.min_price": 5}, "changes none of the lists"),
        (None, PIN | {"products.item_ids": "p7"}, "Mug 7 will not show: it is sold out"),
        (None, PIN | {"products.item_ids": "p8"}, "Mug 8 will not show: products for adults"),
        (None, PIN | {"products.item_ids": "p0"}, "not recommended on its own page"),
        (None, PIN | {"position": 30}, "Position 30 will not show"),
        (
            {"action": "block", "products.brands": "Acme", "name": "No"},
            PIN,
            "the rule “No” blocks it",
        ),
        (PIN | {"products.item_ids": "p4"}, PIN, "both want position 1"),
        (PIN, {"action": "block", "products.brands": "Acme"}, "the block wins"),
        (
            {"action": "bury", "products.item_ids": "p1"},
            {"action": "boost", "products.brands": "Acme"},
            "the bury wins",
        ),
    ],
)
def test_a_preview_warns(forms, saved, draft, warning):
    if saved:
        forms.post("rules", saved)
    assert warning in forms.post("rules", draft, preview=1).partition("Preview:")[2]


def test_a_preview_covers_each_placement_and_rules_apart_do_not_clash(forms):
    forms.post("rules", {"action": "block", "products.item_ids": "p3", "ends": "2998-01-01"})
    forms.post("rules", PIN | {"products.item_ids": "p4", "pages.item_ids": "p1"})
    page = forms.html("rules?" + urlencode(PIN | {"starts": "2999-01-01"}))
    assert 'class="notice"' not in page and "changes on 1 of 1" in page
    page = forms.html("rules?action=block&products.item_ids=p1")
    assert re.findall(r'data-placement="(\w+)"', page) == [
        *("also_viewed", "bought_together", "alternatives", "popular", "trending", "new")
    ]


def test_a_rule_that_someone_else_changed_is_not_overwritten(forms, home):
    forms.post("rules", PIN)
    rule, first_entry = forms.value("rules", "rule"), forms.value("log", "entry")
    assert "exists already" in forms.post("rules", PIN, status=400)
    forms.post("rules", PIN, edit=rule, position=2)
    assert "changed this rule meanwhile" in forms.post("rules", PIN, edit=rule, status=400)
    assert "changed this rule meanwhile" in forms.post("undo", entry=first_entry, status=400)
    forms.undo()
    assert abo.show("p0", home=home)["items"][0]["item_id"] == "p3"


def test_undoing_shows_only_what_that_change_hid_and_hidden_products_have_pages(forms, home):
    abo.hide(["p1", *(f"later{number}" for number in range(50))], home=home)
    forms.post("hide", many="p1\np2")
    forms.undo()
    assert {"p1", "p2"} & set(abo.hidden_ids(home=home)) == {"p1"}
    assert ["Mug 1" in forms.get(f"hidden?p={number}") for number in (1, 2)] == [False, True]


def test_the_log_outlasts_a_change_of_an_unknown_kind():
    entry = {"id": "1", "at": 0, "who": "Ada", "text": "Did it.", "undo": {"kind": "later"}}
    (read,) = Journal.model_validate_json(json.dumps({"entries": [entry]})).entries
    assert (read.text, read.undo) == ("Did it.", None)


def test_a_saved_rule_that_does_nothing_says_so(forms):
    forms.post("rules", {"action": "boost", "products.brands": "Acne"}, anyway="on")
    assert "There is no brand “Acne”" in forms.get("rules")


_NAMES = st.lists(
    st.text("aé,<>'\"[ ", min_size=1).map(str.strip).filter(bool), unique=True, max_size=3
)
_MATCH = {"categories": _NAMES, "brands": _NAMES, "max_price": st.floats(0, 1e20)}
_RELATIVE = {"same_brand": st.booleans(), "min_price_ratio": st.floats(0.001, 9)}
_DAYS = {
    "starts": st.dates(max_value=date(2029, 1, 1), min_value=date(1000, 1, 1)),
    "ends": st.dates(date(2029, 1, 1)),
}


@settings(derandomize=True, deadline=None, max_examples=40)
@given(
    st.sampled_from([("pin", "position"), ("boost", "factor"), ("cap", "most")]),
    st.integers(1, 100),
    st.fixed_dictionaries(
        {
            "products": st.fixed_dictionaries(
                {"item_ids": _NAMES.filter(bool)}, optional=_MATCH | _RELATIVE
            ),
            "pages": st.fixed_dictionaries({}, optional=_MATCH),
            "placements": st.lists(st.sampled_from(["popular", "alternatives"]), unique=True),
        },
        optional=_DAYS,
    ),
)
def test_opening_a_rule_and_saving_it_changes_nothing(kind, amount, values):
    rule = Rule(action=kind[0], from_console=True, **{kind[1]: amount}, **values)
    with Flask(__name__).test_request_context(method="POST", data=fields_of(rule)):
        assert asked_rule() == (rule, {})
