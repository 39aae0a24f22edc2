"""Listings of claims, hosts and agents."""

import heapq
import itertools
import math
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import TypeVar

from scheduler.engine.fleet.sorted_names import SortedNames
from scheduler.engine.parts.view import PartsView
from scheduler.engine.queries.host_parts import host_parts
from scheduler.model import fields, limits
from scheduler.model.claim import CONFIRMED, HELD, Claim
from scheduler.model.errors import NotFound
from scheduler.model.host import KINDS, HostState
from scheduler.model.journal import Document
from scheduler.model.text import quoted
from scheduler.model.topology import Aggregate
from scheduler.rules import snapshots, summary_rows
from scheduler.rules.call import Call, Outcome
from scheduler.rules.known_names import KnownNames
from scheduler.rules.registry import rpc_method
from scheduler.rules.summary_rows import HostRows
from scheduler.state.reports.latest_report import LatestReport
from scheduler.state.state import State

T = TypeVar("T")

# Roughly how many microseconds one row of a listing takes.
_CLAIM_COST = 3
_AGENT_COST = 5
_HOST_COST = 15
_PARTS_FIELDS = ("parts_taken", "moving_parts")


def page(names: Iterable[str], limit: object, marker: object) -> list[str]:
    most = fields.optional(fields.whole, limit, "limit")
    after = fields.optional(fields.text, marker, "marker")
    later = names if after is None else (name for name in names if name > after)
    return sorted(later) if most is None else heapq.nsmallest(most, later)


def _in_order(
    order: SortedNames,
    known: Mapping[str, T],
    wanted: Callable[[T], bool],
    limit: object,
    marker: object,
) -> list[str]:
    """A page, read off an index. All the pages together cost one pass over the names."""
    later = order.after(fields.optional(fields.text, marker, "marker"), known)
    matching = (name for name in later if wanted(known[name]))
    return list(itertools.islice(matching, fields.whole(limit, "limit")))


def _page_length(names: Collection[object], limit: object) -> int:
    """The most rows that a page can have."""
    most = fields.optional(fields.whole, limit, "limit")
    return len(names) if most is None else min(most, len(names))


def page_or_one(
    known: Mapping[str, object], noun: str, limit: object, marker: object, name: object
) -> list[str]:
    return page(known if name is None else [existing(known, noun, name)], limit, marker)


def existing(known: Mapping[str, object], noun: str, value: object) -> str:
    name = fields.name(value, "name")
    if name not in known:
        raise NotFound(f"{noun} {quoted(name)} does not exist")
    return name


@rpc_method()
def get_claims(
    known: State,
    call: Call,
    limit: object = None,
    marker: object = None,
    consumers: object = None,
    host: object = None,
    group: object = None,
    state: object = None,
    owner: object = None,
    project_id: object = None,
    aggregate: object = None,
) -> Outcome:
    scopes = _scopes(known, consumers, host, group, aggregate)
    names = _matching_claims(known, scopes, state, owner, project_id, limit, marker)
    return _claim_listing(known, call, names, limit, marker)


@rpc_method()
def find_claims(
    known: State,
    call: Call,
    limit: object = None,
    marker: object = None,
    consumers: object = None,
    host: object = None,
    group: object = None,
    state: object = None,
    owner: object = None,
    project_id: object = None,
    aggregate: object = None,
) -> Outcome:
    """``get_claims`` for people: it refuses unknown names, and names nodes."""
    claims, fleet = known.claims, known.fleet
    scopes = _scopes(known, consumers, host, group, aggregate)
    names = _matching_claims(known, scopes, state, owner, project_id, limit, marker)
    if names:
        return _claim_listing(known, call, names, limit, marker, with_node_names=True)

    page((), limit, marker)  # This checks them.
    if host is not None and fleet.resolve(str(host)) not in fleet.hosts:
        known.require_ready(call.now)
    given = {"host": host, "aggregate": aggregate, "group": group}
    # Only claims make these names known, and a later page may find the last of them gone.
    if marker is None:
        given |= {"owner": owner, "project": project_id}
        if isinstance(consumers, list) and consumers and claims.keys().isdisjoint(consumers):
            given["consumer"] = consumers[0]
    known_names = KnownNames(known)

    def none_or_refusal() -> list[Document]:
        for noun, name in given.items():
            if name is not None:
                known_names.require(noun, str(name))
        return []

    return Outcome.later(none_or_refusal)


