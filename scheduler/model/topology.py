"""What operators set: aggregates of hosts, and groups of consumers."""

import dataclasses
from collections.abc import Mapping
from typing import NamedTuple

from scheduler.model.journal import Document

# Aggregate metadata that the scheduler itself reads.
ZONE_KEY = "availability_zone"
STRICT_KEY = "aggregate_image_filter_strict_isolation"
SHARED_KEY = "shared_capacity"
POOLS_KEY = "covers:pools"
CAP_KEY = "max_instances_per_host"
TENANT_PREFIX = "filter_tenant_id"
FENCE_PREFIX = "exclusive_image:"
MULTIPLIER_SUFFIX = "_multiplier"
# An image that is only partly known has this property. It holds patterns for the keys that the
# caller would have seen, so a missing key that matches one is known to be absent.
KNOWN_KEYS = "billet:known_keys"

POLICIES = tuple(
    scope + policy
    for scope in ("", "aggregate-")
    for policy in ("affinity", "anti-affinity", "soft-affinity", "soft-anti-affinity")
)

TRUE_WORDS = frozenset(["1", "t", "true", "on", "y", "yes"])
FALSE_WORDS = frozenset(["0", "f", "false", "off", "n", "no"])


def is_true(value: object) -> bool:
    """OpenStack's reading of a boolean: anything but a true word is false."""
    return str(value).strip().lower() in TRUE_WORDS


def split_values(text: str) -> frozenset[str]:
    """The values in a comma-separated metadata entry."""
    return frozenset(value.strip() for value in text.split(",")) - {""}


def covering_names(host: str) -> tuple[str, ...]:
    """The names by which an aggregate may list a pool.

    They are ``host@backend#pool``, ``host@backend`` and ``host``.
    """
    backend = host.partition("#")[0]
    return tuple(dict.fromkeys((host, backend, backend.partition("@")[0])))


# Aggregates are compared by identity. An edit makes a new object, so cached results that depend on
# the old one no longer match.
@dataclasses.dataclass(frozen=True, eq=False, slots=True)
class Aggregate:
    name: str
    hosts: tuple[str, ...] = ()
    metadata: Mapping[str, str] = dataclasses.field(default_factory=dict)
    level: str | None = None
    enabled: bool = True
    reason: str | None = None
    # The UUID for each member that is a node's name, so that a renamed node stays a member.
    pins: Mapping[str, str] = dataclasses.field(default_factory=dict)

    @property
    def zone(self) -> str | None:
        return self.metadata.get(ZONE_KEY) or None

    @property
    def shares_capacity(self) -> bool:
        return SHARED_KEY in self.metadata and is_true(self.metadata[SHARED_KEY])

    @property
    def covers_pools(self) -> bool:
        """False keeps an aggregate of hypervisors off the pools on the same machines."""
        return POOLS_KEY not in self.metadata or is_true(self.metadata[POOLS_KEY])

    def to_document(self) -> Document:
        return {
            "hosts": list(self.hosts),
            "metadata": dict(self.metadata),
            "level": self.level,
            "enabled": self.enabled,
            "reason": self.reason,
            "pins": dict(self.pins),
        }

    @classmethod
    def from_document(cls, name: str, document: Document) -> "Aggregate":
        rest = (document[key] for key in ("metadata", "level", "enabled", "reason", "pins"))
        return cls(name, tuple(document["hosts"]), *rest)


class Group(NamedTuple):
    name: str
    policy: str
    level: str | None = None
    max_per_domain: int = 1
    # Tenants that may join it through an item's tenant_groups.
    projects: tuple[str, ...] = ()

    @property
    def by_aggregate(self) -> bool:
        return self.policy.startswith("aggregate-")

    @property
    def soft(self) -> bool:
        return "soft" in self.policy

    @property
    def apart(self) -> bool:
        return "anti" in self.policy

    @property
    def domain_noun(self) -> str:
        return self.level or ("aggregate" if self.by_aggregate else "host")

    def to_document(self) -> Document:
        return {
            "policy": self.policy,
            "level": self.level,
            "max_per_domain": self.max_per_domain,
            "projects": list(self.projects),
        }

    @classmethod
    def from_document(cls, name: str, document: Document) -> "Group":
        rule = (document["policy"], document["level"], document["max_per_domain"])
        return cls(name, *rule, tuple(document["projects"]))
