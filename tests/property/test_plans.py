"""Plans for small random fleets, against a search of every sequence of moves.

The search has its own statement of the rules, and shares no code with the scheduler.
"""

import contextlib
import heapq
import itertools
import random

import pytest

from tests.property.examples import seeds
from tests.support.simulated import Simulated

CLASSES = ("VCPU", "MEMORY_MB")
GROUPS = {
    "apart": ("anti-affinity", None),
    "racks-apart": ("aggregate-anti-affinity", "rack"),
    "together": ("affinity", None),
    "one-rack": ("aggregate-affinity", "rack"),
}


class Fleet:
    """Four or five hosts in three racks. A layout is a tuple of each claim's host."""

    def __init__(self, chance):
        self.hosts = [f"h{n}" for n in range(chance.randint(4, 5))]
        self.totals = {host: (chance.randint(4, 8), chance.randint(4, 8)) for host in self.hosts}
        self.racks = {host: f"r{n % 3}" for n, host in enumerate(self.hosts)}
        self.sizes, self.groups, self.start = [], [], ()
        for _ in range(40):
            self.sizes.append((chance.randint(1, 4), chance.randint(1, 4)))
            self.groups.append(chance.choice([None, None, None, *GROUPS]))
            layout = (*self.start, chance.choice(self.hosts))
            if len(layout) <= 7 and self.has_room(enumerate(layout)) and self.is_whole(layout):
                self.start = layout
            else:
                del self.sizes[-1], self.groups[-1]

    def domain(self, group, host):
        return self.racks[host] if GROUPS[group][1] else host

    def has_room(self, holds):
        """Whether capacity and anti-affinity allow these pairs of a claim and a host at once."""
        used, members = {}, {}
        for claim, host in holds:
            for index, amount in enumerate(self.sizes[claim]):
                used[host, index] = used.get((host, index), 0) + amount
            group = self.groups[claim]
            if group in ("apart", "racks-apart"):
                members.setdefault((group, self.domain(group, host)), set()).add(claim)
        fits = all(amount <= self.totals[host][index] for (host, index), amount in used.items())
        return fits and all(len(claims) == 1 for claims in members.values())

    def members(self, group):
        return [claim for claim, its in enumerate(self.groups) if its == group]

    def is_whole(self, layout):
        return all(
            len({self.domain(group, layout[claim]) for claim in self.members(group)}) <= 1
            for group in ("together", "one-rack")
        )

    def steps(self, layout, closed):
        units = [[claim] for claim in range(len(layout))]
        units += [unit for g in ("together", "one-rack") if len(unit := self.members(g)) > 1]
        for unit in units:
            choices = [[h for h in self.hosts if h not in (*closed, layout[c])] for c in unit]
            for hosts in itertools.product(*choices):
                step = dict(zip(unit, hosts, strict=True))
                after = tuple(step.get(claim, host) for claim, host in enumerate(layout))
                if self.is_whole(after) and self.has_room([*enumerate(layout), *step.items()]):
                    yield len(unit), after

    def fewest_moves(self, is_done, closed=()):
        return next((moves for moves, layout in self._by_moves(closed) if is_done(layout)), None)

    def _by_moves(self, closed=()):
        """Each layout that can be reached, with its fewest moves, the nearest first."""
        queue, seen = [(0, self.start)], set()
        while queue:
            moves, layout = heapq.heappop(queue)
            if layout not in seen:
                seen.add(layout)
                yield moves, layout
                for count, after in self.steps(layout, closed):
                    heapq.heappush(queue, (moves + count, after))

    def fewest_hosts(self, most_moves):
        """The fewest hosts with claims in any layout that so many moves reach."""
        seen = set()
        for moves, layout in self._by_moves():
            if moves > most_moves:
                break
            seen.add(len(set(layout)))
        return min(seen)

    def used(self, layout, host, index):
        return sum(self.sizes[claim][index] for claim, on in enumerate(layout) if on == host)

    def takes(self, layout, size):
        return any(
            all(self.used(layout, host, i) + size[i] <= self.totals[host][i] for i in (0, 1))
            for host in self.hosts
        )

    def fullness(self, layout):
        shares = [
            max(self.used(layout, host, i) / self.totals[host][i] for i in (0, 1))
            for host in self.hosts
        ]
        return sorted(shares, reverse=True)

    @contextlib.contextmanager
    def scheduler(self):
        cloud = Simulated()
        inventories = {
            host: {"inventories": {c: {"total": n} for c, n in zip(CLASSES, totals, strict=True)}}
            for host, totals in self.totals.items()
        }
        cloud.hypervisors(**inventories)
        for rack in set(self.racks.values()):
            cloud.racks(**{rack: " ".join(h for h in self.hosts if self.racks[h] == rack)})
        for name, (policy, level) in GROUPS.items():
            cloud.set_group(name=name, policy=policy, level=level)
        claims = [
            {"consumer": str(claim), "host": host, "resources": amounts(self.sizes[claim])}
            | ({"groups": [self.groups[claim]]} if self.groups[claim] else {})
            for claim, host in enumerate(self.start)
        ]
        cloud.adopt_claims(claims=claims)
        try:
            yield cloud
        finally:
            cloud.ledger.close()

    def replay(self, cloud, plan):
        """Carry a plan out, checking each wave both ways. Returns the layout and the moves."""
        layout = self.start
        for wave in plan["waves"]:
            step = {int(move["consumer"]): move["host"] for move in wave}
            assert [move["from_host"] for move in wave] == [layout[claim] for claim in step]
            assert self.has_room([*enumerate(layout), *step.items()])
            layout = tuple(step.get(claim, host) for claim, host in enumerate(layout))
            assert self.is_whole(layout)
            cloud.move_claims(moves=wave)
            cloud.confirm_claims(consumers=[move["consumer"] for move in wave])
        assert tuple(claim["host"] for claim in cloud.get_claims()) == layout
        assert cloud.audit() == []
        return layout, sum(map(len, plan["waves"]))


