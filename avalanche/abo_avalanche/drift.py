"""Changes from one run to the next that a broken export explains better than a day of trading."""

from collections.abc import Iterator
from statistics import median

from abo_core.domain.profile import Profile

_VANISHED = 0.1  # of what there was
_TELLING_EVENTS, _TELLING_SHARE = 20, 0.01  # a rarer kind of event may just have aged out
_TELLING_FILL = 0.05  # of the products, for a field
_LEAST_COVERAGE, _TELLING_LISTS = 0.5, 30  # fewer lists may come from one basket
_PRICE_JUMP, _JUMPING_SHARE = 8, 0.02  # more than any sale gives
_PRICE_SHIFT = 2.5  # of the median, as from another currency
_FLAGS_LOST, _FLAGS_GAINED = 0.9, 0.4


def implausible_changes(old: Profile, new: Profile) -> list[str]:
    """Return a phrase that describes each implausible change between the two profiles."""
    checks = _lost_columns, _lost_events, _moved_prices, _moved_flags, _lost_lists
    return [change for check in checks for change in check(old, new)]


def _lost_columns(old: Profile, new: Profile) -> Iterator[str]:
    named = set[str]()
    for source, columns in old.columns.items():
        for name in sorted(set(columns) - set(new.columns.get(source, columns))):
            named.add(name)
            yield f"the column {name!r} is gone from the {source}"
    for name, count in old.filled.items():
        before, after = count / len(old.prices), new.filled.get(name, 0) / max(len(new.prices), 1)
        if name not in named and before >= _TELLING_FILL and after < _VANISHED * before:
            yield f"{name!r} is filled for {after:.0%} of the products, down from {before:.0%}"


def _lost_events(old: Profile, new: Profile) -> Iterator[str]:
    for kind, before in old.events.items():
        is_telling = before >= min(_TELLING_EVENTS, _TELLING_SHARE * sum(old.events.values()))
        if is_telling and (after := new.events.get(kind, 0)) < _VANISHED * before:
            yield f"there are {after:,} {kind} events, down from {before:,}"


def _moved_prices(old: Profile, new: Profile) -> Iterator[str]:
    priced = [
        (before, after)
        for item_id, before in old.prices.items()
        if before and before > 0 and (after := new.prices.get(item_id)) is not None
    ]
    ratios = [after / before for before, after in priced]
    jumps = [
        pair for pair, ratio in zip(priced, ratios, strict=True) if _is_beyond(ratio, _PRICE_JUMP)
    ]
    if jumps and len(jumps) >= max(min(3, len(priced)), _JUMPING_SHARE * len(priced)):
        yield (
            f"{len(jumps) / len(priced):.0%} of the prices changed over {_PRICE_JUMP} times, "
            f"such as from {jumps[0][0]:g} to {jumps[0][1]:g}"
        )
    elif len(ratios) >= 3 and _is_beyond(median(ratios), _PRICE_SHIFT):
        yield f"the usual price is {median(ratios):.3g} times what it was"


def _is_beyond(ratio: float, factor: float) -> bool:
    return not 1 / factor <= ratio <= factor


def _moved_flags(old: Profile, new: Profile) -> Iterator[str]:
    both = old.prices.keys() & new.prices.keys()
    telling = max(10, _TELLING_FILL * len(both))
    for state, flagged in old.flagged.items():
        before, after = both.intersection(flagged), both.intersection(new.flagged.get(state, ()))
        subject = "stock" if state == "sold out" else "the catalog"
        if len(lost := before - after) >= max(telling, _FLAGS_LOST * len(before)):
            share = len(lost) / len(before)
            yield f"{subject} changed: {share:.0%} of the {state} products no longer are"
        if len(gained := after - before) >= max(telling, _FLAGS_GAINED * len(both - before)):
            yield f"{subject} changed: {len(gained) / len(both):.0%} of the products became {state}"


def _lost_lists(old: Profile, new: Profile) -> Iterator[str]:
    if old.pairs_follow_ups and not new.pairs_follow_ups:
        return  # one more basket can end that, and with it most of a small shop's pairs
    for placement, before in old.lists.items():
        after = new.lists.get(placement, 0)
        if before >= _TELLING_LISTS and after < _LEAST_COVERAGE * before:
            yield f"{after:,} products have a {placement} list, down from {before:,}"
