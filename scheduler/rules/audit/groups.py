"""Members that break their group's hard policy."""

from collections import Counter
from collections.abc import Iterator

from scheduler.engine.affinity.domains import DomainSet, domains_of, sets_within
from scheduler.model.topology import Group
from scheduler.rules.audit.finding import Finding
from scheduler.state.state import State


def broken(state: State) -> Iterator[Finding]:
    for name, members in state.fleet.group_members.items():
        group = state.fleet.groups[name]
        if group.soft:
            continue
        domains = domains_of(state.fleet, group)
        # A member that is moving counts where it is going.
        hosts = {c: state.claims[c].moving_to or state.claims[c].host for c in sorted(members)}
        domain_sets = {consumer: domains.of(host) for consumer, host in hosts.items()}
        home = () if group.apart else _home(domain_sets)
        faults = _crowded(group, domain_sets) if group.apart else _strayed(group, domain_sets, home)
        toward = (group, home) if home else None
        for consumer, fault in faults:
            message = f"{consumer} breaks {group.policy} group {name}: {fault}"
            yield Finding("group", consumer, hosts[consumer], message, toward)


def _crowded(group: Group, domain_sets: dict[str, DomainSet]) -> Iterator[tuple[str, str]]:
    counts = Counter[str]()
    for consumer, domain_set in domain_sets.items():
        full = [domain for domain in domain_set if counts[domain] >= group.max_per_domain]
        if full:
            yield consumer, f"{full[0]} has over {group.max_per_domain} of its members"
        elif group.level and not domain_set:
            yield consumer, f"its host is in no {group.level}"
        else:
            counts.update(domain_set)


def _home(domain_sets: dict[str, DomainSet]) -> DomainSet:
    """The domains that hold most of an affinity group."""
    counts = Counter(domain_set for domain_set in domain_sets.values() if domain_set)

    def gathered(anchor: DomainSet) -> int:
        return sum(counts[domain_set] for domain_set in sets_within(anchor, counts))

    return max(counts, key=gathered, default=())


def _strayed(
    group: Group, domain_sets: dict[str, DomainSet], home: DomainSet
) -> Iterator[tuple[str, str]]:
    for consumer, domain_set in domain_sets.items():
        if not domain_set:
            yield consumer, f"its host is in no {group.domain_noun}"
        elif not set(domain_set) <= set(home):
            yield consumer, f"it is in {'+'.join(domain_set)}, and the group is in {'+'.join(home)}"
