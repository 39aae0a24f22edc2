"""What a host's entry takes from the report around it."""

from typing import Any, NamedTuple


class Origin(NamedTuple):
    report: dict[str, Any]
    # The cluster's name if there is a cluster, or else the agent's.
    backend: str
    zone: str | None
    # The ratio for thin pools that state none.
    over_subscription: float
    # The agent's name, if it reports for a cluster.
    cluster_member: str | None = None