def amounts(size):
    return dict(zip(CLASSES, size, strict=True))


def test_a_drain_is_complete_whenever_it_can_be_and_takes_the_fewest_moves():
    planned = fewest = 0
    for seed in seeds(25):
        chance = random.Random(seed)
        fleet = Fleet(chance)
        name = chance.choice([fleet.start[0], fleet.racks[fleet.start[0]]])
        closed = {host for host in fleet.hosts if name in (host, fleet.racks[host])}
        best = fleet.fewest_moves(closed.isdisjoint, closed)
        with fleet.scheduler() as cloud:
            plan = cloud.plan_moves(goal={"drain": [name]})
            layout, moves = fleet.replay(cloud, plan)
        left = [str(claim) for claim, host in enumerate(layout) if host in closed]
        assert [each["consumer"] for each in plan["stuck"]] == left, seed
        assert plan["complete"] == (best is not None) == (not left), seed
        if best is not None:
            planned, fewest = planned + moves, fewest + best
    assert fewest <= planned <= 1.1 * fewest


def test_room_is_made_whenever_a_few_moves_can_make_it():
    planned = fewest = 0
    for seed in seeds(10):
        chance = random.Random(seed)
        fleet = Fleet(chance)
        size = fleet.totals[fleet.start[0]]
        best = fleet.fewest_moves(lambda layout, f=fleet, size=size: f.takes(layout, size))
        request = {"items": [{"consumers": ["x"], "kind": "compute", "resources": amounts(size)}]}
        with fleet.scheduler() as cloud:
            plan = cloud.plan_moves(goal={"make_room": request}, max_moves=4)
            _, moves = fleet.replay(cloud, plan)
            assert cloud.explain(request=request)["feasible"] == plan["complete"], seed
        assert plan["complete"] == (best is not None and best <= 4), seed
        if plan["complete"]:
            planned, fewest = planned + moves, fewest + best
    assert fewest <= planned <= 1.1 * fewest


@pytest.mark.parametrize("goal", ["consolidate", "balance"])
def test_every_move_of_a_rearrangement_is_sound_and_serves_its_goal(goal):
    for seed in seeds(25):
        chance = random.Random(seed)
        fleet, most = Fleet(chance), chance.randint(1, 6)
        with fleet.scheduler() as cloud:
            plan = cloud.plan_moves(goal={goal: "compute"}, max_moves=most)
            layout, moves = fleet.replay(cloud, plan)
        assert moves <= most, seed
        assert plan["fleet"][0]["after"] == {
            "empty": len(fleet.hosts) - len(set(layout)),
            "fullest": round(fleet.fullness(layout)[0], 4),
        }
        if moves and goal == "consolidate":
            assert len(set(layout)) < len(set(fleet.start)), seed
        elif moves:
            assert fleet.fullness(layout) < fleet.fullness(fleet.start), seed


def test_consolidation_empties_nearly_as_many_hosts_as_any_moves_could():
    planned = most = 0
    for seed in seeds(15):
        chance = random.Random(seed)
        fleet, max_moves = Fleet(chance), chance.randint(1, 4)
        with fleet.scheduler() as cloud:
            plan = cloud.plan_moves(goal={"consolidate": "compute"}, max_moves=max_moves)
            layout, _ = fleet.replay(cloud, plan)
        planned += len(set(fleet.start)) - len(set(layout))
        most += len(set(fleet.start)) - fleet.fewest_hosts(max_moves)
    assert 0 < 0.9 * most <= planned <= most
