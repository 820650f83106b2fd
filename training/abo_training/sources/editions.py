"""Recognising files that are exports of one table from different days, and ordering them.

Browsers and people tell such files apart by a copy number or a date: `products (1).csv`.
"""

import calendar
import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

from abo_core.files import modified_at

_MONTHS = "|".join(name for name in (*calendar.month_name, *calendar.month_abbr) if name)
_YEAR_FIRST = (
    r"(?<!\d)20\d\d[-_./ ]?(?:0[1-9]|1[0-2])(?:[-_./ ]?[0-3]\d(?:[-_T. ]?\d\d){0,3})?(?!\d)"
)
_MARKS = re.compile(
    "|".join(
        (
            r"\(\d+\)",
            r"(?<![a-z])(?:copy(?: \d+)?|old|new|latest)(?![a-z])",
            _YEAR_FIRST,
            r"(?<!\d)\d\d?[-_. ]\d\d?[-_. ](?:20)?\d\d(?!\d)",
            rf"(?:\d\d?[-_ ]?)?(?<![a-z])(?:{_MONTHS})(?![a-z])(?:[-_ ]?\d+){{0,2}}",
            r"(?<!\d)1\d{9}(?:\d{3})?(?!\d)",  # seconds or milliseconds since 1970
        )
    ),
    re.IGNORECASE,
)
_COPIED_TOGETHER_SECONDS = 60  # closer modification times say nothing about the content's age


def series_of(names: Sequence[str]) -> list[list[int]]:
    """Return groups of positions whose names differ only by a date or a copy marker."""
    stems = [_without_marks(name) for name in names]
    known, series = set(stems), defaultdict[str, list[int]](list)
    for position, stem in enumerate(stems):
        # Numbered files are parts of one export, unless the first has no number, as Safari's has.
        unnumbered = re.sub(r" \d+(?=(?: [a-z]+)+$)", "", stem)
        series[unnumbered if unnumbered in known else stem].append(position)
    return [members for members in series.values() if len({names[n] for n in members}) > 1]


def oldest_first(paths: Sequence[Path]) -> list[int]:
    """Return an order in which each series runs from old to new, and other files stay in place."""
    order = list(range(len(paths)))
    for members in series_of(list(map(str, paths))):
        keys = _age_keys([paths[position] for position in members])
        by_age = [position for _, position in sorted(zip(keys, members, strict=True))]
        for place, position in zip(members, by_age, strict=True):
            order[place] = position
    return order


def _age_keys(paths: Sequence[Path]) -> list[tuple[list[str], int, list[int]]]:
    """Return sort keys: the dates in the name, then the modification time, then copy numbers."""
    dates = [
        [re.sub(r"\D", "", date) for date in re.findall(_YEAR_FIRST, str(path))] for path in paths
    ]
    times = list(map(modified_at, paths))
    ordered = sorted(times)
    breaks = [b for a, b in pairwise(ordered) if b - a > _COPIED_TOGETHER_SECONDS]
    return [
        (
            date if len(set(map(len, dates))) == 1 else [],
            bisect_right(breaks, time),
            [int(number) for number in re.findall(r"\d+", path.name)],
        )
        for path, date, time in zip(paths, dates, times, strict=True)
    ]


def _without_marks(name: str) -> str:
    return re.sub(r"[-_. ]+", " ", _MARKS.sub(" ", name)).replace(" /", "/").lower()
