"""Making the arrays of a product table, a batch of products at a time."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from abo_core.compute.arrays import frozen, text_bytes
from abo_core.compute.jit import Array
from abo_core.domain.attributes import STANDARD_ATTRIBUTES, Kind, column_of
from abo_core.domain.eligibility import is_blocked
from abo_core.domain.names import DEFAULT_PLACEMENT
from abo_core.domain.schemas import NEVER, folded
from abo_core.errors import InputError
from abo_core.settings import BuildInfo
from abo_core.storage.run import Run, lists_table
from abo_recommend.bundles import Arrays
from abo_recommend.table.encoding import encode_block
from abo_recommend.table.layout import NOT_LISTED, TableInfo
from abo_recommend.table.orders import category_tree, orders_of

MOST_MAPPED_CARDS = 2_000_000  # products; a larger catalog's cards are read from the store
_ORDERED_BY = (
    "item_id",
    "category",
    "adult",
    "family",
    "is_ordered",
    "popularity",
    "recent",
    "added_on",
)


@dataclass(frozen=True)
class TableSource:
    """`read` gives the products in batches, in the order of their numbers."""

    build: BuildInfo
    products: int
    read: Callable[[], Iterator[pl.DataFrame]]
    families: Callable[[], pl.DataFrame]  # `family_id`, and its representative as `item`
    with_cards: bool = False  # whatever its size

    @staticmethod
    def of_run(run: Run, with_cards: bool = False) -> "TableSource":
        def families() -> pl.DataFrame:
            pages = run.table(lists_table(DEFAULT_PLACEMENT), ["item", "for_family"])
            items = pages.filter("for_family")["item"]
            return pl.DataFrame([run.product_column("family_id").gather(items), items])

        count = run.manifest.counts.products
        return TableSource(
            run.manifest, count, lambda: run.batches("products"), families, with_cards
        )

    @cached_property
    def info(self) -> TableInfo:
        attributes: dict[str, Kind] = {**STANDARD_ATTRIBUTES, **self.build.attributes}
        has_cards = self.with_cards or self.products <= MOST_MAPPED_CARDS
        return TableInfo(products=self.products, attributes=attributes, has_cards=has_cards)

    def batches(self) -> Iterator[pl.DataFrame]:
        return map(self.completed, self.read())

    def completed(self, products: pl.DataFrame) -> pl.DataFrame:
        return _completed(products, self.build, self.info.attributes)

    def arrays(self) -> Arrays:
        batches = [batch.select(_ORDERED_BY) for batch in self.batches()]
        products = pl.concat(batches) if batches else pl.DataFrame(schema=_EMPTY)
        del batches
        if products.height != self.products or not products["item_id"].is_sorted():
            raise InputError(f"the run has {products.height:,} of its {self.products:,} products")
        categories = products.select(folded(pl.col("category"))).to_series()
        tree = category_tree(categories, products["adult"], self.build.category_root)
        yield from orders_of(products, tree)._asdict().items()
        yield "node_keys", tree.keys
        yield from _sorted_ids("item_id", products["item_id"])
        del products, categories
        families = self.families().drop_nulls().sort("family_id")
        yield from _sorted_ids("family_id", families["family_id"])
        yield "representatives", frozen(families["item"], "<i4")

        nodes, root = tree.node_of, self.build.category_root or ""
        start = text_start = terms_start = 0
        for batch in self.batches():
            batch = batch.with_columns(node=nodes[start : start + batch.height])
            places = text_start, terms_start
            block = encode_block(batch, self.info.attributes, root, self.info.has_cards, *places)
            yield from block._asdict().items()
            yield "listed_at", frozen(batch["listed_at"].fill_null(NOT_LISTED), "<i8")
            start += batch.height
            text_start, terms_start = text_start + len(block.text), terms_start + len(block.terms)


_EMPTY = dict(
    zip(
        _ORDERED_BY,
        (pl.String, pl.String, pl.Boolean, pl.Int32, pl.Boolean, *[pl.Float32] * 3),
        strict=True,
    )
)


def _sorted_ids(name: str, ids: pl.Series) -> Sequence[tuple[str, Array]]:
    offsets, data = text_bytes(ids)
    return (f"{name}_offsets", offsets - offsets[0]), (f"{name}s", data[offsets[0] : offsets[-1]])


def _completed(
    products: pl.DataFrame, build: BuildInfo, attributes: Mapping[str, Kind]
) -> pl.DataFrame:
    """Add the columns that format 1 lacks, and `is_ordered`: whether a product may be shown."""
    defaults = {column_of(name): pl.lit(None, pl.String) for name in attributes} | {
        "audience": pl.lit(0),
        "events": pl.lit(0),
        "popularity": pl.lit(0.0),
        "recent": pl.lit(0.0),
        "first_seen": pl.lit(NEVER),
        "listed_at": pl.lit(0, pl.Int64),
        "sold_out": ~(
            pl.col("available").fill_null(True) | pl.col("barred") | is_blocked(build.rules)
        ),
    }
    products = products.with_columns(
        value.alias(name) for name, value in defaults.items() if name not in products
    )
    if "added_on" not in products:
        is_seen = pl.col("first_seen") < NEVER
        products = products.with_columns(added_on=pl.when(is_seen).then(-pl.col("first_seen")))
    return products.with_columns(is_ordered=pl.col("recommendable") | pl.col("sold_out"))
