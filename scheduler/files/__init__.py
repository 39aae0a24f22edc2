"""The one place that reads users' files. Every failure is a ``BadInput`` that names the file."""

from scheduler.files.documents import read_document
from scheduler.files.tables import (
    Sheet,
    is_passed_over,
    is_table,
    normalise_header,
    read_sheet,
    read_table,
)

__all__ = [
    "Sheet",
    "is_passed_over",
    "is_table",
    "normalise_header",
    "read_document",
    "read_sheet",
    "read_table",
]
