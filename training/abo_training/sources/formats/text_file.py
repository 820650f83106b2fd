"""What the text formats share: gzip, UTF-8 and a guess at the number of rows."""

import gzip
import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, TextIO, cast

from abo_training.sources.piece import Piece

MAX_ROW_BYTES = 8 << 20
_SAMPLE = 1 << 16
_USUAL_GZIP_RATIO = 5


class TextFile(Piece):
    path: Path

    @property
    def estimated_rows(self) -> int:
        with self.reading(), self.open() as text:
            sample = text.read(_SAMPLE)
            lines = len(sample.splitlines())
            if len(sample) < _SAMPLE:
                return lines
            return max(lines, self.estimated_bytes() * lines // len(sample.encode()))

    def estimated_bytes(self) -> int:
        return self.path.stat().st_size * (_USUAL_GZIP_RATIO if self.is_gzip() else 1)

    def is_gzip(self) -> bool:
        with self.path.open("rb") as file:
            return file.read(2) == b"\x1f\x8b"

    @contextmanager
    def open_bytes(self) -> Iterator[BinaryIO]:
        with self.path.open("rb") as file:
            yield cast(BinaryIO, gzip.GzipFile(fileobj=file)) if self.is_gzip() else file

    @contextmanager
    def open(self) -> Iterator[TextIO]:
        with self.open_bytes() as file:
            yield io.TextIOWrapper(file, encoding="utf-8-sig")

    def read_line(self, text: TextIO) -> str:
        line = text.readline(MAX_ROW_BYTES)
        if len(line) == MAX_ROW_BYTES:
            raise self.error(f"has a line of over {MAX_ROW_BYTES >> 20} MB")
        return line
