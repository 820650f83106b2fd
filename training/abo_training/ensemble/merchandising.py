"""Boosts and caps, for all products' lists."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from abo_core.compute.arrays import frozen, offsets_of
from abo_core.compute.jit import Array
from abo_core.domain.names import Placement
from abo_core.domain.rules import Rule
from abo_core.merchandising.matching import Matcher, apply_caps
from abo_training.engines.base import Shared
from abo_training.ensemble.cut import Cut
from abo_training.preparation.shop import Shop

_WORD = 64


@dataclass(frozen=True)
class Reordering:
    rules: Sequence[Rule]
    bits: Shared  # see `rule_bits`

    @staticmethod
    def of(shop: Shop, rules: Sequence[Rule]) -> "Reordering | None":
        if not rules:
            return None
        bits = shop.engine.apply(rule_bits, shop.products, rules=list(rules))
        return Reordering(list(rules), shop.engine.share(bits, shop.size))

    def depth(self, length: int) -> int:
        """Of lists before they are capped."""
        return 5 * length + 20 if any(own.action == "cap" for own in self.rules) else length

    def boost(
        self,
        scores: Array,
        items: Array,
        offsets: Array,
        others: Array,
        item_features: Array,
        placement: Placement,
    ) -> None:
        for rule, places in self._matches(False, items, offsets, others, item_features, placement):
            scores[places] = (scores[places] * rule.multiplier).clip(0, 1e30)

    def cap(
        self, lists: Cut, items: Array, item_features: Array, placement: Placement, length: int
    ) -> Cut:
        offsets, groups, most = offsets_of(lists.lengths), [], []
        for rule, places in self._matches(
            True, items, offsets, lists.others, item_features, placement
        ):
            groups.append(own := np.zeros(len(lists.others), np.int64))
            own[places] = item_features[rule.per][lists.others[places]].astype(np.int64) + (
                rule.per == "family"
            )
            most.append(rule.most)
        kept = np.empty(len(lists.others), bool)
        table = np.array(groups, np.int64).reshape(len(groups), len(kept))
        apply_caps(offsets.copy(), table, np.array(most, np.int64), length, kept)
        lengths = np.diff(offsets_of(kept)[offsets]).astype(np.int32)
        return Cut(lengths, *(values[kept] for values in lists[1:]))

    def _matches(
        self,
        caps: bool,
        items: Array,
        offsets: Array,
        others: Array,
        item_features: Array,
        placement: Placement,
    ) -> list[tuple[Rule, Array]]:
        """Each rule, with the places in `others` that it holds for."""
        bits, viewed, found = self.bits.records, np.repeat(items, np.diff(offsets)), []
        for start in range(0, len(self.rules), _WORD):
            some = self.rules[start : start + _WORD]
            wanted = [
                n
                for n, own in enumerate(some)
                if (own.action == "cap") == caps and own.covers(placement)
            ]
            both = bits[f"pages{start}"][viewed] & bits[f"products{start}"][others]
            matching = np.flatnonzero(both & np.uint64(sum(1 << n for n in wanted)))
            both = both[matching]
            for number in wanted:
                rule, places = some[number], matching[both & np.uint64(1 << number) > 0]
                if len(places) and rule.products.is_relative:
                    pair = (
                        item_features[own[places]].view(np.recarray) for own in (viewed, others)
                    )
                    places = places[rule.products.relates(*pair)]
                if len(places):
                    found.append((rule, places))
        return found


def rule_bits(products: pl.DataFrame, rules: Sequence[Rule]) -> pl.DataFrame:
    """For each 64 rules: those that hold on the product's page, and those that hold for it."""

    def judged(
        column: str, bits_of: Callable[[Any], int], telling: pl.Series | None = None
    ) -> Array:
        """A value that is not `telling` counts as none."""
        values = (products[column] if telling is None else telling).unique()
        bits = pl.Series([bits_of(own) for own in values], dtype=pl.UInt64)
        other = pl.lit(bits_of(None), pl.UInt64)
        return frozen(products[column].replace_strict(values, bits, default=other).cast(pl.UInt64))

    columns = {"item": frozen(products["item"])}
    for start in range(0, len(rules), _WORD):
        for side in ("pages", "products"):
            own = Matcher(matches := [getattr(rule, side) for rule in rules[start : start + _WORD]])
            ids = pl.Series([name for match in matches for name in match.item_ids], dtype=pl.String)
            named = judged("item_id", own.by_id, ids) | judged("family_id", own.by_id, ids)
            described = judged("folded_category", own.by_category) & judged(
                "folded_brand", own.by_brand
            )
            columns[f"{side}{start}"] = named & described & judged("price", own.by_price)
    return pl.DataFrame(columns)
