"""Where candidates come from. A retriever is a function that returns weighted entries, or None."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from abo_recommend.entries import Part
from abo_recommend.generation import Generation
from abo_recommend.signals import LiveSignals
from abo_recommend.table.overlay import Overlay, Viewed


class Page(NamedTuple):
    generation: Generation
    overlay: Overlay
    signals: LiveSignals | None
    viewed: Viewed
    row: bytes  # its stored candidates in the placement


class Session(NamedTuple):
    generation: Generation
    overlay: Overlay
    trail: Mapping[str, tuple[int, int]]  # see `trail_of`
    history: Sequence[Viewed]  # each id once, newest first
    lists: Sequence[bytes]  # the candidates of the newest products' pages
    excluded: Sequence[int]  # products, and the complements of families


PageRetriever = Callable[[Page], Part | None]
SessionRetriever = Callable[[Session], Part | None]
