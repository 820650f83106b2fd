"""Checking a stored product table before a kernel, which checks no bounds, may read it."""

from collections.abc import Mapping

import numpy as np

from abo_core.compute.jit import Array
from abo_recommend.bundles import are_offsets, are_within, require, stretches
from abo_recommend.table.layout import (
    NO_NODE,
    ORDERS,
    Block,
    Orders,
    ProductTable,
    SortedIds,
    TableInfo,
)


def checked_table(info: TableInfo, arrays: Mapping[str, Array]) -> ProductTable:
    size, nodes = info.products, len(arrays["node_keys"])
    lengths = dict.fromkeys(("features", "listed_at", "family_members"), size) | {
        "cells": size * len(info.attributes),
        "scores": size * len(ORDERS),
        "item_id_offsets": size + 1,
        "family_starts": size + 1,
        "family_id_offsets": len(arrays["representatives"]) + 1,
        "node_starts": nodes + 1,
        "next_nodes": nodes,
        "is_category": nodes,
    }
    require(all(len(arrays[name]) == length for name, length in lengths.items()), "lengths")
    require(next(iter(info.attributes), None) == "item_id" and nodes > 0, "attributes or nodes")
    places = len(arrays["members"]) // len(ORDERS)
    shaped = {
        **arrays,
        "cells": arrays["cells"].reshape(size, len(info.attributes)),
        "scores": arrays["scores"].reshape(len(ORDERS), size),
        "members": arrays["members"][: len(ORDERS) * places].reshape(len(ORDERS), places),
    }
    for name, end in (
        ("item_id_offsets", len(arrays["item_ids"])),
        ("family_id_offsets", len(arrays["family_ids"])),
        ("family_starts", size),
        ("node_starts", places),
    ):
        require(are_offsets(arrays[name], end), name)
    for name in ("members", "family_members", "representatives"):
        require(are_within(arrays[name], 0, size), name)
    require(are_within(arrays["next_nodes"], NO_NODE, nodes), "next_nodes")
    block = Block(*(shaped[name] for name in Block._fields))
    _check_block(block, info, nodes)
    return ProductTable(
        info=info,
        block=block,
        orders=Orders(*(shaped[name] for name in Orders._fields)),
        item_ids=SortedIds(arrays["item_id_offsets"], arrays["item_ids"]),
        family_ids=SortedIds(arrays["family_id_offsets"], arrays["family_ids"]),
        representatives=arrays["representatives"],
        node_keys=arrays["node_keys"],
        listed_at=arrays["listed_at"],
    )


def _check_block(block: Block, info: TableInfo, nodes: int) -> None:
    text_end, terms_end = len(block.text) + 1, len(block.terms)
    for features in stretches(block.features):
        starts, lengths = features["text_start"], features["text_length"]
        places = starts, lengths, starts + lengths
        require(all(are_within(values, 0, text_end) for values in places), "text")
        require(are_within(features["family"], 0, info.products), "families")
        require(are_within(features["node"], 0, nodes), "nodes")
    lists = [
        place for place, kind in enumerate(info.attributes.values()) if kind in ("category", "list")
    ]
    for cells in stretches(block.cells):
        starts = cells[:, lists][~np.isnan(cells[:, lists])]
        require(are_within(starts, 0, terms_end), "terms")
        counts = block.terms[starts.astype(np.int64)]
        require(
            are_within(counts, 1, terms_end) and are_within(starts + counts, 0, terms_end), "terms"
        )
