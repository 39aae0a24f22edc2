"""Copies Nova's server groups into Billet, under the names in ``translate.group_names``."""

import contextlib
from collections.abc import Iterable, Mapping, Sequence

from scheduler.model.errors import Conflict, NotFound, NoValidHost
from scheduler.model.host import KINDS
from scheduler.model.journal import Document
from scheduler.model.text import quoted
from scheduler.nova.apis import Nova
from scheduler.nova.records import ServerGroup
from scheduler.nova.scheduler_api import OWNER, PREFIX, SchedulerAPI
from scheduler.nova.translate.group_names import operators_groups
from scheduler.rest.names import is_uuid


class ServerGroupSync:
    """``unchecked`` says that no nova-compute checks a server group's policy again."""

    def __init__(
        self, scheduler: SchedulerAPI, nova: Nova, levels: Sequence[str], unchecked: bool = False
    ) -> None:
        self._unchecked = unchecked
        self._scheduler = scheduler
        self._nova = nova
        self._levels = levels

    def prepare(
        self, group: ServerGroup | None, spread_by: Sequence[str] = (), kind: str = "compute"
    ) -> list[str]:
        """Create the copies that a new member of a kind joins, fill them, and return their names.

        ``spread_by`` applies to the whole group, for as long as that has members. Otherwise a
        server booted without the hint could undo what the others asked for.
        """
        for level in spread_by:
            if level not in self._levels:
                raise NoValidHost("no_match", f"{quoted(level)} is not in [nova] spread_levels")
        if group is None:
            if spread_by:
                raise NoValidHost("group_policy", "the hint spread_by needs a server group")
            return []
        base = PREFIX + group.uuid
        copies = {
            f"{base}:{level}": {"policy": f"aggregate-{group.policy}", "level": level}
            for level in self._levels
            if level in spread_by or self._has_members(f"{base}:{level}")
        }
        by_kind = dict.fromkeys(KINDS, list(copies) or [base])
        if copies and group.policy == "affinity" and not self._unchecked:
            # nova-compute fails the build of a member on any other host than the group's. Nodes
            # share one nova-compute, but virtual machines must keep the policy between hosts too.
            by_kind["compute"] = [base, *copies]
        claims = self._scheduler.claims(group.members)
        if any(base in by_kind[each] for each in {kind, *(c["kind"] for c in claims.values())}):
            copies[base] = {"policy": group.policy}
        for name, rule in copies.items():
            if not self._scheduler.named("get_groups", name):
                with contextlib.suppress(Conflict):  # Another scheduler made it and filled it.
                    self._scheduler.call(
                        "set_group", name=name, max_per_domain=group.max_per_host, **rule
                    )
        self._regroup(claims.values(), by_kind)
        return by_kind[kind]

    def resync(self) -> None:
        """Count the members of every server group, and drop the copies of those that are gone."""
        listed = set()
        for group in self._nova.server_groups():
            listed.add(group.uuid)
            if self._scheduler.claims(group.members):
                self.prepare(group)
        for name, copy in self._scheduler.copies("get_groups").items():
            uuid = name.split(":")[1]
            if copy["members"] and not self._nova.is_admin:
                continue  # To such a user, another project's group looks like a deleted one.
            # The listing is paged by offset, so it can miss a group while another is deleted.
            if uuid not in listed and is_uuid(uuid) and not self._nova.has_server_group(uuid):
                with contextlib.suppress(NotFound, Conflict):
                    if copy["members"]:  # A copy that was empty keeps any that have just joined.
                        members = self._scheduler.listing("get_claims", "consumer", group=name)
                        self._regroup(members, {})
                    self._scheduler.call("delete_group", name=name)

    def _has_members(self, name: str) -> bool:
        group = self._scheduler.named("get_groups", name)
        return bool(group and group["members"])

    def _regroup(self, claims: Iterable[Document], by_kind: Mapping[str, list[str]]) -> None:
        """Put each claim in the copies for its kind, and take it out of any others."""
        changes = []
        for claim in claims:
            groups = sorted([*operators_groups(claim["groups"]), *by_kind.get(claim["kind"], ())])
            if claim["owner"] == OWNER and groups != sorted(claim["groups"]):
                changes.append({"consumer": claim["consumer"], "groups": groups})
        self._scheduler.amend(changes)
