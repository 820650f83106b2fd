"""Compiling filters and rules' conditions into steps, and running those on a product.

A step makes one comparison and names the step to go on with. As in SQL, a comparison with a missing
value is neither true nor false, so a product passes neither it nor its negation.
"""

from collections.abc import Mapping
from datetime import date
from typing import Any, NamedTuple

import numpy as np

from abo_core.compute.arrays import frozen
from abo_core.compute.jit import Array, inlined
from abo_core.compute.search import is_among_sorted
from abo_core.domain.attributes import Kind
from abo_core.domain.filters import (
    AllOf,
    AnyOf,
    Attribute,
    Comparison,
    Condition,
    FilterError,
    IsNull,
    Not,
    Value,
)
from abo_recommend.table.encoding import cell_of

PASS, FAIL = -1, -2
_IS_VALUE, _IS_PRESENT, _SHARES_TERM, _EQUAL, _BELOW, _AT_MOST, _ABOVE, _AT_LEAST = range(8)
_OPERATIONS = {"=": _EQUAL, "<": _BELOW, "<=": _AT_MOST, ">": _ABOVE, ">=": _AT_LEAST}
_SCALAR, _FIRST_TERM, _ALL_TERMS = range(3)
_CONSTANT = -1
_NUMERIC = ("number", "flag", "date")
_ROUNDING = 1e-12  # so that 11 is 1.1 times 10
_EPOCH = date(1970, 1, 1)
_EXAMPLES = {"number": "a number", "flag": "true or false", "date": "a date such as '2025-01-31'"}

_OPERAND = [("column", "i2"), ("of_viewed", "?"), ("terms", "i1"), ("factor", "f8")]
_STEP = np.dtype(
    [
        *[(name, "i4") for name in ("operation", "if_true", "if_false", "if_missing")],
        ("value", "f8"),
        *[(f"{side}_{name}", dtype) for side in ("left", "right") for name, dtype in _OPERAND],
        *[(name, "i4") for name in ("first_constant", "last_constant")],
    ],
    align=True,
)


class Program(NamedTuple):
    steps: Array
    constants: Array


class Compiler:
    """With `is_strict`, what does not fit the attributes is an error. Otherwise it is missing."""

    def __init__(
        self, attributes: Mapping[str, Kind], is_strict: bool, has_viewed: bool = True
    ) -> None:
        self._attributes, self._is_strict, self._has_viewed = attributes, is_strict, has_viewed
        self._steps: list[tuple[Any, ...]] = []
        self._constants: list[float] = []

    def add(self, condition: Condition) -> int:
        """Return the step at which the condition starts."""
        return self._add(condition, PASS, FAIL, is_negated=False)

    def program(self) -> Program:
        return Program(
            frozen(np.array(self._steps, _STEP)), frozen(np.array(self._constants, float))
        )

    def _add(self, condition: Condition, if_true: int, if_false: int, is_negated: bool) -> int:
        if isinstance(condition, Not):
            return self._add(condition.condition, if_true, if_false, not is_negated)
        if isinstance(condition, AllOf | AnyOf):
            needs_all = isinstance(condition, AllOf) != is_negated
            start = if_true if needs_all else if_false
            for part in reversed(condition.conditions):
                targets = (start, if_false) if needs_all else (if_true, start)
                start = self._add(part, *targets, is_negated)
            return start
        holds, fails = (if_false, if_true) if is_negated else (if_true, if_false)
        try:
            if isinstance(condition, IsNull):
                operand = self._operand(condition.attribute, _SCALAR)[1]
                self._steps.append((_IS_PRESENT, fails, fails, holds, 0, *operand, *operand, 0, 0))
            else:
                operation, *rest = self._comparison(condition)
                self._steps.append((operation, holds, fails, if_false, *rest))
        except FilterError:
            if self._is_strict:
                raise
            return holds if isinstance(condition, IsNull) else if_false
        return len(self._steps) - 1

    def _comparison(self, comparison: Comparison) -> tuple[Any, ...]:
        attribute, other = comparison.left, comparison.right
        kind, left = self._operand(attribute, _FIRST_TERM if comparison.is_exact else _ALL_TERMS)
        is_scaled = attribute.factor != 1 or (isinstance(other, Attribute) and other.factor != 1)
        if (is_scaled and kind != "number") or (
            comparison.operator != "=" and kind not in _NUMERIC
        ):
            problem = "cannot be multiplied" if is_scaled else "has no order; use =, != or IN"
            raise FilterError(f"{attribute.name} {problem}", attribute.position)
        operation = _OPERATIONS[comparison.operator] if kind in _NUMERIC else _SHARES_TERM
        if isinstance(other, Attribute):
            other_kind, right = self._operand(other, _ALL_TERMS, of_category=_FIRST_TERM)
            if kind != other_kind and (kind in _NUMERIC or other_kind in _NUMERIC):
                problem = f"{attribute.name} is a {kind} and {other.name} a {other_kind}"
                raise FilterError(problem, other.position)
            return operation, 0, *left, *right, 0, 0
        values = sorted({_constant(value, attribute.name, kind) for value in other})
        if comparison.operator == "=" and not is_scaled:
            operation = _IS_VALUE if len(values) == 1 and left[2] == _SCALAR else _SHARES_TERM
        first = len(self._constants)
        self._constants += values
        return operation, values[0], *left, _CONSTANT, False, _SCALAR, 1, first, first + len(values)

    def _operand(
        self, attribute: Attribute, terms: int, of_category: int | None = None
    ) -> tuple[Kind, tuple[int, bool, int, float]]:
        names = list(self._attributes)
        spellings = (name for name in names if name.lower() == attribute.name.lower())
        name = attribute.name if attribute.name in names else next(spellings, None)
        if name is None:
            problem = f"{attribute.name!r:.60} is not 'quoted text', nor one of {', '.join(names)}"
            raise FilterError(problem, attribute.position)
        if attribute.of_viewed and not self._has_viewed:
            raise FilterError("no product is being viewed", attribute.position)
        kind = self._attributes[name]
        terms = {"category": of_category or terms, "list": terms}.get(kind, _SCALAR)
        return kind, (names.index(name), attribute.of_viewed, terms, attribute.factor)


