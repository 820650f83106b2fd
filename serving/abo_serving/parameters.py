"""Reading a lookup from a query string or a JSON body."""

from typing import Annotated, NamedTuple, TypeVar
from urllib.parse import parse_qs

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from abo_core.domain.names import DEFAULT_PLACEMENT, MAX_ID_BYTES, split_commas
from abo_core.domain.placeholders import PLACEHOLDERS
from abo_core.errors import InputError
from abo_serving.limits import MAX_BATCH, MAX_EXCLUDE, MAX_HIDDEN_AT_ONCE

_PLACEHOLDERS = frozenset(PLACEHOLDERS)
Query = dict[str, list[str]]
_Ids = Annotated[list[str], Field(max_length=MAX_BATCH)]


class Lookup(NamedTuple):
    ids: list[str]
    family: bool
    retailer: str | None
    placement: str
    limit: int | None
    exclude: set[str]
    fields: list[str]
    facets: list[str]
    visitor: str | None


class _Options(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    retailer: str | None = None
    visitor_id: str | None = None
    limit: int | None = None
    exclude: list[str] | str | None = None
    fields: list[str] | str | None = None


class _BatchBody(_Options):
    item_ids: _Ids | None = None
    family_ids: _Ids | None = None
    placement: str | None = None


class _SessionBody(_Options):
    item_ids: _Ids | None = None
    session_id: Annotated[str, Field(min_length=1, max_length=MAX_ID_BYTES)] | None = None
    facets: list[str] | str | None = None


class Hiding(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    hide: Annotated[list[str], Field(max_length=MAX_HIDDEN_AT_ONCE)] = []
    unhide: Annotated[list[str], Field(max_length=MAX_HIDDEN_AT_ONCE)] = []


M = TypeVar("M", bound=BaseModel)
B = TypeVar("B", bound=_Options)


def single_lookup(query_string: bytes) -> Lookup:
    query = _parse(query_string)
    family = "family_id" in query
    asked = _one(query, "family_id" if family else "item_id")
    if asked is None or (family and "item_id" in query):
        raise InputError("expected either item_id or family_id")
    return _lookup([asked], family, query)


def batch_lookup(query_string: bytes, body: bytes) -> Lookup:
    batch, query = _read_body(_BatchBody, query_string, body)
    family = batch.family_ids is not None
    ids = batch.family_ids if family else batch.item_ids
    if ids is None or (family and batch.item_ids is not None):
        raise InputError("expected either item_ids or family_ids")
    return _lookup(ids, family, query)


def session_lookup(query_string: bytes, body: bytes) -> tuple[Lookup, str | None]:
    """And the session's id, if one is named."""
    session, query = _read_body(_SessionBody, query_string, body)
    if session.item_ids is None and session.session_id is None:
        raise InputError("expected item_ids, session_id or both")
    return _lookup(session.item_ids or [], False, query), session.session_id


def named_retailer(query_string: bytes) -> str | None:
    return _one(_parse(query_string), "retailer")


def parse_body(kind: type[M], body: bytes) -> M:
    try:
        return kind.model_validate_json(body)
    except ValidationError as error:
        first = error.errors()[0]
        name = first["loc"][0] if first["loc"] else "body"
        raise InputError(f"{name:.60}: {first['msg']}") from None


def _read_body(kind: type[B], query_string: bytes, body: bytes) -> tuple[B, Query]:
    """Options may be in the query string or the body, which wins."""
    given, query = parse_body(kind, body), _parse(query_string)
    for name in (*_Options.model_fields, "placement", "facets"):
        if (value := getattr(given, name, None)) is not None:
            query[name] = value if isinstance(value, list) else [str(value)]
    return given, query


def _parse(query_string: bytes) -> Query:
    try:
        return parse_qs(query_string.decode(), errors="strict")  # drops empty values
    except UnicodeDecodeError:
        raise InputError("the query string is not UTF-8") from None


def _one(query: Query, name: str) -> str | None:
    values = query.get(name)
    if values and len(values) > 1:
        raise InputError(f"{name} is given {len(values)} times")
    return values[0] if values else None


def _parts(values: list[str]) -> list[str]:
    return [part for value in values for part in split_commas(value)]


def _visitor(given: str | None) -> str | None:
    """A page that sends "undefined" must not make one visitor of everybody."""
    return None if given in _PLACEHOLDERS else given


def _lookup(ids: list[str], family: bool, query: Query) -> Lookup:
    limit = _one(query, "limit")
    if limit is not None and not (limit.isascii() and limit.isdigit() and len(limit) <= 20):
        raise InputError(f"limit {limit!r:.60}: expected a whole number, 1 or more")
    # An id may itself hold commas, so a value counts both whole and split.
    whole = query.get("exclude", [])
    parts = _parts(whole)
    if len(parts) > MAX_EXCLUDE:
        raise InputError(f"exclude holds {len(parts):,} ids: expected at most {MAX_EXCLUDE:,}")
    return Lookup(
        ids=ids,
        family=family,
        retailer=_one(query, "retailer"),
        placement=_one(query, "placement") or DEFAULT_PLACEMENT,
        limit=None if limit is None else int(limit),
        exclude={*whole, *parts},
        fields=_parts(query.get("fields", [])),
        facets=_parts(query.get("facets", [])),
        visitor=_visitor(_one(query, "visitor_id")),
    )
