"""What a host's entry takes from the report around it."""

from typing import Any, NamedTuple


class Origin(NamedTuple):
    report: dict[str, Any]
    backend: str  # the cluster's name, or else the agent's
    zone: str | None
    over_subscription: float  # for thin pools that state none
    cluster_member: str | None = None  # the agent, if it reports for a cluster