def _claims_in(state: State, aggregate: Aggregate) -> set[str]:
    """The consumers on an aggregate's hosts, including members that have not reported."""
    hosts = {*state.fleet.hosts_in(aggregate), *aggregate.pins.values()}
    hosts.update(member for member in aggregate.hosts if member not in state.fleet.hosts)
    return {consumer for host in hosts for consumer in _claims_on(state, host)}


def _claims_on(state: State, host: str) -> list[str]:
    there = (state.claims.get(consumer) for consumer in state.claim_cache.usage.consumers(host))
    return [c.consumer for c in there if c and host in (c.host, c.moving_to)]


def _scopes(
    known: State, consumers: object, host: object, group: object, aggregate: object
) -> list[Iterable[str]]:
    """The consumers that match each of the filters for which the state has an index."""
    scopes: list[Iterable[str]] = []
    if consumers is not None:
        scopes.append(fields.names(consumers, "consumers", limits.CONSUMERS_PER_REQUEST))
    if host is not None:
        scopes.append(_claims_on(known, known.fleet.resolve(fields.name(host, "host"))))
    if group is not None:
        scopes.append(known.fleet.group_members.get(fields.name(group, "group"), ()))
    if aggregate is not None:
        found = known.fleet.aggregates.get(fields.name(aggregate, "aggregate"))
        scopes.append(_claims_in(known, found) if found else ())
    return scopes


def _matching_claims(
    known: State,
    scopes: list[Iterable[str]],
    state: object,
    owner: object,
    project_id: object,
    limit: object,
    marker: object,
) -> Collection[str]:
    """The consumers that match. Some or all of those that are not on the page may be left out."""
    claims = known.claims
    in_state = None if state is None else fields.choice(state, "state", (HELD, CONFIRMED))
    of_owner = fields.optional(fields.name, owner, "owner")
    project = fields.optional(fields.name, project_id, "project_id")

    def wanted(claim: Claim) -> bool:
        return in_state in (None, claim.state) and of_owner in (None, claim.owner)

    if limit is not None and not scopes and project is None:
        return _in_order(known.claim_order, claims, wanted, limit, marker)
    found: Iterable[Claim] = claims.values()
    if scopes:
        found = (claims[c] for c in set(scopes[0]).intersection(*scopes[1:]) if c in claims)
    elif not (project or in_state or of_owner):
        return claims
    if project:
        found = [claim for claim in found if claim.item.project_id == project]
    return [claim.consumer for claim in found if wanted(claim)]


def _claim_listing(
    known: State,
    call: Call,
    names: Collection[str],
    limit: object,
    marker: object,
    with_node_names: bool = False,
) -> Outcome:
    hosts = known.fleet.hosts

    def row(claim: Claim, deadline: float | None) -> Document:
        found = _claim_row(claim, deadline, call.now)
        if with_node_names and claim.item.kind == "baremetal":
            nodes = (
                hosts[name] for name in (claim.host, claim.moving_to) if name and name in hosts
            )
            if node_names := {node.name: node.node_name for node in nodes if node.node_name}:
                found["node_names"] = node_names
        return found

    claims, deadline_of = known.claims, known.claim_cache.deadlines.get
    if _CLAIM_COST * _page_length(names, limit) <= snapshots.SHORT:
        return Outcome([row(claims[c], deadline_of(c)) for c in page(names, limit, marker)])
    # These rows need nothing but claims and deadlines, which cost far less than a whole snapshot.
    listed = claims.copy() if names is claims else {name: claims[name] for name in names}
    deadlines = known.claim_cache.deadlines.snapshot()
    hosts = hosts.copy() if with_node_names else {}
    return Outcome.later(
        lambda: [row(listed[c], deadlines.get(c)) for c in page(listed, limit, marker)]
    )


def claim_view(state: State, claim: Claim, now: float) -> Document:
    return _claim_row(claim, state.claim_cache.deadlines.get(claim.consumer), now)


