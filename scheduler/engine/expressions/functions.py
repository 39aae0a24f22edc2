"""The language of Cinder's ``filter_function`` and ``goodness_function``.

A function is parsed into closures, and never given to ``eval``. The language has no loops or
definitions, so the cost of a function is bounded by its length. A variable may be a whole column
of values; see ``operations``.
"""

import functools
import operator
import re
from collections.abc import Callable, Mapping
from typing import Any

from scheduler.engine.expressions import operations
from scheduler.model import limits

Scopes = Mapping[str, Mapping[str, Any]]
Function = Callable[[Scopes], Any]


class FunctionError(Exception):
    """A function cannot be parsed, or has no value for this host."""


_TOKEN = re.compile(
    r"""\s*(\d+\.\d*|\.\d+|\d+|"[^"]*"|'[^']*'|[A-Za-z_]+(?:\.[A-Za-z_][A-Za-z0-9_]*)?"""
    r"""|<=|>=|==|!=|<>|&&|\|\||[-+*/^<>!?:(),])""",
    re.ASCII,
)
_VARIABLE = re.compile(r"([A-Za-z_]+)\.([A-Za-z_][A-Za-z0-9_]*)")
_CALLS: dict[str, Callable[..., Any]] = {
    "abs": operations.absolute,
    "min": operations.least,
    "max": operations.greatest,
}
_SUMS = {"+": operator.add, "-": operator.sub}
_PRODUCTS = {"*": operator.mul, "/": operator.truediv}
_COMPARISONS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
    "<>": operator.ne,
}


def evaluate(text: object, scopes: Scopes) -> Any:
    """A function's value, where a variable ``a.b`` is ``scopes["a"]["b"]``."""
    function = _compiled(text if isinstance(text, str) else str(text))
    if isinstance(function, str):
        raise FunctionError(function)
    try:
        return function(scopes)
    except (ArithmeticError, TypeError, ValueError) as error:
        raise FunctionError(str(error)) from None


@functools.lru_cache(maxsize=1024)
def variables(text: str) -> frozenset[tuple[str, str]]:
    """The scope and name of every variable that a function may read."""
    return frozenset(_VARIABLE.findall(text[: limits.VALUE_LENGTH]))


@functools.lru_cache(maxsize=1024)
def _compiled(text: str) -> Function | str:
    """The function or its syntax error. The error is returned so that it is cached too."""
    try:
        return _Parser(text).parse()
    except FunctionError as error:
        return str(error)


