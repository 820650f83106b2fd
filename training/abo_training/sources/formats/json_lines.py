"""JSON Lines. Every value is read as text, so that long numbers keep their digits."""

import json
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import polars as pl

from abo_training.sources.formats.text_file import MAX_ROW_BYTES, TextFile

_BLOCK_CHARACTERS = 16 << 20


class JsonLinesFile(TextFile):
    def column_names(self) -> list[str]:
        return list(self._is_nested)

    def frames(self, columns: Sequence[str]) -> Iterator[pl.DataFrame]:
        for name in columns:
            if self._is_nested[name]:
                raise self.error(f"column {name!r} holds lists or objects; expected plain values")
        schema = dict.fromkeys(columns, pl.String)
        for first_line, block in self._blocks():
            try:
                frame = pl.read_ndjson(block.encode(), schema=schema)
            except pl.exceptions.PolarsError:
                rows = self._objects(first_line, block)
                cells = [[_text(row.get(name)) for name in columns] for row in rows]
                frame = pl.DataFrame(cells, schema, orient="row")
            yield frame

    @cached_property
    def _is_nested(self) -> dict[str, bool]:
        """By key. This takes a pass over the file: a key may first occur on the last line."""
        nested: dict[str, bool] = {}
        for first_line, block in self._blocks():
            try:
                schema = pl.scan_ndjson(block.encode(), infer_schema_length=None).collect_schema()
                keys = [(key, dtype.is_nested()) for key, dtype in schema.items()]
            except pl.exceptions.PolarsError:
                rows = self._objects(first_line, block)
                keys = [(k, isinstance(v, list | dict)) for row in rows for k, v in row.items()]
            for key, is_nested in keys:
                nested[key] = nested.get(key, False) or is_nested
        if not nested:
            raise self.error("is empty")
        return nested

    def _blocks(self) -> Iterator[tuple[int, str]]:
        line = 1
        with self.reading(), self.open() as text:
            while block := text.read(_BLOCK_CHARACTERS):
                rest_of_line = text.readline(MAX_ROW_BYTES)
                if len(rest_of_line) == MAX_ROW_BYTES:
                    raise self.error(f"has a line of over {MAX_ROW_BYTES >> 20} MB")
                block += rest_of_line
                if not block.isspace():
                    yield line, block
                line += block.count("\n")

    def _objects(self, first_line: int, block: str) -> Iterator[dict[str, Any]]:
        """The slow way, which takes NaN and mixed types, and knows which line is wrong."""
        for number, line in enumerate(block.split("\n"), first_line):
            if not line.strip():
                continue
            try:
                row = json.loads(line, parse_int=str, parse_constant=lambda _: None)
            except (ValueError, RecursionError):
                row = None
            if not isinstance(row, dict):
                found = "a JSON array" if line.lstrip()[0] == "[" else "not one whole JSON object"
                raise self.error(f"line {number} is {found}; expected an object on each line")
            yield row


def _text(value: str | float | bool | None) -> str | None:
    if value is None or isinstance(value, str):
        # Half of an escaped surrogate pair, left where text was cut short, is not valid UTF-8.
        return value and value.encode(errors="replace").decode()
    return json.dumps(value).removesuffix(".0")
