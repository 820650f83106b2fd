"""CSV and its relatives. Arrow parses them: unlike Polars, it notices a row that is too short."""

import csv
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from typing import Any

import polars as pl

from abo_training.sources.aliases import count_known_columns
from abo_training.sources.formats.text_file import MAX_ROW_BYTES, TextFile
from abo_training.sources.piece import BATCH_ROWS
from abo_training.sources.text import null_where

_SEPARATORS = ",;\t|"
_HEADER_SEARCH_LINES = 50
_BATCH_BYTES = 128 << 20
_BLANK = " \t\r\n\xa0"


@dataclass(frozen=True)
class _Layout:
    separator: str
    names: list[str]
    lines_before_rows: int
    has_rows: bool


class DelimitedFile(TextFile):
    maybe_from_spreadsheet = True

    def column_names(self) -> list[str]:
        return self._layout.names

    def frames(self, columns: Sequence[str]) -> Iterator[pl.DataFrame]:
        if not self._layout.has_rows:
            return
        held: list[pl.DataFrame] = []
        rows = size = 0
        with self.reading():
            for block, block_bytes in self._blocks(columns):
                if held and (rows + block.height > BATCH_ROWS or size > _BATCH_BYTES):
                    yield _tidy(pl.concat(held))
                    held, rows, size = [], 0, 0
                held.append(block)
                rows, size = rows + block.height, size + block_bytes
        if held:
            yield _tidy(pl.concat(held))

    @cached_property
    def _layout(self) -> _Layout:
        """The header is the line near the top that holds the most column names we know."""
        with self.reading(), self.open() as text:
            lines = iter(lambda: text.readline(MAX_ROW_BYTES), "")
            top = list(islice(lines, _HEADER_SEARCH_LINES))
            if all(map(_is_filler, top)):
                raise self.error("is empty")
            number, separator = max(
                ((n, s) for n, line in enumerate(top) for s in _SEPARATORS if s in line + ","),
                key=lambda place: _likeness_to_header(top[place[0]], place[1]),
            )
            if number and all(line.count('"') % 2 for line in top[number - 1 : number + 1]):
                number -= 1  # a name in quotes wraps onto this line
            below = chain(top[number:], lines)
            header = csv.reader(below, delimiter=separator, skipinitialspace=True)
            try:
                names = [name.strip() for name in next(header)]
            except csv.Error:
                raise self.error("has no header, or one with a quote left open") from None
            first_row = next((line for line in below if not _is_filler(line)), None)
        cells = _split(first_row or "", separator)
        # Some exports end only the header, or only the rows, with a separator.
        if cells[len(names) :] == [""]:
            names.append("")
        elif names[len(cells) :] == [""] and (first_row or "").count('"') % 2 == 0:
            names.pop()
        return _Layout(separator, names, number + header.line_num, first_row is not None)

    def _blocks(self, columns: Sequence[str]) -> Iterator[tuple[pl.DataFrame, int]]:
        import pyarrow as pa
        from pyarrow import csv as arrow_csv

        layout, ending = self._layout, self._ending
        places = [str(place) for place in range(len(layout.names))]
        wanted = {places[layout.names.index(name)]: name for name in columns}
        ragged: list[Any] = []

        def on_ragged_row(row: Any) -> str:
            if _is_filler(row.text) or (row.actual_columns == 1 and row.text.startswith("# ")):
                return "skip"
            ragged.append(row)
            return "error"

        last_cell = None
        try:
            with pa.input_stream(self.path, "gzip" if self.is_gzip() else None) as stream:
                for block in arrow_csv.open_csv(
                    stream,
                    arrow_csv.ReadOptions(
                        use_threads=False,  # or rows have no numbers
                        block_size=MAX_ROW_BYTES,
                        skip_rows=layout.lines_before_rows,
                        column_names=places,
                    ),
                    arrow_csv.ParseOptions(
                        delimiter=layout.separator,
                        newlines_in_values=True,
                        invalid_row_handler=on_ragged_row,
                    ),
                    arrow_csv.ConvertOptions(
                        column_types=dict.fromkeys(places, pa.string()),
                        check_utf8=False,
                        include_columns=list({*wanted, places[-1]}),
                        null_values=[""],
                        strings_can_be_null=True,
                    ),
                ):
                    if block.num_rows:
                        last_cell = block[places[-1]][-1].as_py()
                        yield pl.DataFrame(block.select(list(wanted))).rename(wanted), block.nbytes
        except pa.ArrowInvalid:
            if ragged:
                raise self.error(_describe_ragged(ragged[0], layout.separator)) from None
            raise self.error(
                f"has a quote that is never closed, or a row of over {MAX_ROW_BYTES >> 20} MB"
            ) from None
        # Arrow lets an open quote in the last column swallow the rest of the file.
        if last_cell and "\n" in last_cell and not ending.endswith('"'):
            raise self.error("has a quote that is never closed; the file may be cut off")

    @cached_property
    def _ending(self) -> str:
        """The end of the last row. Reading up to it shows that the whole file is UTF-8."""
        ending = ""
        with self.open() as text:
            while block := text.read(1 << 16):
                ending = block.rstrip(_BLANK + _SEPARATORS) or ending
        return ending


def _describe_ragged(row: Any, separator: str) -> str:
    if row.actual_columns < row.expected_columns:
        cause = "the file may be cut off, or a quote left open"
    elif f'{separator} "' in row.text:
        cause = "remove the spaces before opening quotes"
    else:
        cause = f"a value that holds {separator!r} needs quotes"
    fields = f"{row.actual_columns} fields, not the header's {row.expected_columns}"
    return f"row {row.number} has {fields}; {cause}"


def _split(line: str, separator: str) -> list[str]:
    start = line[: csv.field_size_limit()]
    cells = next(csv.reader([start], delimiter=separator, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def _likeness_to_header(line: str, separator: str) -> tuple[int, int]:
    cells = _split(line, separator)
    return count_known_columns(cells), len(cells)


def _is_filler(line: str) -> bool:
    return not line.strip(_BLANK + _SEPARATORS + '"\x1a')


def _unpadded(cells: pl.Series) -> pl.Series:
    if (quoted := cells.str.starts_with(' "')).any():  # after a space, Arrow keeps the quotes
        inner = cells.str.extract(r'(?s)^ "(.*)"\s*$').str.replace_all('""', '"')
        cells = inner.zip_with(quoted & inner.is_not_null(), cells)
    cells = cells.str.strip_chars()
    return null_where(cells, cells == "")


def _tidy(frame: pl.DataFrame) -> pl.DataFrame:
    """Strips padding, then removes empty rows and the headers of files joined end to end."""
    cells = pl.DataFrame([_unpadded(column) for column in frame])
    is_empty = pl.all_horizontal(pl.all().is_null())
    is_header = pl.all_horizontal(pl.col(name).eq_missing(name) for name in frame.columns)
    return cells.filter(~is_empty & ~is_header)
