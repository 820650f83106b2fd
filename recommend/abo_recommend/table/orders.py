"""Putting each category's products in order: by popularity, by trend and by age."""

from typing import NamedTuple

import numpy as np
import polars as pl

from abo_core.compute.arrays import frozen, match, offsets_of
from abo_core.compute.jit import Array, kernel
from abo_core.compute.ordering import best_first
from abo_core.domain.eligibility import department_of
from abo_core.domain.schemas import UNSEEN_SCORE
from abo_recommend.table.layout import NO_NODE, ORDERS, UNPLACED, Orders, node_key, paths_of

TREND_SMOOTHING = 5  # events, so that a product with two views today is not the shop's hit
DEEPEST_PARENT = 8


class Tree(NamedTuple):
    keys: Array
    next_nodes: Array
    is_category: Array
    leaf_of: Array  # by product
    # For each leaf, the nodes that hold its products. The first is that of its own category.
    chain_starts: Array
    chains: Array

    @property
    def node_of(self) -> Array:
        """Return each product's own node."""
        return np.asarray(self.chains[self.chain_starts[self.leaf_of]])


def category_tree(categories: pl.Series, adult: pl.Series, root: str | None) -> Tree:
    """Make a node of each folded category. With a `root`, backfill stays in the department."""
    keys = pl.select(
        pl.format("{}{}", pl.lit(adult).cast(pl.Int8), pl.lit(categories).fill_null(""))
    ).to_series()
    leaves = pl.concat([pl.Series(["0", "1"]), keys]).unique().sort()
    paths = pl.DataFrame({"folded_category": leaves.str.slice(1).replace("", None)})
    departments = paths.select(department_of(root or "")).to_series()
    chains, following = [], {}
    for leaf, department in zip(leaves, departments, strict=True):
        path, is_adult = leaf[1:], leaf[0] == "1"
        nearest, *parents = paths_of(path) or [""]
        chain = list(dict.fromkeys([nearest, *parents[-DEEPEST_PARENT:], ""]))
        is_placed = root is not None and department is not None
        backfill = (
            [*chain[: chain.index(root if root and root in chain[1:] else "")], UNPLACED]
            if is_placed
            else chain
        )
        chain += [] if is_placed or root is None else [UNPLACED]
        chains.append([node_key(name, is_adult) for name in chain])
        for name, after in zip(backfill, [*backfill[1:], None], strict=True):
            key = None if after is None else node_key(after, is_adult)
            following[node_key(name, is_adult)] = key
    all_keys = np.array(
        sorted({*following, *(key for chain in chains for key in chain)}), np.uint64
    )
    number = {key: place for place, key in enumerate(all_keys.tolist())}
    shops = [node_key(name, is_adult) for name in ("", UNPLACED) for is_adult in (False, True)]
    return Tree(
        keys=all_keys,
        next_nodes=np.array([number.get(following.get(key), NO_NODE) for key in number], np.int32),
        is_category=~np.isin(all_keys, np.array(shops, np.uint64)),
        leaf_of=match(keys, leaves),
        chain_starts=offsets_of(np.array(list(map(len, chains)))),
        chains=frozen(np.array([number[key] for chain in chains for key in chain]), np.int32),
    )


def orders_of(products: pl.DataFrame, tree: Tree) -> Orders:
    scores = _scores(products)
    item = pl.int_range(products.height, dtype=pl.Int32, eager=True)
    by_popularity = frozen(item.gather(best_first(frozen(item), scores[0])))
    ordered = by_popularity[frozen(products["is_ordered"])[by_popularity]]

    sizes = np.zeros(len(tree.keys), np.int64)
    leaf_sizes = np.bincount(tree.leaf_of[ordered], minlength=len(tree.chain_starts) - 1)
    np.add.at(sizes, tree.chains, np.repeat(leaf_sizes, np.diff(tree.chain_starts)))
    starts = offsets_of(sizes)
    members = np.empty((len(ORDERS), starts[-1]), np.int32)
    for order in ORDERS:
        items = frozen(ordered[best_first(np.arange(len(ordered)), scores[order][ordered])])
        arguments = tree.leaf_of, tree.chain_starts, tree.chains, starts[:-1].copy(), members[order]
        _list_members(items, *arguments)

    families = frozen(products["family"])
    by_family = pl.DataFrame({"item": by_popularity, "family": families[by_popularity]})
    return Orders(
        members=members,
        node_starts=starts,
        next_nodes=tree.next_nodes,
        is_category=tree.is_category,
        scores=scores,
        family_starts=offsets_of(np.bincount(families, minlength=products.height)).astype(np.int32),
        family_members=frozen(by_family.sort("family", maintain_order=True)["item"]),
    )


def _scores(products: pl.DataFrame) -> Array:
    """Return [order, product]. A trend is recent demand over what steady demand would give."""
    popularity, recent = pl.col("popularity").cast(pl.Float64), pl.col("recent").cast(pl.Float64)
    steady = popularity * (recent.sum() / popularity.sum()).fill_nan(0)
    trend = (recent + TREND_SMOOTHING) / (steady + TREND_SMOOTHING)
    scores = products.select(
        popular=popularity + UNSEEN_SCORE,
        trending=pl.when(popularity > 0).then(trend).otherwise(0),
        new=(1 / (1 + pl.max("added_on") - pl.col("added_on"))).fill_null(0),
    )
    return np.stack([frozen(column, np.float32) for column in scores])


@kernel
def _list_members(
    items: Array, leaf_of: Array, chain_starts: Array, chains: Array, cursors: Array, members: Array
) -> None:
    for item in items:
        for node in chains[chain_starts[leaf_of[item]] : chain_starts[leaf_of[item] + 1]]:
            members[cursors[node]] = item
            cursors[node] += 1