def _claim_row(claim: Claim, deadline: float | None, now: float) -> Document:
    item = claim.item
    shared = {"shared_resources": dict(item.shared_resources)} if item.shared_resources else {}
    new_flavor = claim.moving_item.flavor if claim.moving_item else None
    return {
        "consumer": claim.consumer,
        "host": claim.host,
        "kind": item.kind,
        "resources": dict(item.resources),
        "state": claim.state,
        "groups": list(claim.groups),
        "owner": claim.owner,
        "moving_to": claim.moving_to,
        "project_id": item.project_id,
        "image": dict(item.image) or None,
        "expires_in": None if deadline is None else round(deadline - now, 1),
        **shared,
        **{key: getattr(claim, key).view() for key in _PARTS_FIELDS if getattr(claim, key)},
        **({"size_unknown": True} if claim.size_unknown else {}),
        **({"planned_move": True} if claim.planned_move else {}),
        **({"moving_flavor": new_flavor} if new_flavor not in (None, item.flavor) else {}),
        **{key: value for key, value in item.volume.items() if key == "volume_type_id"},
    }


@rpc_method()
def get_hosts(
    state: State,
    call: Call,
    kind: object = None,
    limit: object = None,
    marker: object = None,
    name: object = None,
) -> Outcome:
    only = None if kind is None else fields.choice(kind, "kind", KINDS)
    if name is not None:
        host = state.host(fields.name(name, "name"), call.now)
        view = {**host_view(state, call, host), "capabilities": dict(host.capabilities)}
        if host.parts:
            view["parts"] = host_parts(PartsView(state.fleet), host, view["free"])
        return Outcome([view] if kind in (None, host.kind) else [])

    names = _host_names(state, only)
    if limit is not None:
        order, known = state.fleet.host_order, state.fleet.hosts
        names = _in_order(order, known, lambda host: only in (None, host.kind), limit, marker)

    def rows(source: State) -> list[Document]:
        context, fleet = call.context(source.fleet), source.fleet
        of_kind = {each: HostRows(source, context.hosts(each)) for each in fleet.tables}
        listed = page(_host_names(source, only), None, marker) if limit is None else names
        hosts = (fleet.hosts[name] for name in listed)
        return [_host_row(source, of_kind[host.kind], host, call.now) for host in hosts]

    return snapshots.answer(state, _HOST_COST * len(names), rows)


def _host_names(state: State, kind: str | None) -> Collection[str]:
    return state.fleet.hosts if kind is None else state.fleet.tables[kind].rows


def host_view(state: State, call: Call, host: HostState) -> Document:
    rows = HostRows(state, call.context(state.fleet).host(host.name))
    return _host_row(state, rows, host, call.now)


def _host_row(state: State, rows: HostRows, host: HostState, now: float) -> Document:
    reasons = (
        state.fleet.disabled.get(host.name),
        host.disabled_reason,
        *(a.reason or f"aggregate {a.name} is disabled" for a in host.aggregates if not a.enabled),
    )
    return {
        **rows.row(host),
        "disabled_reason": next((reason for reason in reasons if reason), None),
        "report_age": _age(state.agent_reports.source(host.name), now),
        "claims": rows.claims(host),
        "traits": sorted(host.traits),
    }


@rpc_method()
def get_agents(state: State, call: Call, limit: object = None, marker: object = None) -> Outcome:
    def rows(source: State) -> list[Document]:
        agents = summary_rows.reports_by_agent(source)
        return [agent_view(agents[name], call.now) for name in page(agents, limit, marker)]

    return snapshots.answer(
        state, _AGENT_COST * _page_length(state.agent_reports.by_sender, limit), rows
    )


def agent_view(parts: list[LatestReport], now: float) -> Document:
    newest = max(parts, key=lambda part: part.received_at)
    sender = newest.report.sender
    return {
        "name": sender.agent,
        "service_name": sender.service_name,
        "host": sender.host,
        "cluster_name": newest.report.cluster_name,
        "up": newest.up_until > now,
        "report_age": _age(newest, now),
        "report_interval": newest.interval or None,
        "hosts": sum(len(part.hosts) for part in parts),
        "rejected": [{"host": host, "reason": why} for p in parts for host, why in p.rejected],
    }


def _age(part: LatestReport | None, now: float) -> float | None:
    return round(now - part.received_at, 1) if part and part.received_at > -math.inf else None
