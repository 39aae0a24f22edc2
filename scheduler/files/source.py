"""A file's text, whatever encoding and line ends it was saved with."""

import codecs
import os
import sys

from scheduler.model import limits
from scheduler.model.errors import BadInput
from scheduler.model.text import printable

Path = str | os.PathLike[str]

# UTF-32's little-endian mark begins with UTF-16's, so it is tried first.
_MARKS = [
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8"),
]
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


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
    text = _decode(path, data).lstrip("\ufeff").rstrip("\x1a")
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    if (nul := text.find("\0")) >= 0:
        raise fault(path, "this is not a text file", text.count("\n", 0, nul) + 1)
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
    known = next((name for mark, name in _MARKS if data.startswith(mark)), None)
    if known is None and 0 in data[:2]:
        known = "utf-16-be" if data[0] == 0 else "utf-16-le"
    line = None
    for encoding in [known] if known else ["utf-8", "cp1252"]:
        try:
            return data.decode(encoding)
        except UnicodeDecodeError as error:
            line = data.count(b"\n", 0, error.start) + 1
    raise fault(path, "the text cannot be decoded; save the file as UTF-8", line)
