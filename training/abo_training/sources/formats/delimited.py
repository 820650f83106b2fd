"""CSV and its relatives.

Arrow parses them: unlike Polars, it notices a row that is too short. From the first irregular row
on, the slower `csv` module takes over. Arrow's own hook for such rows is no alternative, as its
threads can abort the interpreter at exit.
"""

import csv
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from typing import Any, TextIO

import numpy as np
import polars as pl

from abo_core.compute.arrays import frozen
from abo_core.compute.jit import Array, kernel
from abo_core.compute.threads import reading_ahead
from abo_core.files import is_remote
from abo_training.sources.aliases import count_known_columns
from abo_training.sources.formats.batching import in_batches
from abo_training.sources.formats.stray_quotes import swallows_rows
from abo_training.sources.formats.text_file import MAX_ROW_BYTES, TextFile
from abo_training.sources.text import null_where

_SEPARATORS = ",;\t|"
HEADER_SEARCH_LINES = 50
_SLOW_BLOCK_ROWS = 10_000
_BLOCKS_AHEAD = 8  # about a batch
_BLANK = " \t\r\n\xa0"


@dataclass(frozen=True)
class _Layout:
    separator: str
    names: list[str]
    lines_before_rows: int


@dataclass(frozen=True)
class _Survey:
    lines: int  # up to the last line that is not blank
    has_quotes: bool
    ending: str  # the text up to the end of that line


class DelimitedFile(TextFile):
    maybe_from_spreadsheet = True
    _has_sound_quotes = False

    def column_names(self) -> list[str]:
        return self._layout.names

    def frames(self, columns: Sequence[str]) -> Iterator[pl.DataFrame]:
        places = [self._layout.names.index(name) for name in columns]
        last_place = len(self._layout.names) - 1
        selection = [pl.col(str(place)).alias(self._layout.names[place]) for place in places]
        last_cell, rows_parsed = None, 0

        def blocks() -> Iterator[pl.DataFrame]:
            nonlocal last_cell, rows_parsed
            for block, may_be_padded in self._blocks(sorted({*places, last_place})):
                last_cell = block[-1, -1] if block.height else last_cell
                rows_parsed += block.height
                yield tidy(block.select(selection), may_be_padded)

        with self.reading():
            survey = self._survey
            yield from in_batches(blocks())
            if survey.has_quotes and self._layout.lines_before_rows + rows_parsed < survey.lines:
                self._require_no_stray_quote()
        # An open quote in the last column swallows the rest of the file, and no parser minds.
        if last_cell and "\n" in last_cell and not survey.ending.endswith('"'):
            raise self.error("has a quote that is never closed; the file may be cut off")

    @cached_property
    def _layout(self) -> _Layout:
        """Find the separator and the header: the line near the top with most known column names."""
        with self.reading(), self.open() as text:
            lines = self._lines(text)
            top = list(islice(lines, HEADER_SEARCH_LINES))
            if all(map(_is_filler, top)):
                raise self.error("is empty")
            number, separator = max(
                ((n, s) for n, line in enumerate(top) for s in _SEPARATORS if s in line + ","),
                key=lambda place: self._likeness_to_header(top[place[0]], place[1]),
            )
            if number and all(line.count('"') % 2 for line in top[number - 1 : number + 1]):
                number -= 1  # a name in quotes wraps onto this line
            rows = self._split(chain(top[number:], lines), separator)
            header_lines, header = next(rows)
            first_row = next((row for _, row in rows if not _is_filler("".join(row))), header)
        names = [name.strip() for name in header]
        # Some exports end only the header, or only the rows, with a separator.
        if first_row[len(names) :] == [""]:
            names.append("")
        elif names[len(first_row) :] == [""]:
            names.pop()
        return _Layout(separator, names, number + header_lines)

    def _likeness_to_header(self, line: str, separator: str) -> tuple[int, int]:
        _, cells = next(self._split([line], separator))
        return count_known_columns(cells), len(cells)

    @cached_property
    def _survey(self) -> _Survey:
        """Count lines and look for quotes in one pass, which also checks that the text is UTF-8."""
        breaks = lines = 0
        has_quotes, ending = False, ""
        with self.open() as text:
            while block := text.read(1 << 16):
                breaks, has_quotes = breaks + block.count("\n"), has_quotes or '"' in block
                if filled := block.rstrip(_BLANK + _SEPARATORS):
                    ending, lines = filled, breaks + 1 - block.count("\n", len(filled))
        return _Survey(lines, has_quotes, ending)

    def _require_no_stray_quote(self) -> None:
        if not self._has_sound_quotes:
            deque(self._checked_rows(), 0)
            self._has_sound_quotes = True

    def _checked_rows(self) -> Iterator[tuple[int, list[str]]]:
        """Yield each row's first line number and its cells. Raise an error on a stray quote."""
        layout, row_lines = self._layout, list[str]()

        def remembered(lines: Iterable[str]) -> Iterator[str]:
            for line in lines:
                row_lines.append(line)
                yield line

        with self.open() as text:
            lines = islice(self._lines(text), layout.lines_before_rows, None)
            for end, row in self._split(remembered(lines), layout.separator):
                start = layout.lines_before_rows + end + 1 - len(row_lines)
                if row_lines[1:] and swallows_rows(row_lines, layout.separator, len(layout.names)):
                    raise self.error(
                        f"line {start} has a quote that is never closed on it, which would swallow "
                        f"the next {len(row_lines) - 1:,} lines; remove it, or write it as in "
                        '"12"" screen"'
                    )
                row_lines.clear()
                if row:
                    yield start, row

    def _blocks(self, places: list[int]) -> Iterator[tuple[pl.DataFrame, bool]]:
        """Yield blocks of rows, each with whether its cells may be padded with whitespace.

        Columns are named by position, because header names may repeat.
        """
        import pyarrow as pa
        from pyarrow import csv as arrow_csv

        layout = self._layout
        schema = {str(place): pl.String for place in places}
        read = arrow_csv.ReadOptions(
            block_size=MAX_ROW_BYTES,
            skip_rows=layout.lines_before_rows,
            column_names=[str(place) for place in range(len(layout.names))],
            use_threads=False,
        )
        parse = arrow_csv.ParseOptions(delimiter=layout.separator, newlines_in_values=True)
        convert = arrow_csv.ConvertOptions(
            column_types=dict.fromkeys(schema, pa.string()),
            include_columns=list(schema),
            null_values=[""],
            strings_can_be_null=True,
            check_utf8=False,  # `_survey` has checked it
        )
        done = 0
        with suppress(pa.ArrowInvalid), ExitStack() as stack:
            source = self.path.open("rb") if is_remote(self.path) else self.path
            stream = pa.input_stream(source, "gzip" if self.is_gzip() else None)
            reader = arrow_csv.open_csv(stream, read, parse, convert)
            checked = ((batch, any(map(_may_be_padded, batch.columns))) for batch in reader)
            for parsed, padded in stack.enter_context(reading_ahead(checked, _BLOCKS_AHEAD)):
                block = pl.DataFrame(parsed)
                if padded and any(cells.str.starts_with(' "').any() for cells in block):
                    break  # after a space, Arrow takes a quote for text
                done += block.height
                yield block, padded
            else:
                return
        rows = ([row[place] for place in places] for row in self._rows_after(done))
        while chunk := list(islice(rows, _SLOW_BLOCK_ROWS)):
            yield pl.DataFrame(chunk, schema, orient="row"), True

    def _rows_after(self, done: int) -> Iterator[list[str]]:
        layout, width = self._layout, len(self._layout.names)
        for line, row in islice(self._checked_rows(), done, None):
            if len(row) == width:
                yield row
            elif not _is_filler("".join(row)) and not _is_comment(row):
                cause = (
                    "the file may be cut off, or a quote left open"
                    if len(row) < width
                    else f"a value that holds {layout.separator!r} needs quotes"
                )
                raise self.error(
                    f"line {line} should have {width} fields but has {len(row)}; {cause}"
                )
        self._has_sound_quotes = True

    def _lines(self, text: TextIO) -> Iterator[str]:
        return iter(lambda: self.read_line(text), "")

    def _split(self, lines: Iterable[str], separator: str) -> Iterator[tuple[int, list[str]]]:
        """Yield each row's last line number and its cells."""
        csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_BYTES))
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        try:
            for row in reader:
                yield reader.line_num, row
        except csv.Error:
            raise self.error(f"has a quote still open after {MAX_ROW_BYTES >> 20} MB") from None


