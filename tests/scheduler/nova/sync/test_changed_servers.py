"""While one cell's database hangs, only a listing that waits for it gets an answer."""

import pytest

from scheduler.model.errors import NoValidHost, Unavailable
from tests.support.nova_builders import spec_obj
from tests.support.nova_in_memory import InMemoryCloud
from tests.support.processes import PATIENCE


def test_the_room_of_a_server_that_is_deleted_meanwhile_is_used_again(tmp_path):
    with InMemoryCloud(tmp_path) as cloud:
        cloud.add_host("a", {"VCPU": 2, "MEMORY_MB": 4096, "DISK_GB": 100})
        cloud.read()
        server, host = cloud.boot(spec_obj())
        cloud.finish_build(server, host)
        cloud.read()
        with pytest.raises(NoValidHost):
            cloud.boot(spec_obj())

        def hanging(since, wait_for_cells=False):
            if not wait_for_cells:
                raise Unavailable("timed out")
            return {server}

        cloud.nova.changed_servers.side_effect = hanging
        cloud.placement.send("DELETE", f"/allocations/{server}")
        del cloud.servers[server]
        cloud.read()
        cloud.sync._changes.loop.wait(PATIENCE)
        [fault] = cloud.scheduler.faults.current()
        assert fault.warning and "slow to list" in fault.problem

        cloud.read()
        assert cloud.boot(spec_obj())[1] == "a"

        cloud.sync._changes.loop.wait(PATIENCE)
        cloud.nova.changed_servers.side_effect = lambda since, **_: set()
        cloud.read()
        assert cloud.scheduler.faults.current() == []
