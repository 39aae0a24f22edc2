"""Short ways to write hypervisors that have parts, and servers that need them."""

from tests.support.simulated import Simulated

GB = 1024


def cell(number, cpus=8, huge_gb=0, memory_mb=16 * GB, **fields):
    """A cell with dedicated CPUs, and with ``huge_gb`` of its memory in pages of 1 GB."""
    small = {"size_kb": 4, "total": (memory_mb - huge_gb * GB) * 256}
    pages = [small, {"size_kb": GB * GB, "total": huge_gb}]
    return {"id": number, "memory_mb": memory_mb, "dedicated_cpus": cpus, "pages": pages, **fields}


def pool(total=1, numa_cell=None, provider=None, **tags):
    return {"total": total, "numa_cell": numa_cell, "provider": provider, "tags": tags}


def provider(name, traits=(), parent=None, member_of=(), **totals):
    inventories = {key: {"total": total} for key, total in totals.items()}
    fields = {"traits": list(traits), "parent": parent, "member_of": list(member_of)}
    return {"name": name, "inventories": inventories, **fields}


def host(name, *cells, **fields):
    """A host whose totals are those of its cells."""
    totals = {
        "PCPU": sum(each["dedicated_cpus"] for each in cells),
        "VCPU": 64,
        "MEMORY_MB": sum(each["memory_mb"] for each in cells) or 64 * GB,
    }
    inventories = {key: {"total": total} for key, total in totals.items()}
    return {"name": name, "inventories": inventories, "numa_cells": list(cells), **fields}


def pinned(cpus, consumers="s", memory_mb=GB, page_size=None, cells=1, **parts):
    """Servers with this many dedicated CPUs in each of their cells."""
    guest = {"dedicated_cpus": cpus, "memory_mb": memory_mb, "page_size": page_size}
    emulator = int(parts.get("isolate_emulator", False))
    resources = {"PCPU": cpus * cells + emulator, "MEMORY_MB": memory_mb * cells}
    return needing(resources, consumers, numa_cells=[guest] * cells, **parts)


def needing(resources, consumers="s", **parts):
    item = {"consumers": consumers.split(), "kind": "compute", "resources": resources}
    return item | ({"parts": parts} if parts else {})


def devices(count=1, numa_policy="legacy", groups=(), **spec):
    return {"specs": [spec], "devices": count, "numa_policy": numa_policy, "groups": list(groups)}


class Cloud(Simulated):
    def __init__(self, *hosts, sharing=(), **options):
        super().__init__(**options)
        self.report(*hosts, sharing=sharing)

    def report(self, *hosts, sharing=()):
        capabilities = {"hosts": list(hosts), "sharing_providers": list(sharing)}
        self.manager.report("compute", "cmp", capabilities)

    def selections(self, *items, **request):
        return self.select_destinations(request={"items": list(items), **request})

    def taken(self, item):
        """Place one server, and return its parts."""
        return self.selections(item)[0]["parts_taken"]

    def fits(self, *items):
        return self.explain(request={"items": list(items)})["feasible"]

    def capacity(self, *items):
        found = self.get_capacity(request={"items": list(items)})
        return found["count"], found["exact"]


def cells_of(taken):
    return [each["id"] for each in taken["numa_cells"]]
