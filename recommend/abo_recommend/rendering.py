"""The kernel that writes a list as JSON, from the fragments that the product table holds."""

import json
from collections.abc import Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from abo_core.compute.arrays import frozen
from abo_core.compute.jit import Array, inlined, kernel, with_fixed_types
from abo_core.compute.prefetch import prefetch
from abo_recommend.table.layout import SEPARATOR, Catalog

_DIGITS = 7  # of a score, which is stored in 32 bits; more would be noise
_POWERS = 10.0 ** np.arange(-50, 60)
_ONE = 50  # the place of 1 among those
_ZERO, _POINT, _COMMA, _MINUS, _E, _CLOSE = b"0.,-e}"
# The template's first fragments. Those of the sources follow, then the keys of the fields.
_OPENING, _SCORE, _NULL, _FIRST_SOURCE = range(4)
_FIRST_KEY = _FIRST_SOURCE + 256
_SCORE_ROOM = 24


class Template(NamedTuple):
    offsets: Array
    text: Array
    lines: Array  # where a card holds each field

    @staticmethod
    def of(sources: Sequence[str], attributes: Sequence[str], fields: Sequence[str]) -> "Template":
        fragments = ['{"item_id":', ',"score":', "null"]
        fragments += [f',"source":{json.dumps(name)}' for name in sources]
        fragments += [f",{json.dumps(name)}:" for name in fields]
        return Template(
            frozen(np.array([0, *accumulate(map(len, fragments))]), np.int64),
            np.frombuffer("".join(fragments).encode(), np.uint8),
            frozen(np.array(list(map(attributes.index, fields))), np.int64),
        )


@inlined
def _copy(source: Array, start: Any, stop: Any, out: Array, end: Any) -> Any:
    for at in range(np.uint64(stop - start)):
        out[np.uint64(end) + at] = source[np.uint64(start) + at]
    return end + stop - start


@inlined
def _write_fragment(template: Template, number: Any, out: Array, end: Any) -> Any:
    return _copy(template.text, template.offsets[number], template.offsets[number + 1], out, end)


@kernel
def _write_score(score: float, out: Array, end: int) -> int:
    """Write seven significant digits, with an exponent only for a very large or small score."""
    exponent = digits = 0
    if 0 < score < 1e38:
        while score < _POWERS[_ONE + exponent]:
            exponent -= 1
        while score >= _POWERS[_ONE + exponent + 1]:
            exponent += 1
        digits = int(np.rint(score * _POWERS[_ONE + _DIGITS - 1 - exponent]))
        if digits == 10**_DIGITS:
            digits, exponent = digits // 10, exponent + 1
    is_plain = -5 <= exponent < _DIGITS - 1
    decimals = _DIGITS - 1 - (exponent if is_plain else 0)
    length = max(_DIGITS, decimals + 1) + 1
    for place in range(length):
        if place == decimals:
            out[end + length - 1 - place] = _POINT
        else:
            out[end + length - 1 - place], digits = _ZERO + digits % 10, digits // 10
    end += length
    while out[end - 1] == _ZERO and out[end - 2] != _POINT:
        end -= 1
    if not is_plain:
        out[end], out[end + 1] = _E, _MINUS if exponent < 0 else _ZERO
        out[end + 2], out[end + 3] = _ZERO + abs(exponent) // 10, _ZERO + abs(exponent) % 10
        end += 4
    return end


@with_fixed_types
@kernel
def render(
    catalog: Catalog, template: Template, entries: Array, cards: Array, card_ends: Array, out: Array
) -> int:
    """Write the entries with commas between them, and return the length, or -1 if `out` is short.

    `cards` hold the text of entries whose card was read from the store. Usually there are none.
    """
    base, changed, end = catalog.base, catalog.changed, 0
    for entry in entries:
        if entry.item < len(base.features):
            prefetch(base.text, base.features[entry.item].text_start)
    for place, entry in enumerate(entries):
        if catalog.slots[entry.item]:
            features, text = changed.features[catalog.slots[entry.item]], changed.text
        else:
            features, text = base.features[entry.item], base.text
        start, stop = features.text_start, features.text_start + features.text_length
        if len(card_ends) and card_ends[place] < card_ends[place + 1]:
            text, start, stop = cards, card_ends[place], card_ends[place + 1]
        if end + stop - start + len(template.text) + _SCORE_ROOM + 4 * len(template.lines) > len(
            out
        ):
            return -1
        if place:
            out[end], end = _COMMA, end + 1
        end, line, at = _write_fragment(template, _OPENING, out, end), 0, start
        for field in range(-1, len(template.lines)):  # the id comes first
            wanted = template.lines[field] if field >= 0 else 0
            if field >= 0:
                end = _write_fragment(template, _FIRST_KEY + field, out, end)
                line, at = (0, start) if wanted < line else (line, at)
            while line < wanted and at < stop:
                line, at = line + (text[at] == SEPARATOR), at + 1
            if at == stop:
                end = _write_fragment(template, _NULL, out, end)
            while at < stop and text[at] != SEPARATOR:
                out[end], end, at = text[at], end + 1, at + 1
            if field < 0:
                end = _write_fragment(template, _SCORE, out, end)
                end = _write_score(np.float64(entry.score), out, end)
                end = _write_fragment(template, _FIRST_SOURCE + entry.source, out, end)
        out[end], end = _CLOSE, end + 1
    return end
