"""Proves that a request cannot be placed, and says why in one sentence with the nearest miss."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from scheduler.engine.affinity.batch_hints import BatchHints
from scheduler.engine.affinity.policies import Affinity, AntiAffinity, GroupPolicy
from scheduler.engine.arrays import Floats, Mask
from scheduler.engine.fleet.table import CONSUMERS
from scheduler.engine.kinds import KIND_RULES
from scheduler.engine.planning import bounds
from scheduler.engine.planning.candidates import Candidates, every
from scheduler.engine.planning.feasibility import Feasibility, Need
from scheduler.engine.planning.parts_filter import PARTS
from scheduler.model.errors import NoValidHost
from scheduler.model.request import Item
from scheduler.model.text import counted

# A host that fails in an earlier way is further from being usable than one that fails later on.
_MOST_SERIOUS_FIRST = ["no_match", "no_capacity", "hosts_down", "group_policy"]


def prove(feasibility: Feasibility) -> NoValidHost | None:
    """The refusal that counting proves, if it proves one."""
    for need in feasibility.needs():
        if refusal := _too_few_hosts(need):
            return refusal
    if not feasibility.affordable:
        return None
    if refusal := _too_little_in_all(feasibility):
        return refusal
    for policy, indexes in feasibility.groups():
        if refusal := _against_policy(policy, [feasibility.need(index) for index in indexes]):
            return refusal
    return None


def against_hints(feasibility: Feasibility, batch_hints: BatchHints) -> NoValidHost | None:
    """The refusal if more consumers must keep apart than there are hosts for them."""
    if not (batch_hints.apart and feasibility.affordable):
        return None
    index_of = {c: index for index, item in enumerate(feasibility.items) for c in item.consumers}
    for members in batch_hints.mutually_apart():
        needs = [feasibility.need(index) for index in sorted({index_of[c] for c in members})]
        usable: dict[str, Mask] = {}
        for need in needs:
            usable[need.item.kind] = usable.get(need.item.kind, False) | (need.slots > 0)
        hosts = sum(map(np.count_nonzero, usable.values()))
        if hosts < len(members):
            finding = (
                f"different_host keeps {len(members)} apart, with room on {counted(hosts, 'host')}"
            )
            return _refuse("no_capacity", needs, finding)
    return None


def needs_text(items: Sequence[Item]) -> str:
    parts = [KIND_RULES[item.kind].describe(item, len(item.consumers)) for item in items[:3]]
    if len(items) > 3:
        parts.append(counted(len(items) - 3, "more item"))
    return "needs " + " and ".join(parts)


def _wants(candidate_sets: Sequence[Candidates]) -> str:
    """A question that ignores capacity is about the kind of pool, whatever size it gives."""
    items = [candidates.item for candidates in candidate_sets]
    if candidate_sets[0].hosts.context.ignore_capacity and all(
        item.kind == "volume" for item in items
    ):
        count = sum(len(item.consumers) for item in items)
        return "needs a pool" if count == 1 else f"needs pools for {count} volumes"
    return needs_text(items)


def _too_few_hosts(need: Need) -> NoValidHost | None:
    candidates = need.candidates
    room = bounds.room_for(candidates, candidates.open)
    if room >= need.count:
        return None if need.slots.any() else _nearest_miss(candidates, "group_policy")
    if not len(candidates.hosts):
        noun = KIND_RULES[need.item.kind].noun
        return _refuse("no_match", [need], f"no {need.item.kind} {noun} has been reported")
    if_all_up = bounds.room_for(
        candidates, candidates.passing_but_for("hosts_down", "group_policy")
    )
    code = "hosts_down" if if_all_up >= need.count else "no_capacity"
    if room:
        finding = f"there is room for {room:.0f}"
        if code == "hosts_down":
            finding += f", and {if_all_up - room:.0f} more on hosts out of service"
        return _refuse(code, [need], finding)
    if code == "hosts_down":
        return _nearest_miss(candidates, code)
    if refusal := _no_parts(need):
        return refusal
    matching = candidates.passing_but_for("no_capacity", "group_policy")
    if matching.any():
        return _roomiest(need, matching)
    if candidates.passing_but_for("no_capacity", "group_policy", "hosts_down").any():
        return _nearest_miss(candidates, "hosts_down")
    return _nearest_miss(candidates, "no_match")


def _no_parts(need: Need) -> NoValidHost | None:
    """The refusal if some hosts pass every filter, and only their parts are lacking."""
    candidates = need.candidates
    if not candidates.parts:
        return None
    verdicts = (v for v in candidates.verdicts() if v.plugin.code != "group_policy")
    others = every(len(candidates.hosts), (m for p, m in verdicts if p is not candidates.parts))
    lacking = others & ~candidates.parts.mask
    if not lacking.any():
        return None
    return NoValidHost("no_capacity", f"needs {candidates.parts.nearest_miss(lacking)}")


def _nearest_miss(candidates: Candidates, code: str) -> NoValidHost:
    """Name the host with least against it: one that matches is nearer than any that does not."""
    verdicts = candidates.verdicts()
    faults = np.zeros(len(candidates.hosts))
    for _, mask in sorted(
        verdicts, key=lambda verdict: _MOST_SERIOUS_FIRST.index(verdict.plugin.code)
    ):
        faults = faults * 2 + ~mask
    row = int(faults.argmin())
    host, item = candidates.hosts.one(row), candidates.item
    refusers = [plugin for plugin, mask in verdicts if not mask[row]]
    reason = "is outside the part of the fleet asked about"
    if refusers:
        with_this_code = [plugin for plugin in refusers if plugin.code == code]
        reason = (with_this_code or refusers)[0].why(host, item)
    noun = KIND_RULES[item.kind].noun
    return NoValidHost(
        code, f"{_wants([candidates])}; the nearest {noun}, {host.first.label}, {reason}"
    )


def _roomiest(need: Need, matching: Mask) -> NoValidHost:
    candidates, kind = need.candidates, KIND_RULES[need.item.kind]
    share = np.ones(len(matching))
    for _, demand, room in candidates.limits():
        np.minimum(share, room / demand, out=share)
    row = int(np.where(matching, share, -np.inf).argmax())
    host = candidates.hosts.one(row)
    plugins = [p for p, mask in candidates.verdicts() if p.code == "no_capacity" and not mask[row]]
    reason = plugins[0].why(host, need.item) if plugins else "has no room"
    if not kind.exclusive:
        finding = f"the roomiest {kind.match(need.item)}, {host.first.label}, {reason}"
    elif (count := np.count_nonzero(matching)) == 1:
        finding = f"the only one that matches, {host.first.label}, {reason}"
    else:
        finding = f"none of the {count} that match is free ({host.first.label} {reason})"
    return _refuse("no_capacity", [need], finding)


@dataclasses.dataclass
class _CombinedNeed:
    needs: list[Need]
    demand: int
    room: Floats


def _too_little_in_all(feasibility: Feasibility) -> NoValidHost | None:
    """Items that each fit may still want more between them than their hosts have."""
    totals: dict[tuple[str, str], _CombinedNeed] = {}
    for need in feasibility.needs():
        open_ = need.candidates.open
        for resource, (demand, room) in need.limits.items():
            total = totals.setdefault(
                (need.item.kind, resource), _CombinedNeed([], 0, np.zeros(len(room)))
            )
            total.needs.append(need)
            total.demand += demand * need.count
            np.maximum(total.room, room, out=total.room, where=open_)
    for (kind, resource), total in totals.items():
        if total.room.sum() < total.demand:
            is_class = resource != CONSUMERS and not resource.startswith(PARTS)
            what = f"{resource} in all" if is_class else "in all"
            nouns = f"{KIND_RULES[kind].noun}s"
            finding = f"that is {total.demand} {what}, and the {nouns} have {total.room.sum():.0f}"
            return _refuse("no_capacity", total.needs, finding)
    return None


def _against_policy(policy: GroupPolicy, needs: list[Need]) -> NoValidHost | None:
    if isinstance(policy, AntiAffinity):
        return _too_few_domains(policy, needs)
    if not isinstance(policy, Affinity):
        return None  # A soft policy refuses nothing.
    if policy.members:
        return _no_room_with_group(policy, needs)
    return _no_domain_holds_all(policy, needs)


def _too_few_domains(policy: AntiAffinity, needs: list[Need]) -> NoValidHost | None:
    group = policy.group
    subsets = [[need] for need in needs]
    if len(needs) > 1:
        subsets.append(needs)
    for some in subsets:
        room = bounds.spread(policy, ((need.item.kind, need.slots) for need in some))
        if room < sum(need.count for need in some):
            cap = f"at most {group.max_per_domain} of group {group.name}"
            rule = f", {cap} in each {group.domain_noun}"
            return _refuse("group_policy", some, f"there is room for {room:.0f}", rule)
    return None


def _no_room_with_group(policy: Affinity, needs: list[Need]) -> NoValidHost | None:
    for need in needs:
        room = bounds.room_for(need.candidates, need.slots > 0)
        if room < need.count:
            where = ", ".join(sorted(policy.allowed)[:5])
            finding = f"{where} has room for {room:.0f}"
            return _refuse("group_policy", [need], finding, f" with group {policy.group.name}")
    return None


def _no_domain_holds_all(policy: Affinity, needs: list[Need]) -> NoValidHost | None:
    noun, start = policy.group.domain_noun, bounds.where_to_start(policy, needs)
    if start.possible:
        return None
    if start.nearest_room == [need.count for need in needs]:
        finding = f"no {noun} has room for them all together"
    elif start.nearest:
        most = " and ".join(f"{count:.0f}" for count in start.nearest_room[:3])
        finding = f"{start.nearest} has the most, {most}"
    else:
        finding = f"no {noun} can take them"
    rule = f" {'in' if policy.group.by_aggregate else 'on'} one {noun}"
    return _refuse("group_policy", needs, finding, rule)


def _refuse(code: str, needs: list[Need], finding: str, rule: str = "") -> NoValidHost:
    return NoValidHost(code, f"{_wants([need.candidates for need in needs])}{rule}; {finding}")
