"""Keys and documents as the bytes that are stored."""

import json
import logging
import zlib
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

from scheduler.model.errors import Unavailable
from scheduler.model.text import printable, quoted

LOG = logging.getLogger(__name__)

T = TypeVar("T")

# No statement carries much more than a megabyte of documents, even with every byte escaped.
# That is far below MariaDB's max_allowed_packet, and a server answers it well within the timeout.
PART_BYTES = 256 * 1024
BATCH_BYTES = 1024 * 1024

_COMPRESS_FROM = 4096
_ZLIB_MARK = b"\x78"  # zlib's output starts with "x", and no JSON text does.
_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), check_circular=False).encode


def to_bytes(text: str) -> bytes:
    return text.encode("utf-8", "surrogatepass")


def to_text(data: bytes) -> str:
    return data.decode("utf-8", "surrogatepass")


def dump(value: object) -> bytes:
    return b"null" if value is None else _encode(value).encode("utf-8", "surrogatepass")


def pack(text: bytes) -> bytes:
    """Compress JSON text if it is long."""
    return zlib.compress(text, 1) if len(text) >= _COMPRESS_FROM else text


def pack_or_warn(value: object, what: str, name: str) -> bytes | None:
    """``dump`` and ``pack`` an optional record. Returns None if it is not JSON."""
    try:
        return pack(dump(value))
    except (TypeError, ValueError, RecursionError) as error:
        LOG.warning("Leaving out the %s %s: %s", what, quoted(name), printable(error))
        return None


def load(body: bytes, what: str, name: object) -> Any:
    """Undo ``dump`` and ``pack``. ``what`` and ``name`` say where any damage is."""
    try:
        return json.loads(to_text(zlib.decompress(body) if body[:1] == _ZLIB_MARK else body))
    except (ValueError, zlib.error):
        raise Unavailable(
            f"The ledger's {what} {quoted(name)} is damaged. Restore the ledger from a backup."
        ) from None


def split(body: bytes) -> list[bytes]:
    if len(body) <= PART_BYTES:
        return [body]
    return [body[start : start + PART_BYTES] for start in range(0, len(body), PART_BYTES)]


def batches(sized: Iterable[tuple[T, int]], most: int) -> Iterator[list[T]]:
    """Group (value, bytes) pairs into lists of at most ``most`` values and about BATCH_BYTES."""
    batch: list[T] = []
    total = 0
    for value, size in sized:
        batch.append(value)
        total += size
        if len(batch) >= most or total >= BATCH_BYTES:
            yield batch
            batch, total = [], 0
    if batch:
        yield batch
