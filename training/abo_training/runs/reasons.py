"""Why a product is in another's list, in a shop owner's words."""

from collections import Counter
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import polars as pl

from abo_core.compute.arrays import flat, offsets_of
from abo_core.storage.run import HISTORIES, SESSION_VISITS, Run
from abo_recommend.shoppers.history import PURCHASE
from abo_training.preparation.visits import BROWSING
from abo_training.runs.files import read_ranking_spec

_BOUGHT, _CHOSEN = "Bought by the same shoppers", "Chosen by the same shoppers"
_MODELS_BY_REASON = {
    _BOUGHT: ("purchased_together",),
    _CHOSEN: ("related", "order_after_click", "together", "lately_together", "same_shopper"),
    "Liked by shoppers with a similar taste": ("two_steps", "three_steps", "factors"),
    "Fits the same kind of basket": ("basket_steps", "basket_factors"),
    "Another variant of this product": ("family",),
    "Goes with this product's other variants": ("family_leads", "family_baskets"),
    "Goes with similar products": ("similar_leads", "similar_baskets"),
    "Goes with this category": ("category_leads",),
    "A similar product": ("similar", "similar_title", "same_kind", "embedding"),
    "Popular in this category": ("trending", "category_fill"),
    "Popular in the shop": ("popular", "shop_fill"),
    "By the same brand": ("brand",),
    "By the same creator": ("creator",),
    "From the same publisher": ("publisher",),
    "Viewed together today": ("live_together",),
    "Popular right now": ("live_trending",),
    "Little known, and given a chance": ("explore",),
    "New in the shop": ("new",),
    "Chosen in visits like this one": ("similar_sessions", "session_factors"),
    "Seen earlier in this visit": ("recently_viewed", "seen_in_session"),
}
_REASONS = {model: reason for reason, models in _MODELS_BY_REASON.items() for model in models}
_LEAST_SHARE = 0.2  # of a score, for a second reason


def reason_of(source: str) -> str:
    """Return what a model or another source of candidates goes by."""
    return _REASONS.get(source, f"Found by “{source.replace('_', ' ')}”")


def shares_by_reason(shares: Mapping[str, float]) -> list[tuple[str, float]]:
    """Add up the models' shares of a score by what they go by, largest first."""
    totals: dict[str, float] = {}
    for model, share in shares.items():
        totals[reason_of(model)] = totals.get(reason_of(model), 0) + share
    return sorted(totals.items(), key=lambda pair: -pair[1])


class Together(NamedTuple):
    """How often each other product was met with one."""

    buyers: Counter[int]
    visits: Counter[int]
    has_guests: bool  # who bought the one product, and are in no history


class Evidence:
    """Counts, in a run's histories and visits, who met two products.

    Where variants share a page, a product stands for its whole family.
    """

    def __init__(self, run: Run) -> None:
        products = run.table("products", ["item", "family", "sales"]).sort("item")
        self._run, self._sales = run, products["sales"]
        self._families = products["family"]
        self._groups = products["family" if run.manifest.families_share_pages else "item"]
        self._has_clicks = not read_ranking_spec(run).inputs.isdisjoint(BROWSING)
        self._together = lru_cache(64)(self._count)

    def reasons(self, page: int, item: int, shares: Mapping[str, float]) -> list[str]:
        """Return the one or two main reasons, given the models' shares of the product's score."""
        ranked = shares_by_reason(shares)
        main = [
            reason for n, (reason, share) in enumerate(ranked) if not n or share >= _LEAST_SHARE
        ]
        if max(page, item) >= len(self._groups):  # posted since the build
            return main[:2]
        if self._families[page] == self._families[item]:
            main = [reason_of("family")]
        direct = next((reason for reason, _ in ranked if reason in (_BOUGHT, _CHOSEN)), None)
        if direct and (counted := self._counted(page, item, direct == _BOUGHT)):
            main = [counted, *(reason for reason in main if reason not in (_BOUGHT, _CHOSEN))]
        return main[:2]

    def _counted(self, page: int, item: int, is_about_purchases: bool) -> str | None:
        if self._groups[page] == self._groups[item]:
            return None
        together, other = self._together(self._groups[page]), self._groups[item]
        buyers, visits = together.buyers[other], together.visits[other]
        if self._has_clicks and visits and not is_about_purchases:
            return f"Seen together in {visits:,} visit{'s' * (visits > 1)}"
        if visits and not self._has_clicks and (together.has_guests or not buyers):
            return f"Bought together {'once' if visits == 1 else f'{visits:,} times'}"
        if buyers:
            at_least = "At least " * together.has_guests
            return f"{at_least}{buyers:,} shopper{'s' * (buyers > 1)} bought both"
        return None

    def _count(self, group: int) -> Together:
        members, manifest = (self._groups == group).arg_true().cast(pl.Int32), self._run.manifest
        buyers, visits, known_sales = Counter[int](), Counter[int](), 0
        for rows in self._holding(members, HISTORIES, "kinds") if manifest.shoppers else ():
            bought = rows.filter(kinds=PURCHASE)
            known_sales += bought.filter(group=group).height
            buyers.update(_met_with(bought, group))
        for rows in self._holding(members, SESSION_VISITS) if manifest.sessions else ():
            visits.update(_met_with(rows, group))
        return Together(buyers, visits, known_sales < self._sales.gather(members).sum())

    def _holding(self, items: pl.Series, table: str, *more: str) -> Iterator[pl.DataFrame]:
        """Yield the entries of the table's lists that hold one of the products."""
        for lists in self._run.batches(table, ["items", *more]):
            is_wanted = flat(lists["items"]).is_in(items.implode())
            holds_one = np.diff(offsets_of(is_wanted)[offsets_of(lists["items"].list.len())]) > 0
            rows = lists.filter(holds_one).with_row_index("list").explode("items", *more)
            yield rows.with_columns(group=self._groups.gather(rows["items"]))


def _met_with(rows: pl.DataFrame, group: int) -> dict[int, int]:
    """Return in how many lists each group stands together with this one."""
    met = (
        rows.select("list", "group").unique().filter((pl.col("group") == group).any().over("list"))
    )
    return dict(met["group"].value_counts().iter_rows())
