"""Stops new placements on the hosts that a plan drains."""

import shlex
from collections.abc import Sequence

from scheduler.client import SchedulerClient
from scheduler.model.topology import covering_names

REASON = "drained by billet plan apply"


def close(client: SchedulerClient, names: Sequence[str]) -> list[str]:
    """Disable these aggregates, back ends and hosts. Returns the commands that undo that.

    What an operator has disabled already keeps its reason, and is not theirs to undo here.
    """
    undo, named = [], set(names)
    for aggregate in client.iter_aggregates():
        if aggregate["name"] not in named:
            continue
        if aggregate["enabled"]:
            client.update_aggregate(aggregate["name"], enabled=False, reason=REASON)
        if aggregate["enabled"] or aggregate["disabled_reason"] == REASON:
            undo.append(f"billet aggregate enable {shlex.quote(aggregate['name'])}")
    # A name may be both an aggregate's and a host's, and a plan then drains both.
    for host in client.iter_hosts():
        if named.isdisjoint([*covering_names(host["name"]), host["name"], host["node_name"]]):
            continue
        if host["enabled"]:
            client.set_host(host["name"], False, REASON)
        if host["enabled"] or host["disabled_reason"] == REASON:
            undo.append(f"billet host enable {shlex.quote(host['name'])}")
    return undo
