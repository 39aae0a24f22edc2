"""What an edit of aggregates must not do, and what its author should be warned of."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping

from scheduler.engine.context import Profile
from scheduler.engine.filters.image import AggregateImagePropertiesIsolation
from scheduler.engine.filters.metadata import merged_metadata
from scheduler.engine.fleet.fleet import Fleet
from scheduler.engine.fleet.member_index import MemberIndex
from scheduler.model import fields, limits, topology
from scheduler.model.errors import Conflict, InvalidRequest
from scheduler.model.text import counted, quoted
from scheduler.model.topology import TENANT_PREFIX, Aggregate, split_values
from scheduler.rules.names import project_warnings
from scheduler.state.state import State

# The aggregates after an edit, by name. The value is None for one that is deleted.
Edits = Mapping[str, Aggregate | None]


def multiplier_names(profile: Profile) -> set[str]:
    """The metadata keys that a built-in weigher, or a plug-in that is in force, reads."""
    built_in = {name for name in profile.options if name.endswith(topology.MULTIPLIER_SUFFIX)}
    in_force = {each.multiplier_name for listed in profile.weighers.values() for each in listed}
    return (built_in | in_force) - {""}


def metadata(value: object, field: str, multipliers: Collection[str] = ()) -> dict[str, str]:
    """Check metadata, and the values that the scheduler itself will read."""
    found = fields.mapping(value, field, fields.scalar_text)
    for key, text in found.items():
        where = f"{field}[{quoted(key)}]"
        if key in multipliers:
            fields.figure(text, where)
        elif key == topology.CAP_KEY and not math.isclose(fields.figure(text, where) % 1, 0):
            raise fields.wrong(where, "a whole number", text)
        elif key in (topology.STRICT_KEY, topology.SHARED_KEY, topology.POOLS_KEY) and (
            text.strip().lower() not in topology.TRUE_WORDS | topology.FALSE_WORDS
        ):
            raise fields.wrong(where, "true or false", text)
    return found


def check_edits(fleet: Fleet, edits: Edits) -> None:
    """A host has one aggregate of a level, one zone, and one set of pools that share capacity."""
    kept = [aggregate for aggregate in edits.values() if aggregate]
    if len(fleet.aggregates.keys() - edits.keys()) + len(kept) > limits.AGGREGATES:
        raise InvalidRequest(f"there would be over {limits.AGGREGATES} aggregates")
    edited = MemberIndex(kept)
    # Aggregates that give one member the same places conflict alike, so only the first is checked.
    checked = set()
    for aggregate in kept:
        _check_size(aggregate)
        places = exclusive_places(aggregate)
        if not places:
            continue
        old = fleet.aggregates.get(aggregate.name)
        # A conflict that reports brought about must not block an unrelated edit.
        same = old and (exclusive_places(old), old.covers_pools) == (places, aggregate.covers_pools)
        unchanged = set(old.hosts) if old and same else set()
        for member in aggregate.hosts:
            case = member, aggregate.pins.get(member), aggregate.covers_pools, *places.items()
            if member in unchanged or case in checked:
                continue
            checked.add(case)
            for other in _overlapping(fleet, edits, edited, aggregate, member):
                for what, value in exclusive_places(other).items():
                    if places.get(what, value) != value:
                        raise Conflict(
                            f"{quoted(member, 300)} cannot be in {quoted(aggregate.name)}: it is "
                            f"in {quoted(other.name)}, and a host has only one {what}"
                        )


def exclusive_places(aggregate: Aggregate) -> dict[str, str]:
    """What an aggregate gives its hosts of which a host may have only one, by its description."""
    places = {}
    if aggregate.level:
        places[f"aggregate of level {quoted(aggregate.level)}"] = aggregate.name
    if aggregate.zone:
        places["availability zone"] = aggregate.zone
    if aggregate.shares_capacity:
        places["aggregate that shares capacity"] = aggregate.name
    return places


def tenant_warnings(state: State, edits: Edits) -> list[str]:
    """Of the projects that these edits add to ``filter_tenant_id``, those that are not ids."""

    def projects(aggregate: Aggregate | None) -> set[str]:
        entries = aggregate.metadata.items() if aggregate else ()
        return {
            p for key, text in entries if key.startswith(TENANT_PREFIX) for p in split_values(text)
        }

    added = (projects(new) - projects(state.fleet.aggregates.get(n)) for n, new in edits.items())
    return project_warnings(state, set().union(*added))


def fencing_warnings(fleet: Fleet, profile: Profile, edits: Edits) -> list[str]:
    """Under strict isolation, a stray metadata key keeps every ordinary image off a rack."""
    edited = [aggregate for aggregate in edits.values() if aggregate]
    if not fleet.metadata and not any(aggregate.metadata for aggregate in edited):
        return []
    fenced: dict[str, Counter[str]] = defaultdict(Counter)  # by aggregate and key
    for kind, before, joined, count in _alike_hosts(fleet, edited):
        after = (*(each for each in before if each.name not in edits), *joined)
        keys = _strict_keys(profile, kind, after) - _strict_keys(profile, kind, before)
        # A key is put down to the aggregates that have it, or else to all that were edited.
        owners = defaultdict(list)
        for aggregate in joined:
            for key in aggregate.metadata:
                owners[key].append(aggregate)
        for key in keys:
            for aggregate in owners.get(key, joined):
                fenced[aggregate.name][key] += count
    return [
        f"under strict image isolation, {counted(count, 'host')} in {aggregate.name} will "
        f"take only images whose {quoted(key)} property matches their metadata"
        for aggregate in edited
        for key, count in sorted(fenced[aggregate.name].items())
    ]


def _alike_hosts(
    fleet: Fleet, edited: list[Aggregate]
) -> Iterator[tuple[str, tuple[Aggregate, ...], list[Aggregate], int]]:
    """Sets of hosts: their kind, their aggregates now, the edited ones to be, and their number."""
    naming: dict[tuple[str, str | None], list[Aggregate]] = defaultdict(list)
    for aggregate in edited:
        for member in aggregate.hosts:
            naming[member, aggregate.pins.get(member)].append(aggregate)
    members_of: dict[str, list[tuple[str, str | None]]] = defaultdict(list)
    for entry in naming:
        for name in fleet.covered(*entry):
            members_of[name].append(entry)
    alike = Counter(
        (fleet.hosts[name].kind, fleet.hosts[name].aggregates, tuple(members))
        for name, members in members_of.items()
    )
    for (kind, before, members), count in alike.items():
        named = dict.fromkeys(each for entry in members for each in naming[entry])
        yield kind, before, [each for each in named if kind != "volume" or each.covers_pools], count


def _strict_keys(profile: Profile, kind: str, aggregates: tuple[Aggregate, ...]) -> set[str]:
    tags = dict(merged_metadata(aggregates))
    if not tags:
        return set()
    for plugin in profile.filters[kind]:
        if isinstance(plugin, AggregateImagePropertiesIsolation) and plugin.is_strict(tags):
            return tags.keys() & plugin.isolation_keys(tags)
    return set()


def _check_size(aggregate: Aggregate) -> None:
    if len(aggregate.hosts) > limits.AGGREGATE_MEMBERS:
        raise InvalidRequest(f"hosts would have over {limits.AGGREGATE_MEMBERS} entries")
    if len(aggregate.metadata) > limits.MAPPING_KEYS:
        raise InvalidRequest(f"metadata would have over {limits.MAPPING_KEYS} keys")


def _overlapping(
    fleet: Fleet, edits: Edits, edited: MemberIndex, aggregate: Aggregate, member: str
) -> Iterator[Aggregate]:
    """The aggregates that will have a host in common with one member, after the edits."""
    for spelling in {member, aggregate.pins.get(member, member)}:
        for index, aggregates in ((fleet.index, fleet.aggregates), (edited, edits)):
            for name in index.overlapping(spelling):
                other = aggregates[name]
                if other is None or (index is fleet.index and name in edits):
                    continue  # An edited aggregate counts only in its new form.
                both_cover_pools = other.covers_pools and aggregate.covers_pools
                if both_cover_pools or name in index.naming(spelling):
                    yield other
