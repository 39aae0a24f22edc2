"""The argument parser, and the types of values that options take."""

import argparse
import math
import re
from collections.abc import Iterable, Sequence
from typing import NoReturn, TypeVar

from scheduler.model import sizes
from scheduler.model.errors import BadInput
from scheduler.model.text import quoted

T = TypeVar("T")


class Parser(argparse.ArgumentParser):
    """Reports bad usage in one line, as any other bad input is."""

    def __init__(self, prog: str, description: str, epilog: str | None) -> None:
        # Options cannot be abbreviated: a later release's new option could make a prefix ambiguous.
        super().__init__(
            prog,
            description=description,
            epilog=epilog,
            allow_abbrev=False,
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )

    def error(self, message: str) -> NoReturn:
        raise BadInput(f"{message} (see '{self.prog} --help')")

    def _match_arguments_partial(
        self, actions: Sequence[argparse.Action], arg_strings_pattern: str
    ) -> list[int]:
        # Before Python 3.13, "NAME --flag FILE" takes an optional FILE to have been left out.
        counts = super()._match_arguments_partial(actions, arg_strings_pattern)
        if arg_strings_pattern[sum(counts) :].startswith("O"):
            while counts and not counts[-1]:
                counts.pop()
        return counts


def whole(text: str, least: int = 1) -> int:
    """A whole number of ``least`` or more."""
    if not re.fullmatch(r"[0-9]{1,18}", text.strip()) or int(text) < least:
        raise argparse.ArgumentTypeError(
            f"expected a whole number of {least} or more, not {quoted(text)}"
        )
    return int(text)


def natural(text: str) -> int:
    """A whole number, which may be 0."""
    return whole(text, least=0)


def amount(text: str, resource_class: str) -> int:
    """An amount of a class, above 0. A size may have a unit, as in ``2TB``."""
    try:
        return whole(str(sizes.amount(text, resource_class)))
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def gigabytes(text: str) -> int:
    return amount(text, "DISK_GB")


def seconds(text: str) -> float:
    """A time above 0, and of a day at most."""
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not 0 < value <= 86400:
        raise argparse.ArgumentTypeError(f"expected seconds, up to 86400, not {quoted(text)}")
    return value


def pair(text: str) -> tuple[str, str]:
    """``KEY=VALUE``."""
    key, equals, value = text.partition("=")
    if not equals or not key.strip():
        raise argparse.ArgumentTypeError(f"expected KEY=VALUE, not {quoted(text)}")
    return key.strip(), value


def amounts(text: str) -> list[tuple[str, int]]:
    """``CLASS=N``, or several with commas."""
    parts = [part.partition("=") for part in text.split(",")]
    if not all(name.strip() and equals for name, equals, _ in parts):
        raise argparse.ArgumentTypeError(f"expected CLASS=AMOUNT, not {quoted(text)}")
    classes = [(name.strip().upper(), figure) for name, _, figure in parts]
    return [(name, amount(figure, name)) for name, figure in classes]


def mapping(pairs: Iterable[tuple[str, T]] | None, option: str) -> dict[str, T]:
    """Collect a repeatable option. A key given two values is refused, not overwritten."""
    found: dict[str, T] = {}
    for key, value in pairs or ():
        if found.setdefault(key, value) != value:
            raise BadInput(f"{option}: {quoted(key)} is given twice")
    return found
