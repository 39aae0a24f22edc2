"""Tries each kind of request that Billet makes of Nova and Placement, to see that it is allowed."""

import datetime
import functools
from typing import Any

from scheduler.nova.apis import Apis
from scheduler.nova.shadow.activity import NODE, NovaActivity
from scheduler.nova.translate.wire import ALLOCATION_VERSION
from scheduler.rest.placement_client import Placement, Refused
from scheduler.shadow.incompatibility import Incompatibility, Permissions

NOTHING = "00000000-0000-4000-8000-000000000000"  # No record has this UUID.
_PROVIDER_PARTS = ("inventories", "traits", "allocations", "aggregates", "usages")


class _NovaProbe(NovaActivity):
    def first(self, path: str, key: str, **query: Any) -> Any:
        return self._field(self._get(path, False, limit=1, **query), key)


def permissions(apis: Apis, settings: Any) -> tuple[list[Incompatibility], bool]:
    """The permissions that are missing, and whether the cloud can be read in spite of them."""
    nova, placement, needed = _NovaProbe(apis.nova.adapter), apis.placement, Permissions()
    for name, path, key, query in [
        ("list hypervisors", "/os-hypervisors/detail", "hypervisors", {}),
        ("list every project's servers", "/servers", "servers", {"all_tenants": 1}),
        ("list server groups", "/os-server-groups", "server_groups", {"all_projects": 1}),
        ("list flavors", "/flavors/detail", "flavors", {}),
    ]:
        needed.attempt(f"Nova: {name}", functools.partial(nova.first, path, key, **query))
    needed.attempt("Nova: list aggregates", nova.aggregates)
    servers = needed.attempt(
        "Nova: show every project's servers",
        lambda: nova.first("/servers/detail", "servers", all_tenants=1),
    )
    if any("name" in server and NODE not in server for server in servers or ()):
        needed.lack("Nova: show servers' hosts", "Nova leaves them out of its answers")
    providers = needed.attempt("Placement: list providers", placement.providers)
    for provider in (providers or [])[:1]:
        for part in _PROVIDER_PARTS:
            read = functools.partial(placement.read, provider.uuid, part)
            needed.attempt(f"Placement: read a provider's {part}", read)
    for name, path in [
        ("read a server's allocations", f"/allocations/{NOTHING}"),
        ("list traits", "/traits?associated=true"),
        ("list resource classes", "/resource_classes"),
        ("list candidates", "/allocation_candidates?resources=VCPU:1&limit=1"),
    ]:
        needed.attempt(f"Placement: {name}", functools.partial(placement.request, "GET", path))
    can_read = not needed.missing

    needed.attempt("Nova: list services", nova.compute_services)
    if settings.shadow:
        now = datetime.datetime.now(datetime.timezone.utc)
        needed.attempt("Nova: list migrations", lambda: list(nova.migrations(now)))
    else:
        needed.attempt("Placement: write allocations", lambda: _write_nothing(placement))
    return needed.missing, can_read


def _write_nothing(placement: Placement) -> None:
    """Placement checks its policy first, and then rejects a write that names no consumer."""
    try:
        placement.request("POST", "/allocations", {}, ALLOCATION_VERSION)
    except Refused as refusal:
        if refusal.status != 400:
            raise
