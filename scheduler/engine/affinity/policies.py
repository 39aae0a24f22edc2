"""Group policies. Each follows one group's members through a decision, pick by pick."""

import abc
import copy
from collections import Counter
from collections.abc import Collection, Sequence

import numpy as np

from scheduler.engine.affinity.domains import Domains, DomainSet, domains_of
from scheduler.engine.arrays import Floats, Mask, both
from scheduler.engine.fleet.fleet import Fleet
from scheduler.engine.fleet.view import Hosts
from scheduler.model.request import Item
from scheduler.model.topology import Group

# The rank of a host in no domain: below that of any domain, however crowded.
_LAST = 1e7


class GroupPolicy(abc.ABC):
    code = "group_policy"

    def __init__(self, group: Group, domains: Domains) -> None:
        self.group = group
        self.domains = domains
        scope = "Aggregate" if group.by_aggregate else "ServerGroup"
        rule = "AntiAffinity" if group.apart else "Affinity"
        # Explanations show this name, which is Nova's where Nova has the policy.
        self.name = f"{scope}Soft{rule}Weigher" if group.soft else f"{scope}{rule}Filter"
        self.members = 0

    @abc.abstractmethod
    def start_from(self, members: Sequence[Sequence[str]]) -> None:
        """Count in the members so far, each as its hosts with its own first."""

    @abc.abstractmethod
    def count(self, hosts: Sequence[str], step: int = 1) -> None:
        """Count in one more member; or with -1, count it out."""

    @abc.abstractmethod
    def fork(self) -> "GroupPolicy":
        """A copy with the same counts. It is much quicker than counting the members again."""

    def mask(self, kind: str) -> Mask | None:
        """The hosts that may take the next member."""
        return None

    def rank(self, kind: str) -> Floats | None:
        """How much each host is preferred, in whole steps."""
        return None

    def why(self, host: Hosts, item: Item) -> str:
        return f"is in no {self.group.domain_noun}, and group {self.group.name} needs one"

    def drop_columns(self) -> None:  # noqa: B027
        """Free what is kept for each host. A request may name very many groups."""


class _CountingPolicy(GroupPolicy):
    """Counts the members in each domain. A column adds up the ``_value`` of each host's domains."""

    def __init__(self, group: Group, domains: Domains) -> None:
        super().__init__(group, domains)
        self.counts = Counter[str]()
        self._columns: dict[str, Floats] = {}
        self._masks: dict[str, Mask] = {}  # made from the columns, and dropped when they change

    @abc.abstractmethod
    def _value(self, members: int) -> int:
        """What a domain with so many members adds to the column."""

    def start_from(self, members: Sequence[Sequence[str]]) -> None:
        self.members = len(members)
        self.counts.update([domain for hosts in members for domain in self._domains(hosts)])

    def count(self, hosts: Sequence[str], step: int = 1) -> None:
        self.members += step
        for domain in self._domains(hosts):
            before = self.counts[domain]
            self.counts[domain] = before + step
            if not self._columns:
                continue
            change = self._value(before + step) - self._value(before)
            if change:
                for kind, column in self._columns.items():
                    column[self.domains.rows(kind, domain)] += change
                self._masks.clear()

    def fork(self) -> GroupPolicy:
        other = copy.copy(self)
        other.counts = self.counts.copy()
        other._columns = {kind: column.copy() for kind, column in self._columns.items()}
        other._masks = self._masks.copy()
        return other

    def drop_columns(self) -> None:
        self._columns.clear()
        self._masks.clear()

    def _domains(self, hosts: Sequence[str]) -> Collection[str]:
        """A member that is moving within a domain counts there once."""
        of = self.domains.of
        return of(hosts[0]) if len(hosts) == 1 else {d for host in hosts for d in of(host)}

    def _column(self, kind: str) -> Floats:
        if kind not in self._columns:
            values = {domain: self._value(members) for domain, members in self.counts.items()}
            self._columns[kind] = self.domains.column(
                kind, values, -_LAST if self.group.level else 0
            )
        return self._columns[kind]