def _is_filler(line: str) -> bool:
    return not line.strip(_BLANK + _SEPARATORS + '"\x1a')


def _is_comment(row: list[str]) -> bool:
    return len(row) == 1 and row[0].startswith("# ")


def _may_be_padded(cells: Any) -> bool:
    _, bounds, data = cells.buffers()
    offsets = np.frombuffer(bounds, np.int32)[cells.offset : cells.offset + len(cells) + 1]
    return _has_odd_end(frozen(offsets), frozen(np.frombuffer(data or b"", np.uint8)))


@kernel
def _has_odd_end(bounds: Array, data: Array) -> bool:
    """Return whether any cell begins or ends with something other than visible ASCII."""
    is_odd = False
    for cell in range(len(bounds) - 1):
        if bounds[cell] < bounds[cell + 1]:
            first, last = data[np.uint32(bounds[cell])], data[np.uint32(bounds[cell + 1] - 1)]
            is_odd |= (min(first, last) <= 32) | (max(first, last) > 126)
    return is_odd


def tidy(frame: pl.DataFrame, may_be_padded: bool = True) -> pl.DataFrame:
    """Strip padding, then remove empty rows and the repeated headers of concatenated files."""
    if may_be_padded:
        stripped = frame.select(pl.all().str.strip_chars())
        frame = pl.DataFrame([null_where(column, column == "") for column in stripped])
    unwanted = pl.all_horizontal(pl.all().is_null())
    if (frame.to_series() == frame.columns[0]).any():
        unwanted |= pl.all_horizontal(pl.col(name).eq_missing(name) for name in frame.columns)
    return frame.filter(~unwanted)
