"""Sampling a period's visits, and turning them back into clicks."""

import polars as pl

from abo_training.engines.base import Dataset
from abo_training.ensemble.folds import during
from abo_training.preparation.shop import Shop
from abo_training.preparation.timeline import Window
from abo_training.preparation.visits import PURCHASE
from abo_training.sessions.replay import SHARDS

# More clicks add little, so the sample only grows with the time that a build takes anyway.
_SHARE, _ENOUGH, MOST_CLICKS = 0.3, 5000, 24_000
_MOST_PER_SESSION = 12  # clicks that are asked about, so that long sessions do not crowd out others
_LONGEST = 500  # steps of a visit that are replayed
_QUERIES = pl.Schema(
    {"shard": pl.Int32(), "lot": pl.Int64(), "clicks": pl.List(pl.Int32()), "answer": pl.Int32()}
)


def sampled_clicks(shop: Shop, period: Window) -> tuple[Dataset, int]:
    """Return a sample of the period's clicks as queries, and how many clicks it has in all.

    A query has the `clicks` so far, the `answer` that came next, and its session's `lot`.
    """
    engine, visits = shop.engine, shop.visits.by_shopper
    available = int(engine.gather(_count, visits, period=period)["clicks"].sum())
    share = min(max(_SHARE * available, _ENOUGH), MOST_CLICKS) / max(1, available)
    constants = {"period": period, "share": share, "has_clicks": shop.has_clicks}
    return engine.apply(_queries, visits, to="shard", **constants), available


def _count(visits: pl.DataFrame, period: Window) -> pl.DataFrame:
    clicks = (pl.col("products") - 1).clip(upper_bound=_MOST_PER_SESSION)
    return during(visits, period).select(clicks=clicks.cast(pl.Int64).sum())


def _queries(visits: pl.DataFrame, period: Window, share: float, has_clicks: bool) -> pl.DataFrame:
    # By content, as shoppers' hashes must not affect a result.
    content = pl.col("items").cast(pl.List(pl.Int64)).list.sum() * 86_400 + pl.col("second")
    visits = during(visits, period).with_columns(lot=(content + pl.col("day")).hash() // 2**32)
    rows = []
    for lot, items, kinds, first, last in (
        visits.filter(pl.col("lot") < share * 2**32)
        .select("lot", "items", "kinds", "first", "last")
        .iter_rows()
    ):
        clicks = clicks_of(items, kinds, first, last, has_clicks, lot)
        places = sorted(range(1, len(clicks)), key=lambda place: shuffled(place, lot))
        rows += [
            (lot % SHARDS, lot, clicks[:place], clicks[place])
            for place in places[:_MOST_PER_SESSION]
            if has_clicks or clicks[place] not in clicks[:place]
        ]
    return pl.DataFrame(rows, _QUERIES, orient="row")


def shuffled(number: int, lot: int) -> int:
    """Return a sort key that puts numbers into an arbitrary order, which differs by lot."""
    mixed = (number + lot + 1) * 0x9E3779B97F4A7C15 % 2**64
    return (mixed ^ mixed >> 32) * 0xD6E8FEB86659FD93 % 2**64


def clicks_of(
    items: list[int],
    kinds: list[int],
    first: list[int],
    last: list[int],
    has_clicks: bool,
    lot: int,
) -> list[int]:
    """Return a visit's products in order, without reloads and, if it has clicks, purchases.

    A visit keeps only each event's first and last step. Any other step was a return to a product
    that is between its two, and where several are, one is drawn.
    """
    entries = sorted(zip(items, kinds, first, last, strict=True))
    steps: dict[int, list[tuple[int, int]]] = {}
    for item, kind, *ends in entries:
        for step in set(ends):
            steps.setdefault(step, []).append((item, kind))
    clicks: list[int] = []
    for step in range(min(max(last) + 1, _LONGEST)):
        events = steps.get(step)
        if events is None:
            between = [(item, kind) for item, kind, start, end in entries if start < step < end]
            events = sorted(between, key=lambda event: shuffled(event[0], lot + step))[:1]
        # Shuffled within an instant, since the order of ids tells which products belong together.
        for item, kind in sorted(events, key=lambda event: shuffled(event[0], lot)):
            if not (has_clicks and kind == PURCHASE) and clicks[-1:] != [item]:
                clicks.append(item)
    return clicks