def _constant(literal: Value, name: str, kind: Kind) -> float:
    value = literal.value
    if kind not in _NUMERIC:
        if isinstance(value, bool):
            raise FilterError(
                f"{name} is no flag, so expected a comparison with text", literal.position
            )
        return cell_of(literal.spelling or str(value), kind)
    if kind == "date" and isinstance(value, str):
        try:
            return (date.fromisoformat(value[:10]) - _EPOCH).days
        except ValueError:
            pass
    elif kind == "flag" and str(value).lower() in ("true", "false", "1.0", "0.0"):
        return float(str(value).lower() in ("true", "1.0"))
    elif kind == "number" and not isinstance(value, str):
        return float(value)
    raise FilterError(f"{name} must be compared with {_EXAMPLES[kind]}", literal.position)


@inlined
def _compares(step: Any, left: float, right: float) -> bool:
    left, right = left * step.left_factor, right * step.right_factor
    is_scaled = step.left_factor != 1 or step.right_factor != 1
    is_equal = left == right or (is_scaled and abs(left - right) <= _ROUNDING * abs(right))
    if is_equal:
        return bool(step.operation != _BELOW and step.operation != _ABOVE)
    return bool(step.operation != _EQUAL and (step.operation <= _AT_MOST) == (left < right))


@inlined
def _shares_term(
    step: Any, left: float, left_terms: Array, right: float, right_terms: Array, constants: Array
) -> bool:
    left_count = int(left_terms[int(left)]) if step.left_terms == _ALL_TERMS else 1
    right_count = int(right_terms[int(right)]) if step.right_terms == _ALL_TERMS else 1
    for place in range(left_count):
        term = left if step.left_terms == _SCALAR else left_terms[int(left) + 1 + place]
        if step.right_column == _CONSTANT:
            if is_among_sorted(constants, step.first_constant, step.last_constant, term):
                return True
            continue
        for other in range(right_count):
            if term == (
                right if step.right_terms == _SCALAR else right_terms[int(right) + 1 + other]
            ):
                return True
    return False


@inlined
def holds(
    program: Program,
    start: Any,
    cells: Array,
    terms: Array,
    viewed_cells: Array,
    viewed_terms: Array,
) -> bool:
    at = np.int64(start)
    while at >= 0:
        step = program.steps[at]
        left = viewed_cells[step.left_column] if step.left_of_viewed else cells[step.left_column]
        if left != left:
            at = step.if_missing
        elif step.operation == _IS_VALUE:
            at = step.if_true if left == step.value else step.if_false
        else:
            right = step.value
            if step.right_column != _CONSTANT:
                column = step.right_column
                right = viewed_cells[column] if step.right_of_viewed else cells[column]
            if right != right:
                at = step.if_missing
                continue
            if step.operation == _SHARES_TERM:
                left_terms = viewed_terms if step.left_of_viewed else terms
                right_terms = viewed_terms if step.right_of_viewed else terms
                is_true = _shares_term(
                    step, left, left_terms, right, right_terms, program.constants
                )
            else:
                is_true = _compares(step, left, right)
            at = step.if_true if is_true else step.if_false
    return bool(at == PASS)
