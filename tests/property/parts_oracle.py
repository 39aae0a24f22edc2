"""Random hypervisors with parts, and an exhaustive search that shares no code with the engine.

It works on reports and items as callers write them, and counts everything that can run out in one
``Counter``. It follows docs/parts.md, but leaves out what nova-compute does greedily: no two PCI
requests of one item match the same pool.
"""

import itertools
from collections import Counter

from tests.support.parts import GB, cell, devices, host, needing, pool, provider

HUGE = GB * GB
TRAITS = ["FAST", "SAFE"]


def random_sharing(chance):
    sizes = {name: chance.randint(2, 7) for name in ("p", "q")}
    return [provider(name, member_of=[name], DISK_GB=size) for name, size in sizes.items()]


def random_host(chance, name):
    cells = [
        cell(
            number,
            chance.choice([2, 4, 4, 6, 8]),
            huge_gb=chance.choice([0, 2, 4]),
            memory_mb=chance.choice([6, 8]) * GB,
            shared_cpus=chance.choice([0, 2, 4]),
            socket=number // 2,
            physnets=["data"] * (chance.random() < 0.3),
        )
        for number in range(chance.randint(1, 3))
    ]
    children = []
    for number in range(chance.randint(0, 4)):
        totals = {key: chance.randint(1, 4) for key in ("VGPU", "BW") if chance.random() < 0.7}
        parent = chance.choice([None, *(child["name"] for child in children)])
        traits = [trait for trait in TRAITS if chance.random() < 0.6]
        children.append(provider(f"{name}.{number}", traits, parent, **totals))
    pools = [
        pool(chance.randint(1, 3), place, model=model) | {"name": f"{model} in {place}"}
        for model in "xy"
        for place in (*range(len(cells)), None)
        if chance.random() < 0.5
    ]
    reach = chance.choice([["p"], ["q"], ["p", "q"]])
    return host(name, *cells, providers=children, pci_pools=pools, member_of=reach)


def random_item(chance, consumers, policies=("required", "legacy", "socket", "preferred")):
    resources, parts = Counter(VCPU=1), {}
    if chance.random() < 0.7:
        size, guests = chance.choice([None, None, HUGE]), []
        for _ in range(chance.choice([1, 1, 2])):
            guest = {
                "dedicated_cpus": chance.randint(1, 4),
                "shared_cpus": chance.choice([0, 0, 1]),
            }
            guests.append(guest | {"memory_mb": chance.randint(1, 2) * GB, "page_size": size})
        parts = {"numa_cells": guests, "isolate_emulator": chance.random() < 0.2}
        parts["physnets"] = ["data"] * (chance.random() < 0.2)
        resources["PCPU"] = sum(g["dedicated_cpus"] for g in guests) + parts["isolate_emulator"]
        resources["MEMORY_MB"] = sum(guest["memory_mb"] for guest in guests)
    if chance.random() < 0.35:
        models = chance.choice(["x", "y", "xy"])
        parts["pci"] = [
            devices(chance.randint(1, 2), chance.choice(policies), model=model) for model in models
        ]
    if chance.random() < 0.35:
        groups = {
            name: {
                "resources": {chance.choice(["VGPU", "BW"]): chance.randint(1, 2)},
                "traits": chance.choice([[], [], ["FAST"], ["!SAFE"]]),
            }
            for name in "ijk"[: chance.randint(1, 3)]
        }
        for group in groups.values():
            resources.update(group["resources"])
        parts |= {"request_groups": groups, "group_policy": chance.choice(["none", "isolate"])}
        parts["same_subtree"] = [list(groups)[:2]] * (chance.random() < 0.3)
    for name, odds in ("VGPU", 0.15), ("DISK_GB", 0.3):
        if chance.random() < odds:
            resources[name] += chance.randint(1, 3)
    return needing(dict(resources), consumers, **parts)


