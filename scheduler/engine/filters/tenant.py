"""Hosts kept for certain tenants, by ``filter_tenant_id`` metadata."""

from typing import Any

from scheduler.engine.filters.metadata import MetadataFilter
from scheduler.engine.fleet.view import Hosts
from scheduler.model.request import Item
from scheduler.model.topology import TENANT_PREFIX


class AggregateMultiTenancyIsolation(MetadataFilter):
    def question(self, hosts: Hosts, item: Item) -> str | None:
        if not hosts.context.fleet.metadata:
            return None
        return item.project_id or ""

    def refusal(self, metadata: dict[str, frozenset[str]], question: Any) -> str | None:
        # A value has a limited length, so long lists go under keys with any suffix.
        lists = [projects for key, projects in metadata.items() if key.startswith(TENANT_PREFIX)]
        if lists and not any(question in projects for projects in lists):
            return "is kept for other projects"
        return None
