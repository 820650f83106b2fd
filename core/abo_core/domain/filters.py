"""The filter language, a small part of SQL's WHERE, from text to a tree."""

import re
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any

from abo_core.errors import InputError

if TYPE_CHECKING:
    from lark import Lark

MAX_FILTER_LENGTH, MAX_FILTER_DEPTH, MAX_COMPARISONS = 10_000, 32, 100
MIRRORED = {"=": "=", "<": ">", "<=": ">=", ">": "<", ">=": "<="}

_GRAMMAR = r"""
?any_of: all_of (_OR all_of)*
?all_of: negation (_AND negation)*
negation: NOT* test
?test: "(" any_of ")"
    | operand OPERATOR operand                          -> comparison
    | attribute [NOT] _IN "(" literal ("," literal)* ")" -> membership
    | attribute _IS [NOT] _NULL                         -> null_test
    | attribute                                         -> flag_test
?operand: literal | attribute
    | attribute "*" NUMBER -> scaled
    | NUMBER "*" attribute -> scaled
attribute: [VIEWED] (NAME | QUOTED_NAME)
literal: NUMBER | TEXT | BOOLEAN

OPERATOR: "<=" | ">=" | "!=" | "<>" | "=" | "<" | ">"
_OR.2: /or\b/i
_AND.2: /and\b/i
NOT.2: /not\b/i
_IN.2: /in\b/i
_IS.2: /is\b/i
_NULL.2: /null\b/i
BOOLEAN.2: /(true|false)\b/i
VIEWED.2: /viewed\./i
NAME: /[^\W\d]\w*/
QUOTED_NAME: /"([^"]|"")+"/
TEXT: /'([^']|'')*'/
NUMBER: /[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,2})?/
%ignore /\s+/
"""
_EXPECTED = {
    "NAME": "an attribute",
    "TEXT": "a value",
    "OPERATOR": "a comparison",
    "_AND": "AND",
    "_OR": "OR",
    "_IN": "IN",
    "_NULL": "NULL",
    "LPAR": "(",
    "RPAR": ")",
}


@dataclass(frozen=True)
class Attribute:
    name: str
    of_viewed: bool = False
    factor: float = 1
    position: int = 0  # in the filter's text


@dataclass(frozen=True)
class Value:
    value: str | float | bool
    spelling: str = ""  # of a number, which a text attribute is compared with
    position: int = 0


@dataclass(frozen=True)
class Comparison:
    """A comparison in a filter. `=` matches any of the values; `is_exact` omits subcategories."""

    left: Attribute
    operator: str
    right: Attribute | tuple[Value, ...]
    is_exact: bool = False


@dataclass(frozen=True)
class IsNull:
    attribute: Attribute


@dataclass(frozen=True)
class Not:
    condition: "Condition"


@dataclass(frozen=True)
class AllOf:
    conditions: tuple["Condition", ...] = ()


@dataclass(frozen=True)
class AnyOf:
    conditions: tuple["Condition", ...]


Condition = Comparison | IsNull | Not | AllOf | AnyOf


class FilterError(InputError):
    """A mistake at a place in a filter. `within` makes the message that shows the place."""

    def __init__(self, problem: str, position: int = 0) -> None:
        super().__init__(problem)
        self.position = position

    def within(self, text: str) -> InputError:
        rest = text[self.position :]
        place = f"at {rest[:30]!r}" if rest else "at its end"
        return InputError(f"filter: {self} (character {self.position + 1}, {place})")


def one_of(attribute: str, values: tuple[str, ...]) -> Comparison:
    return Comparison(Attribute(attribute), "=", tuple(map(Value, values)))


@lru_cache(maxsize=1024)
def parse_filter(text: str) -> Condition:
    """Return the filter's tree. An empty filter lets everything through."""
    if len(text) > MAX_FILTER_LENGTH:
        raise InputError(f"filter: is over {MAX_FILTER_LENGTH:,} characters long")
    try:
        return _parse(text) if text.strip() else AllOf()
    except FilterError as error:
        raise error.within(text) from None


