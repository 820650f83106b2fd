"""Product feeds in XML: RSS or Atom, as Merchant Center takes them."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import islice
from typing import Any
from xml.etree.ElementTree import Element, ParseError, XMLPullParser
from xml.parsers import expat

import polars as pl

from abo_training.sources.formats.batching import in_batches
from abo_training.sources.formats.text_file import MAX_ROW_BYTES, TextFile

MAX_DEPTH = 50
_BLOCK_BYTES = 1 << 18
_BYTES_PER_PRODUCT = 1000
_PRODUCTS_SAMPLED = 1000
_GOOGLE = "{http://base.google.com/ns/1.0}"
# These may be absent from the first thousand products.
_OPTIONAL = ("item_group_id", "color", "size", "adult", "brand", "availability", "description")


class _PrologEndedError(Exception):
    pass


class FeedFile(TextFile):
    @property
    def estimated_rows(self) -> int:
        with self.reading():
            return self.estimated_bytes() // _BYTES_PER_PRODUCT

    def column_names(self) -> list[str]:
        return self._names

    @cached_property
    def _names(self) -> list[str]:
        sample = list(islice(self._products(), _PRODUCTS_SAMPLED))
        if not (names := [name for fields in sample for name in fields]):
            raise self.error("has no products; expected a feed with <item> or <entry> elements")
        return list(dict.fromkeys([*names, *_OPTIONAL * (len(sample) == _PRODUCTS_SAMPLED)]))

    def frames(self, columns: Sequence[str]) -> Iterator[pl.DataFrame]:
        def blocks() -> Iterator[pl.DataFrame]:
            rows = ([fields.get(name) for name in columns] for fields in self._products())
            while chunk := list(islice(rows, 1000)):
                yield pl.DataFrame(chunk, dict.fromkeys(columns, pl.String), orient="row")

        return in_batches(blocks())

    def _products(self) -> Iterator[dict[str, str | None]]:
        parser: Any = XMLPullParser(["start", "end"])
        unfinished = depth = 0
        try:
            for block in self._blocks():
                if (unfinished := unfinished + len(block)) > MAX_ROW_BYTES:
                    raise self.error(f"has a product of over {MAX_ROW_BYTES >> 20} MB")
                parser.feed(block)
                for event, element in parser.read_events():
                    depth += 1 if event == "start" else -1
                    if depth > MAX_DEPTH:
                        raise self.error(f"nests elements over {MAX_DEPTH} deep")
                    if event == "end" and depth < 3 and _name(element) in ("item", "entry"):
                        yield _fields(element)
                        element.clear()
                        unfinished = 0
            parser.close()
        except (ParseError, LookupError, ValueError) as error:  # the last two: bad encoding
            raise self.error(f"is not valid XML: {error}") from None

    def _blocks(self) -> Iterator[bytes]:
        """Yield the file's blocks, each only after its XML declarations were found harmless."""
        prolog = self._prolog_parser()
        with self.reading(), self.open_bytes() as file:
            block = file.read(_BLOCK_BYTES).lstrip()
            while block:
                if prolog and not _is_in_prolog(prolog, block):
                    prolog = None
                yield block
                block = file.read(_BLOCK_BYTES)

    def _prolog_parser(self) -> Any:
        def refuse(*declaration: object) -> None:
            raise self.error("declares an XML entity, which could expand without end; remove it")

        def stop(*element: object) -> None:
            raise _PrologEndedError

        parser = expat.ParserCreate()
        parser.EntityDeclHandler = parser.AttlistDeclHandler = refuse
        parser.StartElementHandler = stop
        return parser


def _is_in_prolog(parser: Any, block: bytes) -> bool:
    with suppress(_PrologEndedError, expat.ExpatError):  # the main parser reports the second
        parser.Parse(block)
        return True
    return False


def _name(element: Element) -> str:
    return element.tag.rpartition("}")[2]


def _fields(product: Element) -> dict[str, str | None]:
    """Return a product's fields. Google's namespace wins, then the first of a repeated field."""
    fields: dict[str, str | None] = {}
    for field in sorted(product, key=lambda field: not field.tag.startswith(_GOOGLE)):
        text = ("".join(field.itertext()) if len(field) else field.text) or field.get("href", "")
        name = _name(field)
        fields.setdefault("description" if name == "summary" else name, text.strip() or None)
    return fields
