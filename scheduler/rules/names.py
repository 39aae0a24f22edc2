"""Methods that help a person with names: those of nodes, and those that look like slips."""

import functools
import re
from collections.abc import Iterable, Iterator, Sequence

from scheduler.model import fields, limits
from scheduler.model.request import Item, Request, parse_request
from scheduler.model.text import quoted
from scheduler.rules import snapshots
from scheduler.rules.call import Call, Outcome
from scheduler.rules.registry import rpc_method
from scheduler.state.state import State

_MOST_WARNINGS = 5
# Keystone's ids are UUIDs without dashes, or for a federated project a longer hash.
_PROJECT_ID = re.compile(r"[0-9a-f]{32}|[0-9a-f]{64}|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_FRONT_ENDS = ("nova", "cinder")


@rpc_method()
def get_node_names(state: State, call: Call, hosts: object) -> Outcome:
    found = map(state.fleet.hosts.get, fields.names(hosts, "hosts", limits.HOSTS))
    return Outcome({host.name: host.node_name for host in found if host and host.node_name})


@rpc_method(parse=functools.partial(parse_request, question=True))
def check_request(state: State, call: Call, request: object, *, parsed: Request) -> Outcome:
    # Until the reports are in, a host that is not known may well exist.
    is_ready = state.readiness.waiting(call.now) is None
    unmatched = list(dict.fromkeys(_unmatched_hints(state, parsed.items))) if is_ready else []
    shown = unmatched[:_MOST_WARNINGS]

    def warnings(source: State) -> list[str]:
        found = project_warnings(source, (i.project_id for i in parsed.items if i.project_id))
        found += [_hint_warning(source, hint, name) for hint, name in shown]
        if rest := len(unmatched) - len(shown):
            found.append(f"{rest} more names in hints match no host")
        return found

    # To find the nearest name costs about a microsecond for each known one.
    cost = len(shown) * (len(state.fleet.hosts) + len(state.claims))
    return snapshots.answer(state, cost, warnings)


def project_warnings(state: State, projects: Iterable[str]) -> list[str]:
    """Nova and Cinder send a project's id, so a rule about its name would never apply."""
    names = {project for project in projects if not _PROJECT_ID.fullmatch(project)}
    if not names:
        return []
    sent = {c.item.project_id for c in state.claims.values() if c.owner in _FRONT_ENDS}
    if not sent and not any(sender.host == "nova" for sender in state.agent_reports.by_sender):
        return []
    return [
        f"project {quoted(name)} is not an id, and Nova and Cinder know projects only by id; "
        "'openstack project show' gives it"
        for name in sorted(names - sent)[:_MOST_WARNINGS]
    ]


def _unmatched_hints(state: State, items: Sequence[Item]) -> Iterator[tuple[str, str]]:
    own = {consumer for item in items for consumer in item.consumers}
    for item in items:
        for hint, names in item.hints.items():
            for name in names:
                if hint in ("force_hosts", "ignore_hosts"):
                    matches = state.fleet.covers_any(name)
                else:
                    matches = name in own or name in state.fleet.consumer_hosts
                if not matches:
                    yield hint, name


def _hint_warning(state: State, hint: str, name: str) -> str:
    fleet, opening = state.fleet, f"{hint}: {quoted(name)}"
    if hint not in ("force_hosts", "ignore_hosts"):
        if fleet.covered(name):
            return f"{opening} is a host, but this hint names consumers"
        return f"{opening} is on no host{fields.guess(name, fleet.consumer_hosts)}"
    if name in fleet.aggregates:
        return f"{opening} is an aggregate, and matches no host"
    return f"{opening} matches no host{fields.guess(name, [*fleet.hosts, *fleet.node_uuids])}"
