"""Shopify's product and order exports. Values that a group shares are on its first row only."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

import polars as pl

from abo_core.domain.schemas import folded
from abo_training.sources.aliases import UNSOLD_STATUSES
from abo_training.sources.platforms.sheet import Sheet, is_one_of, option

_OPTIONS = [(f"_option{n}", f"_value{n}") for n in (1, 2, 3)]
# Shopify writes a quote before a SKU of digits, to keep spreadsheets from rounding it.
_SKU = pl.col("_sku").str.strip_prefix("'")


def _shared(group: str, *fields: str) -> pl.Expr:
    return pl.col(fields).drop_nulls().first().over(group)


class ShopifyProducts(Sheet):
    kind = "Shopify products"
    fields: ClassVar[Mapping[str, Sequence[str]]] = {
        "handle": ["Handle", "URL handle"],
        "title": ["Title"],
        "body": ["Body (HTML)", "Description"],
        "vendor": ["Vendor"],
        "category": ["Product Category"],
        "type": ["Type"],
        "published": ["Published", "Published on online store"],
        "status": ["Status"],
        "sku": ["Variant SKU", "SKU"],
        "price": ["Variant Price", "Price"],
        "tracker": ["Variant Inventory Tracker", "Inventory tracker"],
        "stock": ["Variant Inventory Qty", "Inventory quantity"],
        "policy": ["Variant Inventory Policy", "Continue selling when out of stock"],
        "image": ["Image Src", "Product image URL"],
        "own_image": ["Variant Image", "Variant image URL"],
        **{f"option{n}": [f"Option{n} Name"] for n in (1, 2, 3)},
        **{f"value{n}": [f"Option{n} Value"] for n in (1, 2, 3)},
    }

    @property
    def derived(self) -> Mapping[str, str]:
        return {
            "item_id": "SKU or else handle and options",
            "title": "title and options",
            "category": "product category or else type",
            "colour": "an option",
            "size": "an option",
            "hidden": "unpublished or not active",
            "url": "/products/handle",
            "dropped": "",
        } | self.origins(
            family_id="handle",
            description="body",
            brand="vendor",
            price="price",
            available="stock",
            image_url="image",
        )

    def derive(self, rows: pl.DataFrame) -> pl.DataFrame:
        inherited = "_title", "_body", "_vendor", "_category", "_type", "_published", "_status"
        rows = rows.with_row_index("_row").with_columns(
            _shared("_handle", *inherited, "_image", *dict(_OPTIONS))
        )
        values = [pl.col(value).replace("Default Title", None) for _, value in _OPTIONS]
        has_options = pl.coalesce(values).is_not_null()
        options = pl.when(has_options).then(
            pl.concat_str(values, separator=" / ", ignore_nulls=True)
        )
        is_tracked = pl.col("_tracker").is_not_null() | ("tracker" not in self.spelt)
        sells_on = is_one_of("_policy", "continue", "true", "yes")
        unique_sku = pl.when(pl.col("_handle").n_unique().over(_SKU) == 1).then(_SKU)
        is_image = pl.coalesce("_value1", "_sku", "_price").is_null()
        return rows.with_columns(
            item_id=pl.coalesce(
                unique_sku, pl.concat_str("_handle", *values, separator="/", ignore_nulls=True)
            ),
            title=pl.concat_str("_title", options, separator=" - ", ignore_nulls=True),
            description="_body",
            category=pl.coalesce(pl.col("_category").replace("Uncategorized", None), "_type"),
            brand="_vendor",
            family_id="_handle",
            colour=option("colour", _OPTIONS),
            size=option("size", _OPTIONS),
            price="_price",
            available=pl.when(sells_on)
            .then(pl.lit("yes"))
            .when(is_tracked)
            .then(pl.col("_stock").str.strip_prefix("'")),
            hidden=is_one_of("_published", "false", "no", "0")
            | is_one_of("_status", "draft", "archived", "unlisted"),
            image_url=pl.coalesce("_own_image", "_image"),
            url="/products/" + pl.col("_handle"),
            _parent_row=pl.first("_row").over("_handle"),
            dropped=pl.when(is_image).then(pl.lit("only an image of its product")),
        )


@dataclass(eq=False)
class ShopifyOrders(Sheet):
    variants: pl.DataFrame | None  # `item_id` and `title` of the shop's products, if given

    kind = "Shopify orders"
    fields: ClassVar[Mapping[str, Sequence[str]]] = {
        "order": ["Name"],
        "email": ["Email"],
        "created": ["Created at"],
        "payment": ["Financial Status"],
        "cancelled": ["Cancelled at"],
        "sku": ["Lineitem sku"],
        "line": ["Lineitem name"],
        "quantity": ["Lineitem quantity"],
        "price": ["Lineitem price"],
        "fulfilment": ["Lineitem fulfillment status"],
    }

    @property
    def derived(self) -> Mapping[str, str]:
        return {
            "item_id": "SKU or else title and options",
            "dropped": "",
            "remark": "",
        } | self.origins(
            user_id="email",
            order_id="order",
            timestamp="created",
            quantity="quantity",
            price="price",
            title="line",
        )

    def derive(self, rows: pl.DataFrame) -> pl.DataFrame:
        rows = rows.with_columns(
            _shared("_order", "_email", "_created", "_payment", "_cancelled"), _sku=_SKU
        )
        is_unsold = pl.col("_cancelled").is_not_null() | is_one_of("_fulfilment", "restocked")
        is_unsold |= pl.col("_payment").str.contains(UNSOLD_STATUSES)
        return self._with_ids(rows).with_columns(
            user_id="_email",
            order_id="_order",
            timestamp="_created",
            quantity="_quantity",
            price="_price",
            title="_line",
            dropped=pl.when(is_unsold).then(pl.lit("return or cancellation")),
        )

    def _with_ids(self, rows: pl.DataFrame) -> pl.DataFrame:
        if self.variants is None:
            return rows.with_columns(
                item_id=pl.coalesce("_sku", "_line"), remark=pl.lit(None, pl.String)
            )
        # A title that two variants share identifies neither.
        named = self.variants.select("item_id", folded(pl.col("title"))).unique().drop_nulls()
        named = named.unique("title", keep="none")
        by_sku = pl.when(pl.col("_sku").is_in(self.variants["item_id"].implode())).then("_sku")
        by_title = folded(pl.col("_line")).replace_strict(
            named["title"], named["item_id"], default=None, return_dtype=pl.String
        )
        return rows.with_columns(
            item_id=pl.coalesce(by_sku, by_title, "_sku", "_line"),
            remark=pl.when(by_sku.is_not_null())
            .then(pl.lit("matched to a product by SKU"))
            .when(by_title.is_not_null())
            .then(pl.lit("matched to a product by title and options"))
            .otherwise(pl.lit("matched to no product")),
        )
