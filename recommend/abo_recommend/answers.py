"""The lists that a query gets, and their JSON."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np
from pydantic_core import from_json, to_json

from abo_core.compute.jit import Array
from abo_core.compute.threads import per_thread
from abo_recommend.plans import Context, Plan
from abo_recommend.query import Query
from abo_recommend.rendering import render

_NO_CARDS = np.frombuffer(b"", np.uint8), np.empty(0, np.int64)
_BUFFER_BYTES = 1 << 16
_buffer = per_thread(lambda: np.empty(_BUFFER_BYTES, np.uint8))


@dataclass(slots=True)
class Answer:
    context: Context
    plan: Plan
    query: Query
    variant: str
    fallbacks: list[bool]
    lengths: list[int]
    results: Array  # [list, place]
    attribution_token: str = ""
    cards: Mapping[int, bytes] | None = None  # where the product table lacks them

    def entries(self, number: int = 0) -> Array:
        return self.results[number, : self.lengths[number]]

    def read_cards(self) -> None:
        overlay = self.context.overlay
        items = {
            item
            for number in range(len(self.lengths))
            for item in self.entries(number)["item"].tolist()
        }
        self.cards = overlay.stored_cards(
            [item for item in items if not overlay.catalog.slots[item]]
        )

    def as_json(self, number: int = 0) -> bytes:
        """Return one list, as `GET /v1/recommendations` gives it."""
        return b"{%b,%b}" % (self._head(), self._list(number))

    def as_batch_json(self) -> bytes:
        results = (
            b'{"item_id":%b,%b}' % (to_json(asked), self._list(number))
            for number, asked in enumerate(self.query.ids)
        )
        return b'{%b,"results":[%b]}' % (self._head(), b",".join(results))

    def as_dict(self) -> dict[str, Any]:
        return from_json(self.as_json())  # type: ignore[no-any-return]

    def _head(self) -> bytes:
        head = f'"generation":"{self.context.generation.id}"'
        if self.variant:  # neither a variant's name nor a token holds anything to escape
            head += f',"variant":"{self.variant}"'
        if self.attribution_token:
            head += f',"attribution_token":"{self.attribution_token}"'
        return head.encode()

    def _list(self, number: int) -> bytes:
        entries, out, cards = self.entries(number), _buffer(), _NO_CARDS
        if self.cards is not None:
            texts = [self.cards.get(item, b"") for item in entries["item"].tolist()]
            cards = (
                np.frombuffer(b"".join(texts), np.uint8),
                np.array([0, *accumulate(map(len, texts))]),
            )
        while (
            length := render(self.context.overlay.catalog, self.plan.template, entries, *cards, out)
        ) < 0:
            out = np.empty(4 * len(out), np.uint8)
        fallback = b"true" if self.fallbacks[number] else b"false"
        return b'"fallback":%b,"items":[%b]' % (fallback, out[:length].tobytes())
