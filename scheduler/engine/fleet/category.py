"""A column with few distinct values, so that a test runs once for each value, not each host."""

import copy
import dataclasses
import math
from collections.abc import Callable, Hashable, Iterable
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from scheduler.engine.arrays import Floats, Mask, Rows, with_room_for

V = TypeVar("V", bound=Hashable)
W = TypeVar("W", bound=Hashable)
T = TypeVar("T")

# Callers choose the keys, so what is kept for them must be bounded.
CACHED_RESULTS = 48


@dataclasses.dataclass(frozen=True, slots=True)
class Failure:
    """Stands in for a value that a function could not give, so that only its rows suffer."""

    error: str


def attempt(function: Callable[[T], V], argument: T) -> V | Failure:
    """The function's result, or a failure if it raises or the result cannot be hashed."""
    if isinstance(argument, Failure):
        return argument
    try:
        value = function(argument)
        hash(value)
    except Exception as error:
        return Failure(repr(error))
    return value


class _Verdicts(NamedTuple):
    by_code: Mask
    by_row: Mask | None
    failures: dict[int, Failure]  # by code


class Category(Generic[V]):
    """One value for each row. Results are cached by key until a row changes its value.

    A key must name everything that its function depends on besides the value. Results are shared:
    never change one. A row for which a function fails passes no ``where``, and its number is NaN.
    """

    def __init__(self, values: Iterable[V | Failure] = ()) -> None:
        self._code_of: dict[V | Failure, int] = {}
        codes = [self._code_of.setdefault(value, len(self._code_of)) for value in values]
        self._codes: Rows = np.array(codes, np.intp)
        self._size = len(codes)
        self._values: list[Any] = list(self._code_of)
        self._uses: list[int] = np.bincount(self._codes, minlength=len(self._values)).tolist()
        self._free_codes: list[int] = []
        self._version = 0
        # The version at which each code took its value, so that old verdicts can be kept.
        self._assigned_at: Rows = np.zeros(len(self._values), np.intp)
        self._cache: dict[Hashable, tuple[int, Any]] = {}

    def snapshot(self) -> "Category[V]":
        """A copy with the same codes. Its cache starts empty, so that threads share no result."""
        other = copy.copy(self)
        other._code_of = self._code_of.copy()
        other._codes = self._codes.copy()
        other._values = self._values.copy()
        other._uses = self._uses.copy()
        other._free_codes = self._free_codes.copy()
        other._assigned_at = self._assigned_at.copy()
        other._cache = {}
        return other

    @property
    def codes(self) -> Rows:
        return self._codes[: self._size]

    def values(self) -> dict[int, V]:
        """The values in use, by code."""
        coded = self._code_of.items()
        return {code: value for value, code in coded if not isinstance(value, Failure)}

    def failure(self, row: int) -> Failure | None:
        """Why a row has no value, or had no result in the latest ``where`` or ``map``."""
        code = self._codes.item(row)
        if isinstance(value := self._values[code], Failure):
            return value
        version, latest = next(reversed(self._cache.values()), (-1, None))
        if version != self._version:
            return None
        if isinstance(latest, Category):
            return latest.failure(row)
        return latest.failures.get(code) if isinstance(latest, _Verdicts) else None

    def append(self, value: V | Failure) -> None:
        self._codes = with_room_for(self._codes, self._size)
        self._codes[self._size] = self._acquire(value)
        self._size += 1

    def set(self, row: int, value: V | Failure) -> None:
        old = self._codes.item(row)
        if self._values[old] != value:
            self._codes[row] = self._acquire(value)
            self._release(old)

    def remove(self, row: int) -> None:
        """Drop a row. The last one takes its place."""
        self._version += 1
        self._release(self._codes.item(row))
        self._size -= 1
        self._codes[row] = self._codes[self._size]

    def where(self, key: Hashable, judge: Callable[[V], bool]) -> Mask | None:
        """The rows whose value passes, or None if all do."""
        version, found = self._cache_get(("where", key))
        if version != self._version:
            verdicts = np.ones(len(self._values), bool)
            failures = {}
            if found:
                verdicts[: len(found.by_code)] = found.by_code
                failures = found.failures
            for code in np.flatnonzero(self._assigned_at[: len(verdicts)] > version).tolist():
                failures.pop(code, None)
                if not self._uses[code]:
                    verdicts[code] = True
                    continue
                verdict = attempt(lambda value: bool(judge(value)), self._values[code])
                verdicts[code] = verdict is True
                if isinstance(verdict, Failure):
                    failures[code] = verdict
            by_row = None if verdicts.all() else verdicts.take(self.codes)
            found = _Verdicts(verdicts, by_row, failures)
            self._cache_put(("where", key), found)
        mask: Mask | None = found.by_row
        return mask

    def numbers(self, key: Hashable, number: Callable[[V], float]) -> Floats | float:
        """A number for each row, or the one number that all rows have."""

        def build() -> Floats | float:
            found = {}
            for code in self._code_of.values():
                result = attempt(lambda given: float(number(given)), self._values[code])
                found[code] = math.nan if isinstance(result, Failure) else result
            if len(set(found.values())) <= 1:
                return next(iter(found.values()), 0.0)
            by_code = np.zeros(len(self._values))
            by_code[list(found)] = list(found.values())
            return by_code.take(self.codes)

        return self.cached(("numbers", key), build)

    def map(self, key: Hashable, convert: Callable[[V], W]) -> "Category[W]":
        """A read-only category of converted values, which are usually fewer still."""

        def build() -> Category[W]:
            in_acquire = list(self._code_of.values())
            mapped: Category[W] = Category(
                attempt(convert, self._values[code]) for code in in_acquire
            )
            new_code = np.zeros(len(self._values), np.intp)
            new_code[in_acquire] = mapped.codes
            mapped._codes, mapped._size = new_code.take(self.codes), self._size
            return mapped

        return self.cached(("map", key), build)

    def cached(self, key: Hashable, build: Callable[[], T]) -> T:
        version, found = self._cache_get(key)
        if version != self._version:
            found = build()
            self._cache_put(key, found)
        result: T = found
        return result

    def _acquire(self, value: V | Failure) -> int:
        self._version += 1
        code = self._code_of.get(value)
        if code is None:
            if not self._free_codes:
                self._free_codes.append(len(self._values))
                self._values.append(None)
                self._uses.append(0)
            code = self._code_of[value] = self._free_codes.pop()
            self._values[code] = value
            self._assigned_at = with_room_for(self._assigned_at, code)
            self._assigned_at[code] = self._version
        self._uses[code] += 1
        return code

    def _release(self, code: int) -> None:
        self._uses[code] -= 1
        if not self._uses[code]:
            del self._code_of[self._values[code]]
            self._values[code] = None
            self._assigned_at[code] = self._version
            self._free_codes.append(code)

    def _cache_get(self, key: Hashable) -> tuple[int, Any]:
        found = self._cache.pop(key, None)
        if found is None:
            return -1, None
        self._cache[key] = found  # It is now the most recently used.
        return found

    def _cache_put(self, key: Hashable, result: object) -> None:
        self._cache[key] = self._version, result
        if len(self._cache) > CACHED_RESULTS:
            del self._cache[next(iter(self._cache))]