class AntiAffinity(_CountingPolicy):
    def _value(self, members: int) -> int:
        return -1 if members >= self.group.max_per_domain else 0

    def spare(self, domain: str) -> int:
        return max(0, self.group.max_per_domain - self.counts[domain])

    def mask(self, kind: str) -> Mask | None:
        if kind not in self._masks:
            self._masks[kind] = self._column(kind) == 0
        return self._masks[kind]

    def why(self, host: Hosts, item: Item) -> str:
        for domain in self.domains.of(host.first.name):
            if not self.spare(domain):
                where = f"is in {domain}, which " if self.group.by_aggregate else ""
                return f"{where}already has {self.counts[domain]} of group {self.group.name}"
        return super().why(host, item)


class SoftPolicy(_CountingPolicy):
    def _value(self, members: int) -> int:
        return -members if self.group.apart else members

    def rank(self, kind: str) -> Floats:
        return self._column(kind)

    def occupies(self, domain_set: DomainSet) -> bool:
        """Whether a member in these domains would add no domain to the group's."""
        return bool(domain_set) and all(self.counts[domain] for domain in domain_set)


class Affinity(GroupPolicy):
    def __init__(self, group: Group, domains: Domains) -> None:
        super().__init__(group, domains)
        self._present = Counter[str]()  # members by the domain that they are in now
        self._eventual = Counter[str]()  # members by their domain once every move is done
        self._allowed: frozenset[str] | None = None  # This is None when it must be worked out.
        self._masks: dict[str, tuple[frozenset[str], Mask | None]] = {}
        # By kind, where a first member may go so that the rest of its batch can follow.
        self.openings: dict[str, Mask] = {}

    @property
    def allowed(self) -> frozenset[str]:
        """A newcomer must be with the others whether their moves are confirmed or aborted."""
        if self._allowed is None:
            self._allowed = frozenset(filter(self._has_members, self._present))
        return self._allowed

    def _has_members(self, domain: str) -> bool:
        return bool(self._present[domain] and self._eventual[domain])

    def fork(self) -> GroupPolicy:
        other = copy.copy(self)
        other._present, other._eventual = self._present.copy(), self._eventual.copy()
        other._masks, other.openings = self._masks.copy(), {}
        return other

    def rule_out(self, host: str) -> None:
        """Close the openings in a host's domains, because the batch did not fit there."""
        tried = frozenset(self.domains.of(host))
        for kind, opening in self.openings.items():
            inside = self.domains.inside(kind, tried)
            self.openings[kind] = np.zeros_like(opening) if inside is None else opening & ~inside

    def start_from(self, members: Sequence[Sequence[str]]) -> None:
        for hosts, alike in Counter(map(tuple, members)).items():
            self.count(hosts, alike)

    def count(self, hosts: Sequence[str], step: int = 1) -> None:
        self.members += step
        for domain in self.domains.of(hosts[0]):
            self._present[domain] += step
        for domain in self.domains.of(hosts[-1]):
            self._eventual[domain] += step
        if self._allowed is not None:
            touched = {*self.domains.of(hosts[0]), *self.domains.of(hosts[-1])}
            if changed := {d for d in touched if self._has_members(d) != (d in self._allowed)}:
                self._allowed ^= changed

    def mask(self, kind: str) -> Mask | None:
        if not self.members:
            return both(self.domains.in_some_domain(kind), self.openings.get(kind))
        allowed = self.allowed
        if kind not in self._masks or self._masks[kind][0] != allowed:
            self._masks[kind] = allowed, self.domains.inside(kind, allowed)
        return self._masks[kind][1]

    def why(self, host: Hosts, item: Item) -> str:
        if not self.domains.of(host.first.name):
            return super().why(host, item)
        if not self.allowed:
            return f"cannot join group {self.group.name}, whose members share no domain at present"
        return f"is outside {', '.join(sorted(self.allowed)[:5])}, where group {self.group.name} is"

    def drop_columns(self) -> None:
        self._masks.clear()


def policy_for(fleet: Fleet, group: Group, members: Sequence[Sequence[str]]) -> GroupPolicy:
    """A group's policy, with its members counted in. Each member is given as its hosts."""
    domains = domains_of(fleet, group)
    policy: GroupPolicy
    if group.soft:
        policy = SoftPolicy(group, domains)
    elif group.apart:
        policy = AntiAffinity(group, domains)
    else:
        policy = Affinity(group, domains)
    policy.start_from(members)
    return policy
