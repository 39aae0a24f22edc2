"""The fleet and the ledger, written as a scenario that rebuilds them."""

import base64
import dataclasses
import json
import zlib
from collections.abc import Iterator
from typing import Any

from scheduler.engine.context import Profile
from scheduler.engine.fleet.table import FAILED_AT, FAILED_BUILDS
from scheduler.model import fields
from scheduler.model.claim import Claim
from scheduler.model.host import HostState
from scheduler.model.journal import Document
from scheduler.model.reports import write_report
from scheduler.rules.call import Call, Outcome
from scheduler.rules.registry import rpc_method
from scheduler.state.state import State

_CLAIMS_PER_STEP = 1000


@rpc_method()
def get_snapshot(state: State, call: Call, compressed: object = False) -> Outcome:
    packed = fields.optional(fields.flag, compressed, "compressed")
    state.require_ready(call.now)
    snapshot = state.snapshot()

    def finish() -> Document | str:
        heading, steps = _heading(snapshot, call), _steps(snapshot, call)
        return _compressed(heading, steps) if packed else {**heading, "steps": list(steps)}

    return Outcome.later(finish)


def _compressed(heading: Document, steps: Iterator[Document]) -> str:
    """Each step is encoded by itself, because no other thread runs during one ``json.dumps``."""
    before_steps = json.dumps(heading).removesuffix("}")
    text = f'{before_steps}, "steps": [{", ".join(map(json.dumps, steps))}]}}'
    return base64.b64encode(zlib.compress(text.encode())).decode()


def _steps(state: State, call: Call) -> Iterator[Document]:
    # Sizes and moves come before the aggregates and switches that might now forbid them.
    yield from _groups(state)
    yield from _reports(state, call)
    yield from _claims(state)
    yield from _topology(state)
    yield from _disabled_hosts(state)
    yield from _reservations(state, call.now)


def _heading(state: State, call: Call) -> Document:
    settings = state.settings._asdict()
    config = {
        "scheduler": {"claim_ttl": settings.pop("claim_ttl")},
        "DEFAULT": settings,
        "filter_scheduler": _options(call.profile),
    }
    if named := call.profile.named:
        config["profiles"] = {name: _options(profile) for name, profile in named.items()}
    return {"name": "Snapshot", "config": config}


def _options(profile: Profile) -> Document:
    return {name: value for name, value in profile.options.items() if value is not None}


def _groups(state: State) -> Iterator[Document]:
    for name, group in sorted(state.fleet.groups.items()):
        yield {"set_group": {"name": name, **group.to_document()}}


def _reports(state: State, call: Call) -> Iterator[Document]:
    now = call.now
    failures_since = now - call.profile.options["build_failure_time"]

    def as_it_stands(host: HostState) -> HostState:
        table = state.fleet.tables[host.kind]
        row = table.rows[host.name]
        recent = table.read(FAILED_AT)[row] > failures_since
        failed_builds = int(table.read(FAILED_BUILDS)[row]) if recent else 0
        if failed_builds != host.failed_builds:
            host = dataclasses.replace(host, failed_builds=failed_builds)
        if (
            host.name in state.claim_cache.released_nodes.since
            and host.figures.provision_state == "available"
        ):
            host = dataclasses.replace(
                host, figures=host.figures._replace(provision_state="deleting")
            )
        return host if state.fleet.is_up(host.name, now) else dataclasses.replace(host, down=True)

    for latest in state.agent_reports.by_sender.values():
        hosts = [
            as_it_stands(h)
            for h in latest.hosts.values()
            if state.agent_reports.source(h.name) is latest
        ]
        if hosts:
            yield {"update_service_capabilities": write_report(latest.report, hosts)}


def _claims(state: State) -> Iterator[Document]:
    """Every claim comes back confirmed. What reports do not show yet is still subtracted."""
    claims = [state.claims[consumer] for consumer in sorted(state.claims)]
    for start in range(0, len(claims), _CLAIMS_PER_STEP):
        batch = claims[start : start + _CLAIMS_PER_STEP]
        yield {"adopt_claims": {"claims": [_adoption(state, claim) for claim in batch]}}
    grown = [
        c for c in claims if state.claim_cache.usage.unreported(c.host, c.consumer, growth=True)
    ]
    for start in range(0, len(grown), _CLAIMS_PER_STEP):
        batch = grown[start : start + _CLAIMS_PER_STEP]
        sizes = [{"consumer": c.consumer, "resources": dict(c.item.resources)} for c in batch]
        yield {"amend_claims": {"claims": sizes}}
    for claim in claims:
        if claim.moving_to:
            item = (claim.moving_item or claim.item).to_document()
            item = {key: item[key] for key in ("resources", "extra_specs", "parts") if key in item}
            move = {"consumer": claim.consumer, "host": claim.moving_to, "force": True}
            yield {"move_claim": {**move, "item": item}}


def _adoption(state: State, claim: Claim) -> Document:
    usage = state.claim_cache.usage
    entry: dict[str, Any] = {"consumer": claim.consumer, "host": claim.host}
    entry.update(claim.item.to_document())
    entry.pop("shared_resources", None)  # A simulation has no Placement to allocate them.
    held = usage.held(claim.host, claim.consumer) or {}
    if growth := usage.unreported(claim.host, claim.consumer, growth=True):
        reported = {name: amount - growth.get(name, 0) for name, amount in held.items()}
        entry["resources"] = {name: n for name, n in reported.items() if n > 0} or entry[
            "resources"
        ]
    if usage.unreported(claim.host, claim.consumer, growth=False):
        entry["unreported"] = True
    if claim.size_unknown:
        entry["size_unknown"] = True
    if claim.parts_taken:
        entry["parts_taken"] = claim.parts_taken.to_document()
    if claim.owner:
        entry["owner"] = claim.owner
    return entry


def _topology(state: State) -> Iterator[Document]:
    for name, aggregate in sorted(state.fleet.aggregates.items()):
        given = {"hosts": list(aggregate.hosts), "metadata": dict(aggregate.metadata)}
        yield {"set_aggregate": {"name": name, **given, "level": aggregate.level}}
        if not aggregate.enabled:
            yield {"update_aggregate": {"name": name, "enabled": False, "reason": aggregate.reason}}


def _disabled_hosts(state: State) -> Iterator[Document]:
    for name, reason in sorted(state.fleet.disabled.items()):
        if state.agent_reports.source(name):
            yield {"set_host": {"name": name, "enabled": False, "reason": reason}}


def _reservations(state: State, now: float) -> Iterator[Document]:
    """These come last, so that no slot moves because of what the scenario has yet to set up."""
    reservations = state.reservations
    for name, reservation in sorted(reservations.by_name.items()):
        ends_at = reservations.ends_at.get(name)
        arguments = {
            "name": name,
            "request": {"items": [item.to_document() for item in reservation.items]},
            "project_id": reservation.project_id,
            "ttl": None if ends_at is None else max(round(ends_at - now, 3), 0.001),
            "slots": [
                {key: value for key, value in slot.to_document().items() if key != "reservation"}
                for slot in reservations.slots_of(name)
            ],
        }
        yield {"set_reservation": arguments}
