"""A scheduler with a still clock, and short ways to write reports and requests for it."""

import pytest

from scheduler.client import SchedulerClient, UnsupportedVersion
from scheduler.model.errors import NoValidHost
from scheduler.simulate import Simulation


class Simulated(Simulation):
    """Any RPC method can be called on it by name. Keywords are ``[filter_scheduler]`` options."""

    def __init__(self, ledger=None, config=None, **options):
        super().__init__({"filter_scheduler": options, **(config or {})}, ledger)

    def __getattr__(self, method):
        return lambda **arguments: self.manager.call(method, arguments)

    def pool(self, backend="a@x", free=100, *, report=None, **fields):
        """Report ``backend#p``. ``report`` has further arguments for the manager."""
        pool = {"pool_name": "p", "total_capacity_gb": 1000, "free_capacity_gb": free, **fields}
        self.manager.report("volume", backend, {"pools": [pool]}, **(report or {}))

    def nodes(self, *nodes, agent="bm", report=None, **capabilities):
        """Report gold nodes, each given as a name or as its fields."""
        given = [{"name": node} if isinstance(node, str) else node for node in nodes]
        capabilities["nodes"] = [{"resource_class": "gold", **node} for node in given]
        self.manager.report("baremetal", agent, capabilities, **(report or {}))

    def hypervisors(self, **hosts):
        """Report hosts of 4 VCPUs, each with the fields given for it."""
        listed = [{"name": n, "inventories": {"VCPU": {"total": 4}}, **h} for n, h in hosts.items()]
        self.manager.report("compute", "cmp", {"hosts": listed})

    def racks(self, **racks):
        for name, hosts in racks.items():
            self.set_aggregate(name=name, hosts=hosts.split(), level="rack")

    def select(self, *items, **request):
        answer = self.select_destinations(request={"items": list(items), **request})
        return [selection["host"] for selection in answer]

    def refusal(self, *items, **request):
        with pytest.raises(NoValidHost) as caught:
            self.select(*items, **request)
        return str(caught.value)

    def ranked(self, item):
        explained = self.explain(request={"items": [item]})["items"][0]
        return [entry["host"] for entry in explained["ranking"]]

    def passing(self, item):
        return sorted(self.ranked(item))

    def free(self, host="a@x#p"):
        """What is left of the host's first resource class."""
        return next(iter(self.get_hosts(name=host)[0]["free"].values()))

    def claim(self, consumer):
        return next(iter(self.get_claims(consumers=[consumer])), None)


class Client(SchedulerClient):
    """The real client's methods, answered by a simulated scheduler."""

    broker = "none"

    def __init__(self, simulated):
        self._simulated = simulated
        self.refused = set()  # It answers these methods as a scheduler that predates them would.

    def _call(self, method, repeatable=True, **arguments):
        if method in self.refused:
            raise UnsupportedVersion(method)
        given = {name: value for name, value in arguments.items() if value is not None}
        return self._simulated.manager.call(method, given)


def volume(size, consumers="v", **rules):
    return _item("volume", {"DISK_GB": size}, consumers, rules)


def node(consumers="i", **rules):
    return _item("baremetal", {"CUSTOM_GOLD": 1}, consumers, rules)


def server(cores, consumers="s", **rules):
    return _item("compute", {"VCPU": cores}, consumers, rules)


def _item(kind, resources, consumers, rules):
    return {"consumers": consumers.split(), "kind": kind, "resources": resources, **rules}
