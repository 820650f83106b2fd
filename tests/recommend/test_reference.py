"""The pipeline equals the plain reference over random shops, filters, rules, stock and pages."""

import random
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl
from hypothesis import given, settings
from hypothesis import strategies as st

from abo_core.domain.attributes import STANDARD_ATTRIBUTES, column_of
from abo_core.domain.names import PLACEMENTS
from abo_core.domain.rules import Rule
from abo_core.domain.schemas import DTYPE_OF_KIND
from abo_core.settings import BuildInfo
from abo_recommend.bundles import mapped_arrays
from abo_recommend.entries import packed
from abo_recommend.generation import Generation
from abo_recommend.pipeline import recommend
from abo_recommend.plans import as_built
from abo_recommend.query import Options, Query
from abo_recommend.table.building import TableSource
from abo_recommend.table.layout import DTYPES
from abo_recommend.table.validation import checked_table
from tests.recommend.reference import (
    ALWAYS,
    DECLARED,
    VALUES,
    conditions,
    expected_list,
    random_products,
)

RULES = st.fixed_dictionaries(
    {
        "action": st.sampled_from(["pin", "block", "boost", "cap"]),
        "pages": st.just(ALWAYS) | conditions(relative=False),
        "products": conditions(),
        "factor": st.sampled_from([0.25, 2, 16]),
        "per": st.sampled_from(["family", "brand"]),
        "most": st.integers(1, 3),
        "position": st.integers(1, 6),
    }
)


def as_rule(rule):
    products = (
        {"item_ids": rule["ids"]} if rule["action"] == "pin" else {"filter": rule["products"].text}
    )
    numbers = {name: rule[name] for name in ("action", "factor", "per", "most", "position")}
    return Rule(pages={"filter": rule["pages"].text}, products=products, **numbers)


def generation_of(products, rows, by_department, folder):
    kinds = STANDARD_ATTRIBUTES | DECLARED
    columns = {
        column_of(name): pl.Series(
            [product.get(name) for product in products.values()], dtype=DTYPE_OF_KIND[kind]
        )
        for name, kind in kinds.items()
    }
    table = (
        pl.DataFrame(columns)
        .with_row_index("item")
        .with_columns(
            family=pl.col("item").min().over("family_id"),
            popularity=pl.Series([product["popularity"] for product in products.values()]),
            recommendable="available",
            barred=False,
        )
    )
    families = table.filter(pl.col("item") == pl.col("family")).select("family_id", "item")
    build = BuildInfo(
        attributes=DECLARED, catalog_time=1, category_root="" if by_department else None
    )
    source = TableSource(build, len(products), lambda: table.iter_slices(7), lambda: families)
    mapped, ids = (
        checked_table(source.info, mapped_arrays(source.arrays(), folder / "table", DTYPES)),
        list(products),
    )

    def read_rows(kind, variant, asked):
        return {
            page: packed(
                [ids.index(other) for other, _ in rows[page]], [score for _, score in rows[page]], 0
            )
            for page in asked
        }

    return Generation(1, build, 0, ["model"], 21, mapped, read_rows, None, folder)


@settings(max_examples=300, deadline=None, derandomize=True, database=None)
@given(
    seed=st.integers(0, 10**6),
    rules=st.lists(RULES, max_size=4),
    condition=st.just(ALWAYS) | conditions(),
    placement=st.sampled_from(PLACEMENTS),
    by_department=st.booleans(),
    offset=st.integers(0, 4),
    limit=st.integers(1, 25),
)
def test_the_pipeline_equals_the_reference(
    seed, rules, condition, placement, by_department, offset, limit
):
    rng = random.Random(seed)
    products = random_products(rng, rng.randint(3, 24))
    ids = list(products)
    representatives = {product["family_id"]: product for product in reversed(products.values())}
    pages = products | representatives
    rows = {}
    for page in pages:
        others = rng.sample(ids, rng.randrange(len(ids)))
        rows[page] = list(
            zip(
                others,
                sorted((2.0 ** rng.randrange(-3, 4) for _ in others), reverse=True),
                strict=True,
            )
        )
    rules = [rule | {"ids": rng.sample(ids, 2)} for rule in rules]
    hidden, excluded = (rng.sample(list(pages), rng.randrange(3)) for _ in range(2))

    with TemporaryDirectory() as folder:
        context = as_built(generation_of(products, rows, by_department, Path(folder)))
    context = context.with_rules(list(map(as_rule, rules)))
    context.overlay.hide(frozenset(hidden))
    for _ in range(2):
        updates = {item_id: {} for item_id in rng.sample(ids, rng.randrange(len(ids)))}
        for item_id, changes in updates.items():
            name = rng.choice(["price", "brand", "weight"])
            products[item_id] |= {"available": rng.random() < 0.6, name: rng.choice(VALUES[name])}
            changes |= {
                name: (products[item_id][name], 2)
                for name in (*VALUES, "available")
                if name != "category" and products[item_id][name] is not None
            }
        context.overlay.apply(updates.items())

    options = Options(placement, limit, offset, condition.text, exclude=tuple(excluded))
    answer = recommend(context, Query(list(pages), options))
    for number, (asked, page) in enumerate(pages.items()):
        arguments = rows[asked], placement, rules, condition, {*hidden, *excluded}, by_department
        expected = expected_list(products, page, asked in representatives, *arguments)
        assert [ids[item] for item in answer.entries(number)["item"]] == expected[
            offset : offset + limit
        ]
