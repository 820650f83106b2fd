"""Finding products in the live run."""

from functools import lru_cache
from pathlib import Path

import polars as pl

from abo_core.domain.schemas import folded
from abo_core.storage.run import Run

_SEARCHED = "item_id", "family_id", "title", "brand", "category", "colour"
_MOST_WORDS = 12


class ProductSearch:
    """Finds a run's products by their words, the most popular first."""

    def __init__(self, run: Run) -> None:
        rows = run.table("products", [*_SEARCHED, "popularity", "recommendable", "adult"])
        text = _plain(pl.concat_str(_SEARCHED, separator=" ", ignore_nulls=True))
        self._rows = rows.sort("popularity", "item_id", descending=[True, False]).select(
            "item_id", "title", text=text, shown=pl.col("recommendable") & ~pl.col("adult")
        )
        self.recommendable = int(rows["recommendable"].sum())

    def popular(self, count: int) -> list[str]:
        return self._rows.filter("shown")["item_id"].head(count).to_list()

    def search(self, query: str, count: int) -> tuple[list[str], int]:
        """Return the best matches, an exact id first, and the total number of matches."""
        words = pl.select(_plain(pl.lit(query[:200]))).item().split()[:_MOST_WORDS]
        holds = (pl.col("text").str.contains(word, literal=True) for word in words)
        found = self._rows.filter(pl.all_horizontal(True, *holds))["item_id"]
        exact = found.filter(found == query.strip())
        return list(dict.fromkeys([*exact, *found.head(count)]))[:count], len(found)

    def titled(self, query: str, count: int) -> list[tuple[str, str]]:
        found = self._rows.filter(pl.col("item_id").is_in(self.search(query, count)[0]))
        return found.select("item_id", pl.col("title").fill_null("")).rows()


def _plain(text: pl.Expr) -> pl.Expr:
    """Fold the text and drop its accents, which people leave out when they search."""
    return (
        folded(text)
        .str.normalize("NFD")
        .str.replace_all("[\u0300-\u036f]", "")
        .str.normalize("NFC")
    )


@lru_cache(maxsize=4)
def search_of(run: Path) -> ProductSearch:
    return ProductSearch(Run(run))
