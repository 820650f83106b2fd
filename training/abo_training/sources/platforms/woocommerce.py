"""WooCommerce's export of products. A variable product is the family of its variations."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

import polars as pl

from abo_training.sources.markup import unescaped
from abo_training.sources.platforms.sheet import Sheet, is_one_of, option

_NUMBERS = range(1, 11)
_ATTRIBUTES = [(f"_attribute{n}", f"_value{n}") for n in _NUMBERS]
_INHERITED = ("_name", "_short", "_description", "_categories", "_brands", "_images", "_in_stock")


class WooCommerceProducts(Sheet):
    kind = "WooCommerce products"
    fields: ClassVar[Mapping[str, Sequence[str]]] = {
        "id": ["ID"],
        "type": ["Type"],
        "sku": ["SKU"],
        "name": ["Name"],
        "published": ["Published"],
        "visibility": ["Visibility in catalog", "Visibility in catalogue"],
        "short": ["Short description"],
        "description": ["Description"],
        "in_stock": ["In stock?"],
        "sale": ["Sale price"],
        "price": ["Regular price"],
        "categories": ["Categories"],
        "brands": ["Brands"],
        "images": ["Images"],
        "parent": ["Parent"],
        **{f"attribute{n}": [f"Attribute {n} name"] for n in _NUMBERS},
        **{f"value{n}": [f"Attribute {n} value(s)"] for n in _NUMBERS},
    }

    @property
    def derived(self) -> Mapping[str, str]:
        return {
            "item_id": "SKU or else ID",
            "description": "both descriptions",
            "colour": "an attribute",
            "size": "an attribute",
            "price": "sale or else regular price",
            "hidden": "unpublished or not visible",
            "dropped": "",
        } | self.origins(
            title="name",
            family_id="parent",
            category="categories",
            brand="brands",
            available="in_stock",
            image_url="images",
        )

    def derive(self, rows: pl.DataFrame) -> pl.DataFrame:
        rows = rows.with_columns(pl.col("_id").str.strip_suffix(".0")).with_columns(
            item_id=pl.coalesce("_sku", "_id"),
            hidden=is_one_of("_published", "0", "-1", "false")
            | is_one_of("_visibility", "hidden", "search"),
        )
        # A variation names its parent by SKU, or as `id:123`.
        keys = pl.concat_list("_sku", "id:" + pl.col("_id")).alias("_parent")
        parents = (
            rows.with_row_index("_parent_row")
            .select(keys, "_parent_row", "item_id", "hidden", *_INHERITED)
            .explode("_parent")
        )
        parents = parents.drop_nulls("_parent").unique("_parent", keep="last")
        rows = rows.join(parents, on="_parent", how="left", suffix="^", maintain_order="left")
        rows = rows.with_columns(pl.coalesce(name, f"{name}^") for name in _INHERITED)
        texts = pl.concat_list("_short", "_description", "_description^").list.unique(
            maintain_order=True
        )
        kind = pl.col("_type").str.to_lowercase()
        return rows.with_columns(
            title=unescaped(rows["_name"]),
            description=texts.list.join(" ").str.replace_all(r"\n", " ", literal=True),
            category=_deepest(unescaped(rows["_categories"])),
            brand=_deepest(unescaped(rows["_brands"])),
            family_id=pl.coalesce("item_id^", "_parent"),
            colour=option("colour", _ATTRIBUTES),
            size=option("size", _ATTRIBUTES),
            price=pl.coalesce("_sale", "_price"),
            available="_in_stock",
            hidden=pl.col("hidden") | pl.col("hidden^").fill_null(False),
            image_url=pl.col("_images").str.split(", ").list.first(),
            dropped=pl.when(kind.str.contains("variable"))
            .then(pl.lit("a variable product, which is its variations' family"))
            .when(kind.str.contains("grouped|external"))
            .then(pl.lit("a grouped or external product, which the shop does not sell itself")),
        )


def _deepest(lists: pl.Series) -> pl.Series:
    """Return the deepest of each cell's comma-separated paths. `\\,` is a comma in a name."""
    paths = lists.str.extract_all(r"(?:\\,|[^,])+")
    depths = paths.list.eval(pl.element().str.count_matches(">"))
    return paths.list.get(depths.list.arg_max(), null_on_oob=True).str.replace_all(r"\\,", ",")