class Oracle:
    def __init__(self, hosts, sharing):
        self.hosts = {each["name"]: each for each in hosts}
        self.sharing = sharing
        self.capacity = Counter()
        for each in hosts:
            name = each["name"]
            for one in self.providers(name):
                for key, inventory in one["inventories"].items():
                    self.capacity[one["name"], key] = inventory["total"]
            for one in each["numa_cells"]:
                self.capacity[name, one["id"], "dedicated_cpus"] = one["dedicated_cpus"]
                self.capacity[name, one["id"], "shared_cpus"] = one["shared_cpus"]
                for pages in one["pages"]:
                    megabytes = pages["total"] * pages["size_kb"] // 1024
                    self.capacity[name, one["id"], pages["size_kb"]] = megabytes
            for one in each["pci_pools"]:
                self.capacity[name, "pci", one["name"]] = one["total"]

    def providers(self, name):
        root = self.hosts[name]
        reached = [each for each in self.sharing if each["name"] in root["member_of"]]
        return [root, *root["providers"], *reached]

    def use_of(self, name, item, taken):
        """What a claim uses, going by the parts that the scheduler says it has."""
        if taken is None:
            return Counter({(name, key): amount for key, amount in item["resources"].items()})
        use = Counter({(name, "pci", key): count for key, count in taken["pci"].items()})
        for source, amounts in taken["allocations"].items():
            use.update({(source, key): amount for key, amount in amounts.items()})
        for one in taken["numa_cells"]:
            use[name, one["id"], one["page_size_kb"]] += one["memory_mb"]
            use.update({(name, one["id"], k): one[k] for k in ("dedicated_cpus", "shared_cpus")})
        return +use

    def ways(self, name, item):
        """Everything that one consumer could use on an empty host, in each allowed way."""
        parts = item.get("parts", {})
        beside = [
            in_cells + sum(chosen, Counter())
            for in_cells, ids in self._cell_ways(name, parts)
            for chosen in itertools.product(
                *(self._device_ways(name, request, ids) for request in parts.get("pci", ()))
            )
        ]
        found = (a + b for a in self._provider_ways(name, item) for b in beside)
        return list({frozenset(way.items()): way for way in found if way <= self.capacity}.values())

    def can_place(self, items, used):
        """Whether some choice of hosts and parts holds every consumer."""
        choices = [
            ways
            for item in items
            for ways in [[way for name in self.hosts for way in self.ways(name, item)]]
            for _ in item["consumers"]
        ]
        tried = set()

        def place(depth, left):
            if depth == len(choices):
                return True
            if (key := (depth, frozenset(left.items()))) in tried:
                return False
            tried.add(key)
            return any(place(depth + 1, left - way) for way in choices[depth] if way <= left)

        return all(choices) and place(0, self.capacity - used)

    def _cell_ways(self, name, parts):
        cells, guests = self.hosts[name]["numa_cells"], parts.get("numa_cells", ())
        tied = {each["id"] for each in cells if each["physnets"] and parts.get("physnets")}
        for ids in itertools.permutations([each["id"] for each in cells], len(guests)):
            use = Counter()
            for number, guest in zip(ids, guests, strict=True):
                use[name, number, guest["page_size"] or 4] = guest["memory_mb"]
                use[name, number, "shared_cpus"] = guest["shared_cpus"]
                emulator = parts["isolate_emulator"] and number == ids[0]
                use[name, number, "dedicated_cpus"] = guest["dedicated_cpus"] + emulator
            if not tied or tied.intersection(ids):
                yield +use, ids

    def _device_ways(self, name, request, ids):
        sockets = {each["id"]: each["socket"] for each in self.hosts[name]["numa_cells"]}
        places = {
            "required": ids,
            "legacy": [*ids, None],
            "socket": [n for n in sockets if sockets[n] in {sockets[at] for at in ids}],
            "preferred": [*sockets, None],
        }[request["numa_policy"] if ids else "preferred"]
        pools = [
            (name, "pci", each["name"])
            for each in self.hosts[name]["pci_pools"]
            if each["tags"] in request["specs"] and each["numa_cell"] in places
        ]
        return map(Counter, itertools.combinations_with_replacement(pools, request["devices"]))

    def _provider_ways(self, name, item):
        parts, providers = item.get("parts", {}), self.providers(name)
        groups, rest = parts.get("request_groups", {}), Counter(item["resources"])
        for group in groups.values():
            rest -= Counter(group["resources"])
        pieces = [*groups.values(), *({"resources": {k: n}, "traits": []} for k, n in rest.items())]
        options = [[p["name"] for p in providers if _serves(p, piece)] for piece in pieces]
        parents = {child["name"]: child["parent"] for child in self.hosts[name]["providers"]}

        def is_under(low, high):
            return low is not None and (low == high or is_under(parents[low], high))

        for chosen in itertools.product(*options):
            by_group = dict(zip(groups, chosen, strict=False))
            if parts.get("group_policy") == "isolate" and len({*by_group.values()}) < len(groups):
                continue
            subtrees = ([by_group[g] for g in names] for names in parts.get("same_subtree", ()))
            if all(any(all(is_under(p, top) for p in tree) for top in tree) for tree in subtrees):
                use = Counter()
                for source, piece in zip(chosen, pieces, strict=True):
                    use.update({(source, key): n for key, n in piece["resources"].items()})
                yield use


def _serves(candidate, piece):
    has = candidate.get("traits", ())
    suits = all((trait.lstrip("!") in has) != trait.startswith("!") for trait in piece["traits"])
    return suits and piece["resources"].keys() <= candidate["inventories"].keys()
