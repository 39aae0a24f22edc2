"""Members that break their group's hard policy."""

from collections import Counter
from collections.abc import Iterator

from scheduler.engine.affinity.domains import Cell, domains_of
from scheduler.model.topology import Group
from scheduler.rules.audit.finding import Finding
from scheduler.state.state import State


def broken(state: State) -> Iterator[Finding]:
    for name, members in state.fleet.members.items():
        group = state.fleet.groups[name]
        if group.soft:
            continue
        domains = domains_of(state.fleet, group)
        # A move under way is taken to mend what it will mend.
        hosts = {c: state.claims[c].moving_to or state.claims[c].host for c in sorted(members)}
        cells = {consumer: domains.of(host) for consumer, host in hosts.items()}
        home = () if group.apart else _home(cells)
        faults = _crowded(group, cells) if group.apart else _strayed(group, cells, home)
        toward = (group, home) if home else None
        for consumer, fault in faults:
            message = f"{consumer} breaks {group.policy} group {name}: {fault}"
            yield Finding("group", consumer, hosts[consumer], message, toward)


def _crowded(group: Group, cells: dict[str, Cell]) -> Iterator[tuple[str, str]]:
    counts = Counter[str]()
    for consumer, cell in cells.items():
        full = [domain for domain in cell if counts[domain] >= group.max_per_domain]
        if full:
            yield consumer, f"{full[0]} has over {group.max_per_domain} of its members"
        elif group.level and not cell:
            yield consumer, f"its host is in no {group.level}"
        else:
            counts.update(cell)


def _home(cells: dict[str, Cell]) -> Cell:
    """The domains that hold most of an affinity group."""
    counts = Counter(cell for cell in cells.values() if cell)

    def gathered(anchor: Cell) -> int:
        if len(anchor) == 1:
            return counts[anchor]
        return sum(count for cell, count in counts.items() if set(cell) <= set(anchor))

    return max(counts, key=gathered, default=())


def _strayed(group: Group, cells: dict[str, Cell], home: Cell) -> Iterator[tuple[str, str]]:
    for consumer, cell in cells.items():
        if not cell:
            yield consumer, f"its host is in no {group.domain_noun}"
        elif not set(cell) <= set(home):
            yield consumer, f"it is in {'+'.join(cell)}, and the group is in {'+'.join(home)}"