def _parse(text: str) -> Condition:
    from lark import UnexpectedCharacters, UnexpectedToken

    depth, comparisons = 0, 1
    for mark in re.finditer(r"""(?i)'[^']*'|"[^"]*"|[()]|\b(and|or)\b""", text):
        if (comparisons := comparisons + bool(mark[1])) > MAX_COMPARISONS:
            raise FilterError(f"makes over {MAX_COMPARISONS} comparisons; use IN", mark.start())
        depth += {"(": 1, ")": -1}.get(mark[0], 0)
        if depth > MAX_FILTER_DEPTH:
            raise FilterError(f"brackets nest over {MAX_FILTER_DEPTH} deep", mark.start())
    try:
        tree: Any = _parser().parse(text)
    except UnexpectedCharacters as error:
        is_quote = error.char in "'\""
        problem = "a quote is never closed" if is_quote else f"{error.char!r} has no meaning here"
        raise FilterError(problem, error.pos_in_stream or 0) from None
    except UnexpectedToken as error:
        position = len(text) if error.token.type == "$END" else error.token.start_pos or 0
        expected = [words for name, words in _EXPECTED.items() if name in error.expected]
        advice = "; write IS NULL" * (error.token.type == "_NULL")
        raise FilterError(f"expected {' or '.join(expected)}{advice}", position) from None
    return tree  # type: ignore[no-any-return]


@cache
def _parser() -> "Lark":
    from lark import Lark

    return Lark(_GRAMMAR, start="any_of", parser="lalr", lexer="basic", transformer=_Builder())


class _Builder:
    """A builder of the filter's tree. Lark calls the method named after a rule with its parts."""

    def any_of(self, parts: list[Condition]) -> Condition:
        return AnyOf(tuple(parts))

    def all_of(self, parts: list[Condition]) -> Condition:
        return AllOf(tuple(parts))

    def negation(self, parts: list[Any]) -> Condition:
        return _negated(parts[-1], len(parts) % 2 == 0)

    def comparison(self, parts: list[Any]) -> Condition:
        left, token, right = parts
        operator = str(token) if token in MIRRORED else "="
        if isinstance(left, Value):
            if isinstance(right, Value):
                raise FilterError("one side must be an attribute", left.position)
            left, operator, right = right, MIRRORED[operator], left
        right = (right,) if isinstance(right, Value) else right
        return _negated(Comparison(left, operator, right), token not in MIRRORED)

    def membership(self, parts: list[Any]) -> Condition:
        attribute, negation, *values = parts
        return _negated(Comparison(attribute, "=", tuple(values)), bool(negation))

    def null_test(self, parts: list[Any]) -> Condition:
        return _negated(IsNull(parts[0]), bool(parts[1]))

    def flag_test(self, parts: list[Attribute]) -> Condition:
        return Comparison(parts[0], "=", (Value(True, position=parts[0].position),))

    def scaled(self, parts: list[Any]) -> Attribute:
        attribute, factor = parts if isinstance(parts[0], Attribute) else reversed(parts)
        return replace(attribute, factor=float(factor))  # type: ignore[no-any-return]

    def attribute(self, parts: list[Any]) -> Attribute:
        viewed, name = parts
        plain = name[1:-1].replace('""', '"') if name.type == "QUOTED_NAME" else str(name)
        return Attribute(plain, bool(viewed), position=(viewed or name).start_pos)

    def literal(self, parts: list[Any]) -> Value:
        (token,) = parts
        if token.type == "TEXT":
            return Value(token[1:-1].replace("''", "'"), position=token.start_pos)
        value = token.lower() == "true" if token.type == "BOOLEAN" else float(token)
        return Value(value, str(token), token.start_pos)


def _negated(condition: Condition, is_negated: bool) -> Condition:
    return Not(condition) if is_negated else condition
