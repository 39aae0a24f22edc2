import contextlib

import pytest

from scheduler.simulate import Simulation


class Cloud(Simulation):
    def report(self, kind, agent, **capabilities):
        self.manager.report(kind, agent, capabilities)

    def nodes(self, *names, agent="metal", resource_class="gold", **capabilities):
        nodes = [{"name": name, "resource_class": resource_class} for name in names]
        self.report("baremetal", agent, nodes=nodes, **capabilities)

    def call(self, method, **arguments):
        return self.manager.call(method, arguments)

    def select(self, *items, **request):
        return self.call("select_destinations", request={"items": list(items), **request})


@pytest.fixture
def cloud():
    cloud = Cloud()
    with contextlib.closing(cloud.ledger):
        yield cloud
