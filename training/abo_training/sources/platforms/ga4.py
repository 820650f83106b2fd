"""Google Analytics 4's export: a row for each event, with its products in a list."""

from collections.abc import Iterator, Mapping, Sequence

import polars as pl

from abo_training.sources.columns import Column
from abo_training.sources.ids import read_group_ids
from abo_training.sources.piece import Platform

MOST_VIEWED_AT_ONCE = 3  # a view that lists more products is an impression of a list

_ITEM_FIELDS = {
    "item_id": "item_id",
    "title": "item_name",
    "price": "price",
    "quantity": "quantity",
}
_NESTED = {
    "ecommerce": pl.Struct({"transaction_id": pl.String}),
    "items": pl.List(pl.Struct(dict.fromkeys(_ITEM_FIELDS.values(), pl.String))),
}
_PLAIN = {"timestamp": "event_timestamp", "event": "event_name", "user_id": "user_id"}
# A device's events then join those of the user who logs in on it, and may span days.
_PLAIN["session_id"] = "user_pseudo_id"


class Ga4Events(Platform):
    kind = "GA4 events"

    @property
    def derived(self) -> Mapping[str, str]:
        items = {ours: f"items.{field}" for ours, field in _ITEM_FIELDS.items()}
        return items | _PLAIN | {"order_id": "ecommerce.transaction_id", "dropped": ""}

    def needs(self, columns: Sequence[str]) -> list[str]:
        wanted = {
            *_PLAIN.values(),
            *_NESTED,
            *(name for name in columns if name not in self.derived),
        }
        return [name for name in self.source.column_names() if name in wanted]

    def frames(self, columns: Sequence[str]) -> Iterator[pl.DataFrame]:
        schema = pl.Schema({name: _NESTED.get(name, pl.String()) for name in self.needs(columns)})
        for events in self.source.nested_frames(schema):
            with self.reading():
                rows = self._flattened(events)
            yield pl.DataFrame([rows[name] for name in columns])

    def _flattened(self, events: pl.DataFrame) -> pl.DataFrame:
        items = events.schema["items"]
        if not (isinstance(items, pl.List) and "item_id" in _fields(items.inner)):
            raise self.error("column 'items' should hold lists of products, each with an item_id")
        events = events.with_columns(
            pl.col(name).alias(ours) if name in events else pl.lit(None, pl.String).alias(ours)
            for ours, name in _PLAIN.items()
        )
        listed = pl.col("items").list.len().fill_null(0)
        events = events.with_columns(
            order_id=self._orders(events),
            dropped=pl.when(listed == 0)
            .then(pl.lit("not about a product"))
            .when((pl.col("event") == "view_item") & (listed > MOST_VIEWED_AT_ONCE))
            .then(pl.lit(f"a view of over {MOST_VIEWED_AT_ONCE} products, so an impression")),
        )
        kept = pl.when(pl.col("dropped").is_null()).then("items")
        rows = events.with_columns(items=kept).explode("items", empty_as_null=True, keep_nulls=True)
        return rows.with_columns(
            (
                pl.col("items").struct[field] if field in _fields(items.inner) else pl.lit(None)
            ).alias(ours)
            for ours, field in _ITEM_FIELDS.items()
        )

    def _orders(self, events: pl.DataFrame) -> pl.Expr:
        """Return each purchase's order id. One without a transaction id is an order of its own."""
        transaction_id = pl.lit(None, pl.String)
        if "transaction_id" in _fields(events.schema.get("ecommerce")):
            ids = events["ecommerce"].struct["transaction_id"]
            transaction_id = pl.lit(read_group_ids(ids, Column(self, "ecommerce.transaction_id")))
        fallback_id = pl.concat_str("timestamp", "session_id", separator=" ", ignore_nulls=True)
        return pl.when(pl.col("event") == "purchase").then(pl.coalesce(transaction_id, fallback_id))


def _fields(dtype: object) -> list[str]:
    return [field.name for field in dtype.fields] if isinstance(dtype, pl.Struct) else []
