"""How Billet's names become Placement's UUIDs. Changing any of this orphans existing records."""

import functools
import hashlib
import re
import uuid

SHARING_TRAIT = "MISC_SHARES_VIA_AGGREGATE"

# Placement's aggregates are bare UUIDs, and its providers have no owner. So the first eight
# digits of an aggregate that Billet made say what it stands for, and anyone can tell them from
# the rest with no stored state.
AGGREGATE_COPY = "b111e7a0"  # The aggregate is the copy of one of Billet's.
AGENT_MARK = "b111e7a1"  # It holds the providers that one agent keeps.
TRAIT_MARK = "b111e7a2"  # It holds the providers on which an agent set one trait.

UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_NAMESPACE = uuid.UUID("b111e700-7c1e-4d0b-9a55-0f6d2c3e8b41")


def is_uuid(name: str) -> bool:
    """Whether this is a UUID as Ironic and Placement write one."""
    return UUID.fullmatch(name) is not None


def consumer(name: str) -> str:
    return name if is_uuid(name) else _derived("consumer", name)


def pool(name: str) -> str:
    return _derived("pool", name)


def aggregate(purpose: str, name: str) -> str:
    """``purpose`` is AGGREGATE_COPY, AGENT_MARK or TRAIT_MARK."""
    return purpose + _derived(purpose, name)[len(purpose) :]


@functools.lru_cache(maxsize=2**17)
def _derived(kind: str, name: str) -> str:
    """What ``uuid.uuid5`` gives, except that a name may have a lone surrogate."""
    text = f"{kind}:{name}".encode("utf-8", "surrogatepass")
    digest = hashlib.sha1(_NAMESPACE.bytes + text, usedforsecurity=False).digest()
    return str(uuid.UUID(bytes=digest[:16], version=5))
