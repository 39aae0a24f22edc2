"""A file's text, whatever encoding and line ends it was saved with."""

import importlib
import logging
import math
import os
import sys

from scheduler.common import concurrency
from scheduler.model import limits
from scheduler.model.errors import BadInput
from scheduler.model.text import printable

Path = str | os.PathLike[str]

# In order of preference. Given every encoding to choose from, the library garbles short files.
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # How .xlsx and .xls files begin.
_UNDECODABLE = "the text cannot be decoded; save the file as UTF-8"
# How a file begins if it is marked as UTF-8, but could only be read as Windows-1252.
_GARBLED_MARK = "\ufeff".encode().decode("cp1252")

# Under eventlet, agents read files on native threads, which must not take eventlet's locks.
# Logging and importing both do, so the library logs nothing and is imported beforehand.
logging.getLogger("charset_normalizer").disabled = True
if concurrency.is_green():
    importlib.import_module("charset_normalizer")


def fault(path: Path, problem: str, line: int | None = None) -> BadInput:
    """The error for a problem in a file."""
    name = "standard input" if path == "-" else os.fspath(path)
    where = name if line is None else f"{name}, line {line}"
    return BadInput(printable(f"{where}: {problem}"))


def suffix(path: Path) -> str:
    return os.path.splitext(path)[1].lower()


def read_text(path: Path) -> str:
    """Read a file, or standard input for ``-``. Lines end in a plain newline."""
    data = _read_bytes(path)
    if data.startswith(_WORKBOOKS):
        raise fault(path, "this is a workbook or an archive; save it as CSV")
    # Windows programs may add a byte-order mark at the start, and Ctrl-Z at the end.
    text = _decode(path, data).lstrip("\ufeff").rstrip("\x1a")
    if text.startswith(_GARBLED_MARK):
        raise fault(path, _UNDECODABLE)
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    if (nul := text.find("\0")) >= 0:
        problem = "this is not a text file, or is UTF-16 with no byte-order mark; save it as UTF-8"
        raise fault(path, problem, text.count("\n", 0, nul) + 1)
    if not text or text.isspace():
        raise fault(path, "the file is empty")
    return text


def _read_bytes(path: Path) -> bytes:
    try:
        if path == "-":
            data = sys.stdin.buffer.read(limits.FILE_BYTES + 1)
        else:
            with open(path, "rb") as file:
                data = file.read(limits.FILE_BYTES + 1)
    except (OSError, ValueError) as error:
        raise fault(path, f"cannot be read: {getattr(error, 'strerror', None) or error}") from None
    if len(data) > limits.FILE_BYTES:
        raise fault(path, f"the file is larger than the limit of {limits.FILE_BYTES} bytes")
    return data


def _decode(path: Path, data: bytes) -> str:
    import charset_normalizer  # Imported here, so that commands that read no file start sooner.

    # The library judges text by how much it looks like prose, which these files do not. So the
    # threshold lets every valid reading through, and the order of _ENCODINGS chooses among them:
    # the library's own best() takes UTF-8 with a symbol such as a check mark for Windows-1252.
    readings = charset_normalizer.from_bytes(
        data, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False
    )
    if not readings:
        before_bad_byte = data.decode(errors="replace").partition("\ufffd")[0]
        raise fault(path, _UNDECODABLE, before_bad_byte.count("\n") + 1)
    return str(min(readings, key=lambda reading: _ENCODINGS.index(reading.encoding)))
