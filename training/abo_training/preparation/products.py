"""One numbered table of products, from the catalog and the ids in the visits.

Products are numbered in the order of their ids, however many partitions there are.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from abo_core.compute.arrays import flat, frozen, match, nest, offsets_of
from abo_core.domain.attributes import ATTRIBUTE_PREFIX, DeclaredKind
from abo_core.domain.audiences import audience_of
from abo_core.domain.eligibility import SOLD_OUT, department_of, reason_left_out
from abo_core.domain.names import CHILDREN, EVENTS, Event
from abo_core.domain.schemas import CATALOG_SCHEMA, folded
from abo_core.settings import RuleSettings
from abo_training.engines.base import Dataset, Engine, select
from abo_training.engines.ranges import in_ranges
from abo_training.preparation.attributes import with_typed_attributes
from abo_training.preparation.departments import category_root
from abo_training.preparation.embeddings import Embeddings, number_embeddings
from abo_training.preparation.follow_ups import ONE_LINE_ORDERS, has_one_line_orders
from abo_training.preparation.id_overlap import refuse_strangers
from abo_training.preparation.listings import last_rows, last_vectors, load_listing, with_offers
from abo_training.preparation.mentions import with_mentions
from abo_training.preparation.notes import describe
from abo_training.preparation.reading import EventReader
from abo_training.preparation.service_lines import service_line_ids
from abo_training.preparation.visits import PURCHASE
from abo_training.runs.summary import Overlap, Reading
from abo_training.sources import Piece

SHARED_PAGES = "shared pages"  # among the inputs, if most variants have their family's `url`
_AFTER_A_VIEW: tuple[Event, ...] = ("cart", "purchase")
_SERVICE_LINES_SHOWN = 50
_COMPARED = ("category", "brand", "creator", "publisher", "colour", "size")
# Names normalised for comparison, computed once.
NAME_COLUMNS = (*(f"folded_{name}" for name in _COMPARED), "department")
_PAGE = ("family_id", "url")
_IDENTITY = ("title", "description", "brand", "creator", "publisher", "category")


@dataclass(frozen=True)
class NumberedProducts:
    table: Dataset  # partitioned by `item`
    embeddings: Embeddings | None
    size: int
    inputs: frozenset[str]  # the catalog columns and kinds of event that the shop has
    events: dict[Event, int]
    category_root: str
    has_children_products: bool
    attributes: dict[str, DeclaredKind]
    catalog_time: int  # when it was written, in milliseconds
    offers_time: int
    catalog: Reading | None
    offers: Reading | None
    overlaps: dict[Event, Overlap]
    left_out: Counter[str]  # why products cannot be recommended
    service_lines: dict[str, str | None]


def number_products(
    reader: EventReader, visits: Dataset, pieces: Sequence[Piece], offers: Sequence[Piece]
) -> tuple[NumberedProducts, Dataset]:
    """Return the numbered products, and the visits with item numbers in place of ids."""
    engine, settings, offers_read, offers_time = reader.engine, reader.settings, None, 0
    catalog, reading = load_listing(engine, pieces, settings)
    merged = engine.apply(_merge, catalog, engine.apply(_seen_ids, visits, to="item_id"))
    vectors = engine.apply(last_vectors, catalog) if "embedding" in reading.columns else None
    del catalog
    if not pieces:
        merged = with_mentions(reader, merged)
    if offers:
        merged, offers_read, offers_time = with_offers(engine, merged, offers, settings)
    merged, attributes = with_typed_attributes(engine, merged, settings.input)
    merged = engine.apply(_with_reasons, merged, rules=settings.rules, has_catalog=bool(pieces))
    partial_counts = engine.gather(_count, merged)
    counts = partial_counts.drop("listed_at").sum().row(0, named=True)
    if pieces:
        refuse_strangers(engine, merged, counts, describe(pieces))
    twice = reading.rows - sum(reading.dropped.values()) - counts["listed"]
    reading = reading.also_dropped({"duplicate item_id, the last one is used": twice})

    numbers = _number(engine, merged)
    table = engine.apply(_with_numbers, merged, numbers, to="item")
    members = engine.apply(select, table, to="family", columns=["item", "family", *_PAGE])
    inputs = {name for name in (*CATALOG_SCHEMA, *EVENTS) if counts.get(name)}
    embeddings = number_embeddings(engine, vectors, numbers) if vectors else None
    inputs |= {"embedding"} if embeddings else set()
    if "purchase" in inputs and has_one_line_orders(engine, visits):
        inputs.add(ONE_LINE_ORDERS)
    if {"url", "family_id"} <= inputs:
        variants, sharing = engine.gather(_count_shared_pages, members).sum().row(0)
        inputs |= {SHARED_PAGES} if 2 * sharing > variants else set()
    root = category_root(engine, table) if "category" in inputs else ""
    families = engine.apply(_name_families, members, to="item")
    table = engine.apply(_with_families, table, families, root=root)
    numbers = engine.fetch_widely(numbers, "item_id", _ids_in, visits)
    reasons = engine.gather(_count_reasons, merged).group_by("left_out").sum().sort("left_out")
    services = engine.gather(_service_lines, merged).sort("item_id").head(_SERVICE_LINES_SHOWN)
    products = NumberedProducts(
        table=table,
        embeddings=embeddings,
        size=counts["products"],
        inputs=frozenset(inputs),
        events={kind: counts[kind] for kind in EVENTS if counts[kind]},
        category_root=root,
        has_children_products=counts["for children"] > 0,
        attributes=attributes,
        catalog_time=partial_counts.select(pl.max("listed_at")).item() or 0,
        offers_time=offers_time,
        catalog=reading if pieces else None,
        offers=offers_read,
        overlaps={
            kind: Overlap(products=counts[f"with {kind}"], also_viewed=counts[f"viewed {kind}"])
            for kind in _AFTER_A_VIEW
            if counts["view"] and counts[kind]
        },
        left_out=Counter(dict(reasons.iter_rows())),
        service_lines=dict(services.iter_rows()),
    )
    return products, engine.apply(_number_visits, visits, numbers)


def _seen_ids(visits: pl.DataFrame) -> pl.DataFrame:
    kind, kinds, lengths = pl.col("kind"), flat(visits["kinds"]), visits["kinds"].list.len()
    is_purchase = frozen(kinds) == PURCHASE
    is_single = visits["kinds"].list.count_matches(PURCHASE) == 1
    is_alone = is_purchase & np.repeat(frozen(is_single), frozen(lengths))
    return (
        pl.LazyFrame({"item_id": flat(visits["item_ids"]), "kind": kinds, "alone": is_alone})
        .group_by("item_id")
        .agg(
            *((kind == n).sum().alias(name) for n, name in enumerate(EVENTS)),
            bought_alone=pl.col("alone").sum(),
        )
        .collect()
    )


def _merge(catalog: pl.DataFrame, seen: pl.DataFrame) -> pl.DataFrame:
    listed = pl.col("position").is_not_null()
    totals = seen.lazy().group_by("item_id").agg(pl.all().cast(pl.Int64).sum())
    return (
        last_rows(catalog.lazy().drop("embedding"))
        .join(totals, on="item_id", how="full", coalesce=True)
        .with_columns(
            pl.col(*EVENTS, "bought_alone").fill_null(0), pl.col("adult").fill_null(False)
        )
        .with_columns(seen=pl.sum_horizontal(EVENTS) > 0, listed=listed)
        .collect()
    )


def _with_reasons(merged: pl.DataFrame, rules: RuleSettings, has_catalog: bool) -> pl.DataFrame:
    kept = pl.col("item_id").is_in(rules.keep_items)
    is_service_line = pl.col("item_id").is_in(service_line_ids(merged).implode())
    states = {
        "is_service_line": is_service_line & ~kept & rules.drop_service_lines,
        "is_listed": pl.col("listed") | (not has_catalog),
    }
    with_states = merged.lazy().with_columns(**states)
    return (
        with_states.with_columns(left_out=reason_left_out(rules), audience=audience_of(rules))
        .drop(*states)
        .collect()
    )


def _count(merged: pl.DataFrame) -> pl.DataFrame:
    return merged.select(
        pl.col(name for name in CATALOG_SCHEMA if name != "retailer").count(),
        pl.col(*EVENTS, "listed", "seen").sum(),
        both=(pl.col("listed") & pl.col("seen")).sum(),
        products=pl.len(),
        listed_at=pl.max("listed_at"),
        **{"for children": (pl.col("audience") == CHILDREN).sum()},
        **{f"with {kind}": (pl.col(kind) > 0).sum() for kind in _AFTER_A_VIEW},
        **{f"viewed {kind}": (pl.min_horizontal(kind, "view") > 0).sum() for kind in _AFTER_A_VIEW},
    ).cast(pl.Int64)


def _count_reasons(merged: pl.DataFrame) -> pl.DataFrame:
    return merged["left_out"].drop_nulls().value_counts()


def _service_lines(merged: pl.DataFrame) -> pl.DataFrame:
    lines = merged.filter(left_out="service line").select("item_id", "title")
    return lines.sort("item_id").head(_SERVICE_LINES_SHOWN)


def _number(engine: Engine, merged: Dataset) -> Dataset:
    ranged, starts = in_ranges(engine, engine.apply(select, merged, columns=["item_id"]), "item_id")
    return engine.apply(_number_range, ranged, engine.positions(), to="item_id", starts=starts)


def _number_range(ranged: pl.DataFrame, position: pl.DataFrame, starts: list[int]) -> pl.DataFrame:
    numbers = starts[position.item()] + pl.int_range(pl.len())
    return ranged.select(pl.col("item_id").sort(), item=numbers.cast(pl.Int32))


def _with_numbers(merged: pl.DataFrame, numbers: pl.DataFrame) -> pl.DataFrame:
    family = (
        pl.when(pl.col("family_id").is_not_null())
        .then(pl.col("family_id").hash(1))
        .when(pl.col("title").is_not_null())
        .then(
            pl.struct(folded(pl.when(pl.col("family_id").is_null()).then(pl.col(_IDENTITY)))).hash(
                2
            )
        )
        .otherwise(pl.col("item_id").hash(3))
    )
    is_service = pl.col("left_out").eq_missing("service line")
    return (
        merged.lazy()
        .join(numbers.lazy(), on="item_id")
        .select(
            "item",
            pl.col(name for name in CATALOG_SCHEMA if name != "retailer"),
            pl.selectors.starts_with(ATTRIBUTE_PREFIX),
            "listed_at",
            "seen",
            folded(pl.col(_COMPARED)).name.prefix("folded_"),
            "audience",
            is_service=is_service,
            barred=is_service | pl.col("hidden").fill_null(False),
            recommendable=pl.col("left_out").is_null(),
            sold_out=pl.col("left_out").eq_missing(SOLD_OUT),
            family=family,
        )
        .collect()
    )


def _count_shared_pages(table: pl.DataFrame) -> pl.DataFrame:
    variants = table.select(_PAGE).drop_nulls()
    return variants.select(
        variants=pl.col("family_id").is_duplicated().sum(),
        sharing=pl.struct(_PAGE).is_duplicated().sum(),
    )


def _name_families(members: pl.DataFrame) -> pl.DataFrame:
    return members.select(
        "item",
        family=pl.col("item").min().over("family"),
        family_size=pl.len().over("family").cast(pl.Int32),
    )


def _with_families(table: pl.DataFrame, families: pl.DataFrame, root: str) -> pl.DataFrame:
    named = families.drop("item")[match(table["item"], families["item"])]
    return table.with_columns(*named, department=department_of(root))


def _ids_in(visits: pl.DataFrame) -> pl.DataFrame:
    return flat(visits["item_ids"]).to_frame().lazy().unique().collect()


def _number_visits(visits: pl.DataFrame, numbers: pl.DataFrame) -> pl.DataFrame:
    items = numbers["item"].to_numpy()[match(flat(visits["item_ids"]), numbers["item_id"])]
    offsets = offsets_of(visits["kinds"].list.len())
    return visits.drop("item_ids").with_columns(items=nest(offsets, items)).rechunk()
