"""Telling a quote that swallowed rows from a quoted cell that really holds several lines.

Both are valid CSV. What gives a stray quote away is that the lines after it look like rows.
"""

import re
from collections.abc import Sequence

_WIDE = 6  # prose does not have exactly this many fields by chance
_WRAPPED_VECTOR = re.compile(r'"(?:array\(|tensor\()?\[[-+\d\s.,e\[]+\][^"\n]*"')


def swallows_rows(lines: Sequence[str], separator: str, width: int) -> bool:
    """Return whether the lines that were parsed as one row are each a row of their own."""
    lines = _WRAPPED_VECTOR.sub('""', "".join(lines)).split("\n")
    first, *others = (_cells(line, separator) for line in lines if line.strip())
    if len(first) < width or not others:
        return False
    numbered = [place for place in range(width) if re.search(r"\d", first[place])]

    def is_row(cells: list[str]) -> bool:
        return len(cells) == width and (
            width >= _WIDE or any(_shape(cells[n]) == _shape(first[n]) for n in numbered)
        )

    return 2 * sum(map(is_row, others)) > len(others)


def _cells(line: str, separator: str) -> list[str]:
    """Split a line, honouring only the quotes that enclose a whole cell within it."""
    mark = re.escape(separator)
    quoted_cell = rf'(?:^|(?<={mark})) *"(?:[^"]|"")*" *(?={mark}|$)'
    plain = re.sub(quoted_cell, lambda cell: cell[0].replace(separator, " "), line.rstrip("\r\n"))
    return plain.split(separator)


def _shape(cell: str) -> str:
    """Return a cell's pattern, in which 2026-11-02 is 9-9-9 and any mixed id is a9."""
    return re.sub(r"[^\W_]+", lambda word: _word_shape(word[0]), cell.strip(' "'))


def _word_shape(word: str) -> str:
    return "9" if word.isdigit() else "a" if word.isalpha() else "a9"
