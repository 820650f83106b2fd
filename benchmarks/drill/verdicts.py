"""What each lookup should have got, going by the runs' own files."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from benchmarks.drill.traffic import Lookup

VERDICTS = ("wrong", "mixed", "failed", "late", "fallback")
LATE_SECONDS = 0.15
_FOLLOWS_SECONDS = 2  # servers keep the control record for one


@dataclass(frozen=True)
class Edition:
    """One build. Its name begins every title in its catalog."""

    name: str
    products: frozenset[str]
    lists: Mapping[str, tuple[str, ...]]


@dataclass
class Reign:
    """The period during which a generation may have been live."""

    generation: str
    start: float
    end: float = float("inf")


def verdicts(lookup: Lookup, editions: Mapping[str, Edition], reigns: Sequence[Reign]) -> list[str]:
    """Return what is wrong with a lookup: nothing, if it got the product's right list in time."""
    if (answer := lookup.answer) is None:
        return ["failed"]
    if not (edition := editions.get(answer.generation)):
        return ["wrong"]
    was_live = any(
        reign.start <= lookup.answered and lookup.due <= reign.end + _FOLLOWS_SECONDS
        for reign in reigns
        if reign.generation == answer.generation
    )
    if answer.fallback:
        is_right = bool(answer.recommended) and answer.item_id not in answer.recommended
    else:
        is_right = answer.recommended == edition.lists.get(answer.item_id, ())
    found = {
        "wrong": not (was_live and is_right and edition.products.issuperset(answer.recommended)),
        "mixed": not answer.editions <= {edition.name},
        "late": lookup.answered - lookup.due > LATE_SECONDS,
        "fallback": answer.fallback and answer.item_id in edition.products,
    }
    return [name for name, holds in found.items() if holds]
