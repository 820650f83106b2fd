"""The drill notices each kind of bad answer."""

import pytest

from benchmarks.drill.traffic import Answer, Lookup
from benchmarks.drill.verdicts import Edition, Reign, verdicts

EDITIONS = {"1": Edition("Monday", frozenset("abc"), {"a": ("b", "c")})}
GOOD = Answer("1", "a", False, ("b", "c"), frozenset(["Monday"]))


@pytest.mark.parametrize(
    ("due", "answered", "answer", "expected"),
    [
        (15, 15.01, GOOD, []),
        (15, 15.01, GOOD._replace(item_id="gone", fallback=True), []),
        (15, 15.01, None, ["failed"]),
        (15, 15.2, GOOD, ["late"]),
        (15, 15.01, GOOD._replace(fallback=True), ["fallback"]),
        (15, 15.01, GOOD._replace(editions=frozenset(["Monday", "Tuesday"])), ["mixed"]),
        (15, 15.01, GOOD._replace(recommended=("c", "b")), ["wrong"]),
        (15, 15.01, GOOD._replace(item_id="x", fallback=True, recommended=("gone",)), ["wrong"]),
        (15, 15.01, GOOD._replace(generation="2"), ["wrong"]),
        (5, 5.01, GOOD, ["wrong"]),
        (25, 25.01, GOOD, ["wrong"]),
    ],
)
def test_verdicts(due, answered, answer, expected):
    assert verdicts(Lookup(due, answered, answer), EDITIONS, [Reign("1", 10, 20)]) == expected
