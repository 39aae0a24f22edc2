"""Proves that a request cannot be placed, and says why in one sentence with the nearest miss."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from scheduler.engine.affinity.policies import Affinity, AntiAffinity, GroupPolicy
from scheduler.engine.arrays import Floats, Mask
from scheduler.engine.fleet.table import CONSUMERS
from scheduler.engine.kinds import KIND_RULES
from scheduler.engine.planning import bounds
from scheduler.engine.planning.candidates import Shortlist
from scheduler.engine.planning.feasibility import Need, Survey
from scheduler.model.errors import NoValidHost
from scheduler.model.request import Item
from scheduler.model.text import counted

_GRAVEST_FIRST = ["no_match", "no_capacity", "hosts_down", "group_policy"]


def prove(survey: Survey) -> NoValidHost | None:
    """The refusal that counting proves, if it proves one."""
    for need in survey.needs():
        if refusal := _too_few_hosts(need):
            return refusal
    if not survey.affordable:
        return None
    if refusal := _too_little_in_all(survey):
        return refusal
    for policy, indexes in survey.groups():
        if refusal := _against_policy(policy, [survey.need(index) for index in indexes]):
            return refusal
    return None


def needs_text(items: Sequence[Item]) -> str:
    parts = [KIND_RULES[item.kind].describe(item, len(item.consumers)) for item in items[:3]]
    if len(items) > 3:
        parts.append(counted(len(items) - 3, "more item"))
    return "needs " + " and ".join(parts)


def _wants(shortlists: Sequence[Shortlist]) -> str:
    """A question that ignores capacity is about the kind of pool, whatever size it gives."""
    items = [shortlist.item for shortlist in shortlists]
    if shortlists[0].hosts.scene.ignore_capacity and all(item.kind == "volume" for item in items):
        count = sum(len(item.consumers) for item in items)
        return "needs a pool" if count == 1 else f"needs pools for {count} volumes"
    return needs_text(items)


def _too_few_hosts(need: Need) -> NoValidHost | None:
    shortlist = need.shortlist
    room = bounds.room_for(shortlist, shortlist.open)
    if room >= need.count:
        return None if need.slots.any() else _nearest_miss(shortlist, "group_policy")
    if not len(shortlist.hosts):
        noun = KIND_RULES[need.item.kind].noun
        return _refuse("no_match", [need], f"no {need.item.kind} {noun} has been reported")
    if_all_up = bounds.room_for(shortlist, shortlist.passing_but_for("hosts_down", "group_policy"))
    code = "hosts_down" if if_all_up >= need.count else "no_capacity"
    if room:
        rest = f", and {if_all_up - room:.0f} more on hosts out of service" * (code == "hosts_down")
        return _refuse(code, [need], f"there is room for {room:.0f}{rest}")
    if code == "hosts_down":
        return _nearest_miss(shortlist, code)
    matching = shortlist.passing_but_for("no_capacity", "group_policy")
    if matching.any():
        return _roomiest(need, matching)
    if shortlist.passing_but_for("no_capacity", "group_policy", "hosts_down").any():
        return _nearest_miss(shortlist, "hosts_down")
    return _nearest_miss(shortlist, "no_match")


def _nearest_miss(shortlist: Shortlist, code: str) -> NoValidHost:
    """Name the host with least against it: one that matches is nearer than any that does not."""
    verdicts = shortlist.verdicts()
    faults = np.zeros(len(shortlist.hosts))
    for _, mask in sorted(verdicts, key=lambda verdict: _GRAVEST_FIRST.index(verdict.judge.code)):
        faults = faults * 2 + ~mask
    row = int(faults.argmin())
    host, item = shortlist.hosts.one(row), shortlist.item
    refusers = [judge for judge, mask in verdicts if not mask[row]]
    judge = next((judge for judge in refusers if judge.code == code), next(iter(refusers), None))
    reason = judge.why(host, item) if judge else "is outside the part of the fleet asked about"
    noun = KIND_RULES[item.kind].noun
    return NoValidHost(
        code, f"{_wants([shortlist])}; the nearest {noun}, {host.first.label}, {reason}"
    )


def _roomiest(need: Need, matching: Mask) -> NoValidHost:
    shortlist, kind = need.shortlist, KIND_RULES[need.item.kind]
    share = np.ones(len(matching))
    for _, demand, room in shortlist.limits():
        np.minimum(share, room / demand, out=share)
    row = int(np.where(matching, share, -np.inf).argmax())
    host = shortlist.hosts.one(row)
    judges = [j for j, mask in shortlist.verdicts() if j.code == "no_capacity" and not mask[row]]
    reason = judges[0].why(host, need.item) if judges else "has no room"
    if not kind.exclusive:
        finding = f"the roomiest {kind.match(need.item)}, {host.first.label}, {reason}"
    elif (count := np.count_nonzero(matching)) == 1:
        finding = f"the only one that matches, {host.first.label}, {reason}"
    else:
        finding = f"none of the {count} that match is free ({host.first.label} {reason})"
    return _refuse("no_capacity", [need], finding)


@dataclasses.dataclass
class _Total:
    needs: list[Need]
    demand: int
    room: Floats


def _too_little_in_all(survey: Survey) -> NoValidHost | None:
    """Items that each fit may still want more between them than their hosts have."""
    totals: dict[tuple[str, str], _Total] = {}
    for need in survey.needs():
        open_ = need.shortlist.open
        for resource, (demand, room) in need.limits.items():
            total = totals.setdefault(
                (need.item.kind, resource), _Total([], 0, np.zeros(len(room)))
            )
            total.needs.append(need)
            total.demand += demand * need.count
            np.maximum(total.room, room, out=total.room, where=open_)
    for (kind, resource), total in totals.items():
        if total.room.sum() < total.demand:
            what = f"{resource} in all" if resource != CONSUMERS else "in all"
            nouns = f"{KIND_RULES[kind].noun}s"
            finding = f"that is {total.demand} {what}, and the {nouns} have {total.room.sum():.0f}"
            return _refuse("no_capacity", total.needs, finding)
    return None


def _against_policy(policy: GroupPolicy, needs: list[Need]) -> NoValidHost | None:
    noun = policy.group.domain_noun
    if isinstance(policy, AntiAffinity):
        for some in [[need] for need in needs] + [needs] * (len(needs) > 1):
            room = bounds.spread(policy, ((need.item.kind, need.slots) for need in some))
            if room < sum(need.count for need in some):
                rule = f", at most {policy.group.max_per_domain} of group {policy.group.name}"
                finding = f"there is room for {room:.0f}"
                return _refuse("group_policy", some, finding, f"{rule} in each {noun}")
    elif isinstance(policy, Affinity) and policy.members:
        for need in needs:
            room = bounds.room_for(need.shortlist, need.slots > 0)
            if room < need.count:
                where = ", ".join(sorted(policy.allowed)[:5])
                finding = f"{where} has room for {room:.0f}"
                return _refuse("group_policy", [need], finding, f" with group {policy.group.name}")
    elif isinstance(policy, Affinity):
        gathering = bounds.gather(policy, needs)
        if not gathering.possible:
            most = " and ".join(f"{count:.0f}" for count in gathering.nearest_room[:3])
            finding = f"{gathering.nearest} has the most, {most}"
            finding = finding if gathering.nearest else f"no {noun} can take them"
            if gathering.nearest_room == [need.count for need in needs]:
                finding = f"no {noun} has room for them all together"
            rule = f" {'in' if policy.group.by_aggregate else 'on'} one {noun}"
            return _refuse("group_policy", needs, finding, rule)
    return None


def _refuse(code: str, needs: list[Need], finding: str, rule: str = "") -> NoValidHost:
    return NoValidHost(code, f"{_wants([need.shortlist for need in needs])}{rule}; {finding}")
