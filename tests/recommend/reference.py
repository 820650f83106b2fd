"""The pipeline in plain Python, and random shops, filters and rules to hold it to.

A condition is its text, with a function of the product and the page that gives True, False or None.
"""

import operator
from typing import NamedTuple

from hypothesis import strategies as st

CATEGORIES = ["a", "a > x", "a > x > 1", "a > y", "b", "b > z"]
VALUES = {
    "brand": ["acme", "o'neil", "bolt"],
    "category": CATEGORIES,
    "price": [1.0, 2.0, 4.0, 8.0],
    "weight": [-1.0, 0.0, 2.5],
    "organic": [True, False],
    "tags": ["red", "sale", "eco"],
}
DECLARED = {"weight": "number", "organic": "flag", "tags": "list"}
OPERATORS = {
    "=": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


class Condition(NamedTuple):
    text: str
    holds: object

    def __repr__(self):
        return repr(self.text)


ALWAYS = Condition("", lambda product, page: True)


def _equals(name, value, other):
    if name == "category":
        return f"{value} > ".startswith(f"{other} > ")
    return (
        bool({*value} & {*(other if isinstance(other, list) else [other])})
        if name == "tags"
        else value == other
    )


def _spelt(value):
    return "'" + value.upper().replace("'", "''") + "'" if isinstance(value, str) else str(value)


@st.composite
def _tests(draw, relative):
    name = draw(st.sampled_from(list(VALUES)))
    is_number = name in ("price", "weight")
    form = draw(st.sampled_from(["value", "in", "null", *["viewed"] * relative]))
    if form == "null":
        return Condition(f"{name} IS NULL", lambda product, page: product.get(name) is None)
    sign = draw(st.sampled_from(list(OPERATORS) if is_number else ["=", "!="]))
    values = draw(st.lists(st.sampled_from(VALUES[name]), min_size=1, max_size=3))
    factor = draw(st.sampled_from([1, 2, 0.5])) if is_number else 1

    def holds(product, page):
        others = {"value": values[:1], "in": values, "viewed": [page.get(name)]}[form]
        if (value := product.get(name)) is None or others == [None]:
            return None
        if is_number and form != "in":
            return OPERATORS[sign](value, others[0] * (factor if form == "viewed" else 1))
        return any(_equals(name, value, other) for other in others) == (sign != "!=")

    texts = {
        "value": f"{name} {sign} {_spelt(values[0])}",
        "in": f"{name} {'not ' * (sign == '!=')}in ({', '.join(map(_spelt, values))})",
        "viewed": f"{name} {sign} viewed.{name}" + f" * {factor}" * (factor != 1),
    }
    return Condition(texts[form], holds)


def _negated(part):
    return Condition(
        f"NOT ({part.text})",
        lambda *pair: None if (value := part.holds(*pair)) is None else not value,
    )


def _joined(word, parts):
    def holds(*pair):
        values, decisive = [part.holds(*pair) for part in parts], word == "OR"
        return decisive if decisive in values else None if None in values else not decisive

    return Condition(f" {word} ".join(f"({part.text})" for part in parts), holds)


def conditions(relative=True):
    def larger(parts):
        several = st.lists(parts, min_size=2, max_size=3)
        return parts.map(_negated) | st.builds(_joined, st.sampled_from(["AND", "OR"]), several)

    return st.recursive(_tests(relative), larger, max_leaves=5)


def random_products(rng, count):
    def maybe(name):
        return rng.choice(VALUES[name]) if rng.random() < 0.85 else None

    families = rng.choice([3, count])
    products = [
        {name: maybe(name) for name in VALUES}
        | {
            "item_id": f"p{number:02}",
            "title": rng.choice([None, None, "Mug", "MUG", "Jug"]),
            "tags": rng.sample(VALUES["tags"], rng.randint(0, 2)) or None,
            "family_id": f"f{rng.randrange(families)}",
            "available": rng.random() < 0.8,
            "adult": rng.random() < 0.1,
            "popularity": float(rng.randrange(5)),
        }
        for number in range(count)
    ]
    return {product["item_id"]: product for product in products}


def expected_list(
    products, page, is_family, row, placement, rules, condition, left_out, by_department
):
    """Return all ids of the page's list. `row` holds its candidates with their scores."""
    rules = [rule for rule in rules if rule["pages"].holds(page, page)]

    def matching(action, product):
        return [
            rule
            for rule in rules
            if rule["action"] == action and rule["products"].holds(product, page)
        ]

    def is_eligible(product):
        return (
            product is not page
            and product["available"]
            and product["adult"] == page["adult"]
            and not {product["item_id"], product["family_id"]} & left_out
            and condition.holds(product, page)
            and not matching("block", product)
            and not (is_family and product["family_id"] == page["family_id"])
        )

    def boosted(pair):
        item_id, score = pair
        for rule in matching("boost", products[item_id]):
            score *= rule["factor"]
        return -score

    def is_capped(product):
        for rule in matching("cap", product):
            key = {"family": "family_id", "brand": "brand"}[rule["per"]]
            alike = [
                other
                for other in chosen
                if other[key] == product[key] and rule["products"].holds(other, page)
            ]
            if product[key] is not None and len(alike) >= rule["most"]:
                return True
        return False

    pinned = {}
    for rule in sorted(
        (rule for rule in rules if rule["action"] == "pin"), key=lambda rule: rule["position"]
    ):
        for item_id in rule["ids"]:
            if item_id not in pinned and is_eligible(products[item_id]):
                pinned[item_id] = max(rule["position"] - 1, max(pinned.values(), default=-1) + 1)

    offered = [products[item_id] for item_id, _ in sorted(row, key=boosted)]
    if placement != "bought_together":
        offered += _backfill(products, page, placement, by_department)
    chosen, waiting = [], []

    def admit(product):
        is_taken = any(product is other or _look_alike(product, other) for other in chosen)
        if placement == "bought_together":
            is_taken |= product["family_id"] in {other["family_id"] for other in [page, *chosen]}
        if not is_taken and not is_capped(product):
            chosen.append(product)

    def release(place):
        for entry in [entry for entry in waiting if entry[0] == place]:
            waiting.remove(entry)
            admit(entry[1])

    for product in offered:
        is_relative = product["family_id"] == page["family_id"]
        is_taken = any(product is other for _, other in waiting) or any(
            product is other or _look_alike(product, other) for other in map(products.get, pinned)
        )
        if not is_eligible(product) or is_taken or (_look_alike(product, page) and not is_relative):
            continue
        relatives = sum(other["family_id"] == product["family_id"] for other in chosen)
        if placement == "alternatives" and is_relative:
            waiting.append(("last", product))
        elif len(chosen) < 6 and relatives >= (1 if placement == "alternatives" else 3):
            waiting.append(("seventh", product))
        else:
            admit(product)
        if len(chosen) >= 6:
            release("seventh")
    release("seventh")
    release("last")
    ids = [product["item_id"] for product in chosen]
    for item_id, place in pinned.items():
        ids.insert(place, item_id)
    return ids


def _look_alike(one, other):
    looks = [
        ((product["title"] or "").lower(), product["category"], product["brand"])
        for product in (one, other)
    ]
    return bool(one["title"]) and looks[0] == looks[1]


def _backfill(products, page, placement, by_department):
    popular = sorted(products.values(), key=lambda product: -product["popularity"])
    levels = page["category"].split(" > ") if page["category"] else []
    keeps_to_siblings = placement == "alternatives" and bool(levels)
    for depth in range(len(levels), 0, -1)[: 2 if keeps_to_siblings else None]:
        path = " > ".join(levels[:depth])
        yield from (
            product
            for product in popular
            if product["category"] and _equals("category", product["category"], path)
        )
    if keeps_to_siblings:
        return
    yield from (
        product for product in popular if not (by_department and levels and product["category"])
    )
