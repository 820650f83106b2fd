"""Plain versions of what the live layer computes."""

import math
from collections import defaultdict

import polars as pl

from abo_core.storage.archive import ARCHIVE_SCHEMA, archive_files

_WEIGHTS = {"view": 1, "search": 1, "cart": 2, "purchase": 3}


def batch_cosines(events, feedback):
    vectors = defaultdict(lambda: defaultdict(int))
    for event in events:
        weight = _WEIGHTS[event.event] if feedback == "weighted" else 1
        vectors[event.item_id][event.shopper] = max(vectors[event.item_id][event.shopper], weight)
    return {
        (one, other): dot / math.hypot(*ours.values()) / math.hypot(*theirs.values())
        for one, ours in vectors.items()
        for other, theirs in vectors.items()
        if one != other and (dot := sum(ours[user] * theirs[user] for user in ours.keys() & theirs))
    }


def stored_cosines(state, ids):
    lists = zip(ids, state.neighbours(ids, 1000, 1000), strict=True)
    return {(one, other.item_id): other.cosine for one, others in lists for other in others}


def archived(home):
    return pl.concat(
        [ARCHIVE_SCHEMA.to_frame(), *map(pl.read_parquet, archive_files(home))], how="diagonal"
    )


def views(*baskets, name="s"):
    return [
        {"session_id": f"{name}{number}", "item_id": item}
        for number, basket in enumerate(baskets)
        for item in basket.split()
    ]


def listed(client, item_id, **options):
    answer = client.get("/v1/recommendations", query_string={"item_id": item_id} | options).json
    return {item["item_id"]: item.get("title") or item["source"] for item in answer["items"]}
