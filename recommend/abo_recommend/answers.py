"""The lists that a query gets, and their JSON."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from pydantic_core import from_json, to_json

from abo_core.compute.jit import Array
from abo_core.compute.threads import per_thread
from abo_recommend.plans import Context, Plan
from abo_recommend.query import Query
from abo_recommend.rendering import render

_NO_CARDS = np.frombuffer(b"", np.uint8), np.empty(0, np.int64)
_FLAGS = b"false", b"true"
_BUFFER_BYTES = 1 << 18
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

    def as_json(self) -> bytes:
        """Return the one list, as `GET /v1/recommendations` gives it."""
        return self.each_as_json([self.attribution_token])[0]

    def each_as_json(self, attribution_tokens: Sequence[str]) -> list[bytes]:
        """Return each list as the answer to a lookup of its own."""
        head = self._head()
        return [
            b'{%b%b,"fallback":%b,"items":[%b]}'
            % (head, _token_field(token), _FLAGS[is_fallback], items)
            for token, is_fallback, items in zip(
                attribution_tokens, self.fallbacks, self._items(), strict=True
            )
        ]

    def as_batch_json(self) -> bytes:
        results = (
            b'{"item_id":%b,"fallback":%b,"items":[%b]}'
            % (to_json(asked), _FLAGS[is_fallback], items)
            for asked, is_fallback, items in zip(
                self.query.ids, self.fallbacks, self._items(), strict=True
            )
        )
        return b'{%b%b,"results":[%b]}' % (
            self._head(),
            _token_field(self.attribution_token),
            b",".join(results),
        )

    def as_dict(self) -> dict[str, Any]:
        return from_json(self.as_json())  # type: ignore[no-any-return]

    def _head(self) -> bytes:
        variant = f',"variant":"{self.variant}"' * bool(self.variant)  # a name needs no escaping
        return f'"generation":"{self.context.generation.id}"{variant}'.encode()

    def _items(self) -> list[bytes]:
        lengths, out, cards = np.array(self.lengths, np.int64), _buffer(), _NO_CARDS
        if self.cards is not None:
            lists = (self.entries(number)["item"].tolist() for number in range(len(lengths)))
            texts = [self.cards.get(item, b"") for items in lists for item in items]
            cards = (
                np.frombuffer(b"".join(texts), np.uint8),
                np.array([0, *accumulate(map(len, texts))]),
            )
        catalog, ends = self.context.overlay.catalog, np.empty_like(lengths)
        while not render(catalog, self.plan.template, self.results, lengths, *cards, out, ends):
            out = np.empty(4 * len(out), np.uint8)
        text, bounds = out.data, [0, *ends.tolist()]
        return [bytes(text[start:stop]) for start, stop in pairwise(bounds)]


def _token_field(token: str) -> bytes:
    return f',"attribution_token":"{token}"'.encode() if token else b""
