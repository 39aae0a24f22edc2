"""What a host's entry takes from the report around it."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

from scheduler.model.parts.host import ResourceProvider


class Origin(NamedTuple):
    report: dict[str, Any]
    # The cluster's name if there is a cluster, or else the agent's.
    backend: str
    zone: str | None
    # The ratio for thin pools that state none.
    over_subscription: float
    # The agent's name, if it reports for a cluster.
    cluster_member: str | None = None
    # By aggregate, the report's sharing providers that are in it.
    sharing: Mapping[str, list[ResourceProvider]] = MappingProxyType({})
