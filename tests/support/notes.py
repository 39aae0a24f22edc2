"""Adds context to a failing test's report."""

import sys


def add_note(error, text):
    if sys.version_info >= (3, 11):
        error.add_note(text)
    else:  # Exceptions have no notes, but pytest shows what a failing test printed.
        print(text, file=sys.stderr)