class _Parser:
    """A recursive descent parser, with a method for each precedence from lowest to highest."""

    def __init__(self, text: str) -> None:
        if len(text) > limits.VALUE_LENGTH:
            raise FunctionError(f"it is over {limits.VALUE_LENGTH} characters long")
        self._tokens: list[str] = []
        self._depth = 0
        position, end = 0, len(text.rstrip())
        while position < end:
            found = _TOKEN.match(text, position)
            if not found:
                raise FunctionError(f"unexpected text at character {position + 1}")
            self._tokens.append(found[1])
            position = found.end()
        self._tokens.reverse()

    def parse(self) -> Function:
        function = self._or()
        if self._tokens:
            raise FunctionError(f"unexpected {self._tokens[-1]!r}")
        return function

    def _accept(self, *wanted: str) -> str | None:
        """Consume and return the next token, if it is one of these."""
        if self._tokens and self._tokens[-1] in wanted:
            return self._tokens.pop()
        return None

    def _expect(self, token: str) -> None:
        if not self._accept(token):
            raise FunctionError(f"expected {token!r}")

    def _nested(self, parse: Callable[[], Function]) -> Function:
        self._depth += 1
        if self._depth > limits.NESTING:
            raise FunctionError(f"it is nested over {limits.NESTING} levels deep")
        function = parse()
        self._depth -= 1
        return function

    def _series(
        self, parse: Callable[[], Function], *symbols: str
    ) -> tuple[list[Function], list[str]]:
        """Parse operands that are joined by any of the symbols. Returns both lists."""
        operands, between = [parse()], []
        while symbol := self._accept(*symbols):
            between.append(symbol)
            operands.append(parse())
        return operands, between

    def _or(self) -> Function:
        return _logical(operations.some, self._series(self._and, "or", "OR", "||")[0])

    def _and(self) -> Function:
        return _logical(operations.every, self._series(self._conditional, "and", "AND", "&&")[0])

    def _conditional(self) -> Function:
        condition = self._comparison()
        if not self._accept("?"):
            return condition
        yes = self._nested(self._conditional)
        self._expect(":")
        no = self._nested(self._conditional)

        def choose(scopes: Scopes) -> Any:
            holds = condition(scopes)
            if operations.is_column(holds):
                return operations.choose(holds, yes(scopes), no(scopes))
            return yes(scopes) if holds else no(scopes)

        return choose

    def _comparison(self) -> Function:
        operands, symbols = self._series(self._negation, *_COMPARISONS)

        def compare(scopes: Scopes) -> Any:
            left, holds = operands[0](scopes), True
            for symbol, operand in zip(symbols, operands[1:], strict=True):
                right = operand(scopes)
                holds = holds & operations.compare(_COMPARISONS[symbol], left, right)
                if holds is False:
                    break
                left = right
            return holds

        return compare if symbols else operands[0]

    def _negation(self) -> Function:
        if self._accept("not", "NOT", "!"):
            operand = self._nested(self._negation)
            return lambda scopes: operations.negate(operand(scopes))
        return _arithmetic(_SUMS, *self._series(self._product, *_SUMS))

    def _product(self) -> Function:
        return _arithmetic(_PRODUCTS, *self._series(self._signed, *_PRODUCTS))

    def _signed(self) -> Function:
        if sign := self._accept("+", "-"):
            return _arithmetic(_SUMS, [lambda _: 0, self._nested(self._signed)], [sign])
        base = self._operand()
        if not self._accept("^"):
            return base
        return _arithmetic({"^": operations.power}, [base, self._nested(self._signed)], ["^"])

    def _operand(self) -> Function:
        if not self._tokens:
            raise FunctionError("it ends too soon")
        token = self._tokens.pop()
        if token == "(":
            inner = self._nested(self._or)
            self._expect(")")
            return inner
        if token in _CALLS and self._accept("("):
            arguments = self._series(lambda: self._nested(self._or), ",")[0]
            self._expect(")")
            return lambda scopes: _CALLS[token](*(argument(scopes) for argument in arguments))
        if token[0] in "\"'":
            return lambda _: token[1:-1]
        if token[0].isdigit() or token[0] == ".":
            return lambda _: float(token)
        if "." in token:
            scope, name = token.split(".")
            return functools.partial(_variable, scope, name)
        if token[0].isalpha() or token[0] == "_":
            return lambda _: token  # As in Cinder, a bare word such as True is a string.
        raise FunctionError(f"unexpected {token!r}")


def _logical(combine: Callable[[Any], Any], operands: list[Function]) -> Function:
    if len(operands) == 1:
        return operands[0]
    # As in Cinder, an operand without a value is an error even if the answer does not need it.
    return lambda scopes: combine([operand(scopes) for operand in operands])


def _arithmetic(
    operators: Mapping[str, Any], operands: list[Function], symbols: list[str]
) -> Function:
    """Arithmetic is done in floats, so that no value can grow without bound."""

    def calculate(scopes: Scopes) -> Any:
        value = _number(operands[0](scopes))
        for symbol, operand in zip(symbols, operands[1:], strict=True):
            value = operators[symbol](value, _number(operand(scopes)))
        return operations.checked(value)

    return calculate if symbols else operands[0]


def _number(value: Any) -> Any:
    if operations.is_column(value):
        return value.astype(float, copy=False)
    if isinstance(value, str):
        raise FunctionError("it does arithmetic on a string")
    return float(value)


def _variable(scope: str, name: str, scopes: Scopes) -> Any:
    value = scopes.get(scope, {}).get(name)
    if operations.is_column(value):
        return value
    if not isinstance(value, str | int | float):
        raise FunctionError(f"{scope}.{name} has no single value")
    # As in Cinder, a number is cut to a whole one, and numeric text is a number.
    for convert in (int, float):
        try:
            return convert(value)
        except (ValueError, OverflowError):
            continue
    return value
