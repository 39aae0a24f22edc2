"""Alternates for a caller that may take one later without asking."""

from collections.abc import Iterable

from scheduler.engine.affinity.domains import domains_of
from scheduler.model.journal import Document
from scheduler.state.state import State


def safe_alternates(state: State, groups: Iterable[str], selection: Document) -> list[str]:
    """The selection's alternates that are in the same domains as its host.

    By the time that the caller takes an alternate, another member of one of these groups may have
    filled any other domain.
    """
    fleet = state.fleet
    found = (fleet.groups[name] for name in groups if name in fleet.groups)
    hard = [domains_of(fleet, group) for group in found if not group.soft]
    return [
        host
        for host in selection["alternates"]
        if all({*domains.of(host)} == {*domains.of(selection["host"])} for domains in hard)
    ]
