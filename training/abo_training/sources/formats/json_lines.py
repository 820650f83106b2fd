"""JSON Lines. Every value is read as text, so that long numbers keep their digits."""

import json
from collections import deque
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import polars as pl

from abo_training.sources.formats.text_file import TextFile

_BLOCK_CHARACTERS = 16 << 20
_LOOKS_NESTED = r"(?s)^[\[{].*[\]}]$"  # Polars writes lists and objects out as text


class JsonLinesFile(TextFile):
    def column_names(self) -> list[str]:
        return self._keys

    @cached_property
    def _keys(self) -> list[str]:
        """Return every key. This takes a full pass, as a key may first occur on the last line."""
        keys: dict[str, object] = {}
        for first_line, block in self._blocks():
            try:
                keys |= pl.scan_ndjson(block.encode(), infer_schema_length=None).collect_schema()
            except pl.exceptions.PolarsError:
                for row in self._objects(first_line, block):
                    keys |= row
        if not keys:
            raise self.error("is empty")
        return list(keys)

    def frames(self, columns: Sequence[str]) -> Iterator[pl.DataFrame]:
        return self.frames_with_lists(columns, None)

    def frames_with_lists(
        self, columns: Sequence[str], listed: str | None
    ) -> Iterator[pl.DataFrame]:
        schema = dict.fromkeys(columns, pl.String)
        plain = [name for name in columns if name != listed]
        for first_line, block in self._blocks():
            try:
                frame = pl.read_ndjson(block.encode(), schema=schema)
            except pl.exceptions.PolarsError:
                frame = None
            if frame is None or any(frame[n].str.contains(_LOOKS_NESTED).any() for n in plain):
                rows = self._objects(first_line, block)
                texts = [
                    [self._text(name, row.get(name), listed) for name in columns] for row in rows
                ]
                frame = pl.DataFrame(texts, schema, orient="row")
            yield frame

    def nested_frames(self, schema: pl.Schema) -> Iterator[pl.DataFrame]:
        for first_line, block in self._blocks():
            try:
                frame = pl.read_ndjson(block.encode(), schema=schema)
            except pl.exceptions.PolarsError:
                deque(self._objects(first_line, block), maxlen=0)  # raises if a line is broken
                nested = " or ".join(
                    repr(name) for name, kind in schema.items() if kind.is_nested()
                )
                raise self.error(f"column {nested} is not nested as the platform does it") from None
            yield frame

    def _blocks(self) -> Iterator[tuple[int, str]]:
        line = 1
        with self.reading(), self.open() as text:
            while block := text.read(_BLOCK_CHARACTERS):
                block += self.read_line(text)
                if not block.isspace():
                    yield line, block
                line += block.count("\n")

    def _objects(self, first_line: int, block: str) -> Iterator[dict[str, Any]]:
        """Parse line by line. This slow path accepts NaN and mixed types, and names a bad line."""
        for number, line in enumerate(block.split("\n"), first_line):
            if not line.strip():
                continue
            try:
                row = json.loads(line, parse_int=str, parse_constant=lambda _: None)
            except (ValueError, RecursionError):
                row = None
            if not isinstance(row, dict):
                problem = "a JSON array" if line.lstrip()[0] == "[" else "not one whole JSON object"
                raise self.error(f"line {number} is {problem}; expected an object on each line")
            yield row

    def _text(self, column: str, value: object, listed: str | None) -> str | None:
        if isinstance(value, list | dict) and column != listed:
            raise self.error(f"column {column!r} holds lists or objects; expected plain values")
        if isinstance(value, str):
            # Half of an escaped surrogate pair, left where text was cut short, is not valid UTF-8.
            return value.encode(errors="replace").decode()
        return None if value is None else json.dumps(value).removesuffix(".0")
