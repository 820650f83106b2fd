"""One list from a session's own products, their lists, and what similar sessions hold."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from operator import itemgetter

from abo_core.settings import SessionSettings
from abo_core.snapshot import Entry

LISTS_USED = 5
NEIGHBOURS_USED = 40
_LIST_DECAY, _REPEAT_DECAY = 0.5, 0.6  # for each product further back
_DOUBT = 0.5  # so that one similar session does not speak like many


def blend_session(
    clicks: Sequence[str],
    repeats: Sequence[str],
    lists: Sequence[Sequence[Entry]],
    neighbours: Mapping[str, float],
    settings: SessionSettings,
    matches: Sequence[Entry] = (),
) -> list[Entry]:
    """`repeats` are the earlier products that may return. They and `lists` are newest first.

    `matches` are the factor model's.
    """
    decays = [_LIST_DECAY**age for age in range(len(lists))]
    weighted: list[tuple[float, Iterable[Entry]]] = [
        (settings.list_weight * decay / sum(decays) / (sum(map(itemgetter(1), own)) or 1), own)
        for decay, own in zip(decays, lists, strict=True)
    ]
    similar = ((item_id, score, "similar_sessions") for item_id, score in neighbours.items())
    weighted.append((settings.neighbour_weight / (sum(neighbours.values()) + _DOUBT), similar))
    weighted.append((settings.factor_weight / (sum(map(itemgetter(1), matches)) or 1), matches))
    times = Counter(clicks)
    earlier = (
        (item_id, _REPEAT_DECAY**age * times[item_id] ** 0.5, "seen_in_session")
        for age, item_id in enumerate(repeats)
    )
    return weighted_sum([*weighted, (settings.repeat_weight, earlier)])


def weighted_sum(weighted: Iterable[tuple[float, Iterable[Entry]]]) -> list[Entry]:
    """Best first, each with the source of its largest part. Of equals, the first met leads."""
    totals: dict[str, float] = {}
    largest: dict[str, tuple[float, str]] = {}
    for weight, entries in weighted:
        for item_id, score, source in entries if weight else ():
            part = weight * score
            if item_id not in totals:
                totals[item_id], largest[item_id] = part, (part, source)
                continue
            totals[item_id] += part
            if part > largest[item_id][0]:
                largest[item_id] = part, source
    ranked = sorted(totals.items(), key=itemgetter(1), reverse=True)
    return [(item_id, total, largest[item_id][1]) for item_id, total in ranked]
