"""Alternates for a caller that may take one later without asking."""

from collections.abc import Iterable

from scheduler.engine.affinity.domains import domains_of
from scheduler.model.journal import Document
from scheduler.state.state import State


def standbys(state: State, groups: Iterable[str], selection: Document) -> list[str]:
    """Those in the chosen host's domains: by then another member may have filled any other."""
    fleet = state.fleet
    found = (fleet.groups[name] for name in groups if name in fleet.groups)
    hard = [domains_of(fleet, group) for group in found if not group.soft]
    return [
        host
        for host in selection["alternates"]
        if all({*domains.of(host)} == {*domains.of(selection["host"])} for domains in hard)
    ]
