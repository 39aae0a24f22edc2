"""A count and checksum of the rows' names, which each commit leaves in the head's token.

A reader can then tell whether the rows are the ones that belong with the head. The token carries
them because every commit writes it anyway, and every release takes it for an opaque string.
"""

import secrets
import zlib
from collections.abc import Iterable, Mapping
from typing import NamedTuple

_MARK = "r"  # A token without a checksum is all hexadecimal digits.


class Checksum(NamedTuple):
    rows: int = 0
    total: int = 0  # The sum of the names' CRCs, in 32 bits.

    @classmethod
    def in_token(cls, token: str) -> "Checksum | None":
        return cls(int(token[1:8], 16), int(token[8:16], 16)) if token.startswith(_MARK) else None


def new_token(checksum: Checksum | None) -> str:
    """32 characters that no other commit has."""
    if checksum is None:
        return secrets.token_hex(16)
    return f"{_MARK}{checksum.rows:07x}{checksum.total:08x}{secrets.token_hex(8)}"


class RowNames:
    """Which rows exist. With this, a writer knows the next checksum without asking the database."""

    def __init__(self, names: Iterable[bytes] = ()) -> None:
        self._hashes: set[int] = set()
        self.checksum = Checksum()
        self.apply(dict.fromkeys(names, True))

    def after(self, written: Mapping[bytes, object]) -> Checksum:
        """The checksum once these rows are written. One whose value is None is deleted."""
        rows, total = self.checksum
        for name, value in written.items():
            exists = hash(name) in self._hashes
            if value is not None and not exists:
                rows += 1
                total += zlib.crc32(name)
            elif value is None and exists:
                rows -= 1
                total -= zlib.crc32(name)
        return Checksum(rows, total % 2**32)

    def apply(self, written: Mapping[bytes, object]) -> None:
        self.checksum = self.after(written)
        for name, value in written.items():
            if value is None:
                self._hashes.discard(hash(name))
            else:
                self._hashes.add(hash(name))
