"""Ironic, the agents, Placement and the scheduler, each a process of its own, over RabbitMQ."""

import json
import threading
from uuid import uuid4

import pytest

from scheduler.client import SchedulerClient
from scheduler.model.errors import BilletError, NoValidHost, Unavailable
from tests.openstack.gate import Gate
from tests.support.daemons import Deployment
from tests.support.fleet import servers, volumes
from tests.support.processes import PATIENCE
from tests.support.rabbitmq import RabbitMQ
from tests.support.request_hooks import lose
from tests.support.trackers import pool

UNIT = {"total": 1, "reserved": 0, "min_unit": 1, "max_unit": 1, "step_size": 1}


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    with RabbitMQ(tmp_path_factory.mktemp("rabbitmq")) as broker:
        yield broker


class Cloud(Deployment):
    """The scheduler and the agent reach their peers through gates of their own."""

    def open(self, ironic, placement):
        enter = self._cleanup.enter_context
        self.placement = placement
        self.scheduler_gate, self.agent_gate = enter(Gate(placement)), enter(Gate(placement))
        self.ironic_gate = enter(Gate(ironic))
        self.scheduler_process = self.scheduler(
            options={"placement": {**self.scheduler_gate.auth, "sync_interval": 0.5}}
        )
        self.agent = self.baremetal_agent(
            options={
                "baremetal": {"source": "ironic"},
                "ironic": {**self.ironic_gate.auth, "aggregate_fields": "rack:properties.rack"},
                "placement": {**self.agent_gate.auth, "removal_delay": 0},
            }
        )
        self.client = enter(SchedulerClient(self.conf(), timeout=10, patience=0))

    def place(self, *items):
        """The hosts chosen, as soon as the request can be placed."""
        selections = self.wait_until(
            lambda: self.client.select_destinations({"items": list(items)}),
            "a placement",
            interval=0.3,
            ignoring=BilletError,
        )
        return [selection["host"] for selection in selections]

    def wait_for_free(self, resource_class, nodes):
        def free():
            found = self.placement.providers(f"resources={resource_class}:1")
            return set(found.values()) == set(nodes)

        self.wait_until(free, f"free {resource_class} nodes", interval=0.3, ignoring=AssertionError)

    def wait_for_host(self, name):
        self.wait_until(lambda: self.client.get_hosts(name=name), name, ignoring=BilletError)


@pytest.fixture
def cloud(request, broker, ironic, placement, tmp_path):
    concurrency = getattr(request, "param", "threading")
    with Cloud(tmp_path, broker.fresh_url(), concurrency=concurrency) as cloud:
        cloud.open(ironic, placement)
        yield cloud


def test_from_enrolment_to_allocation_and_back(cloud, ironic, placement):
    gold = [ironic.enroll(f"g{n}", "gold", properties={"rack": f"r{n}"}) for n in (1, 2)]
    silver = ironic.enroll("s1", "silver")  # Three nodes are more than one page.
    cloud.wait_for_free("CUSTOM_GOLD", gold)
    cloud.wait_for_free("CUSTOM_SILVER", [silver])
    exactly = {**UNIT, "allocation_ratio": 1.0}
    assert {u: placement.read(u, "inventories") for u in placement.providers().values()} == {
        gold[0]: {"CUSTOM_GOLD": exactly},
        gold[1]: {"CUSTOM_GOLD": exactly},
        silver: {"CUSTOM_SILVER": exactly},
    }

    # A node is reserved for as long as Ironic has it in maintenance.
    ironic.change("PUT", silver, "/maintenance", {"reason": "a fan"})
    cloud.wait_for_free("CUSTOM_SILVER", [])
    assert placement.read(silver, "inventories") == {"CUSTOM_SILVER": {**exactly, "reserved": 1}}
    ironic.change("DELETE", silver, "/maintenance")
    cloud.wait_for_free("CUSTOM_SILVER", [silver])

    server = str(uuid4())
    (host,) = cloud.place(servers([server]))
    (other,) = set(gold) - {host}
    assert placement.allocations(server) == {host: {"CUSTOM_GOLD": 1}}
    assert list(placement.providers("resources=CUSTOM_GOLD:1").values()) == [other]

    # The racks came from Ironic, and are mirrored.
    cloud.wait_for_host(silver)
    racks = cloud.client.get_aggregates()
    assert [(rack["name"], rack["level"]) for rack in racks] == [("r1", "rack"), ("r2", "rack")]
    members = f"member_of={racks[0]['placement_uuid']}"
    cloud.wait_until(lambda: list(placement.providers(members)) == gold[:1], "the mirrored rack")

    # A node taken directly in Placement is not handed out.
    theirs = placement.take(other, {"CUSTOM_GOLD": 1})
    with pytest.raises(NoValidHost) as refusal:
        cloud.client.select_destinations({"items": [servers(["second"])]})
    assert refusal.value.explanation["items"][0]["rejected"]["PlacementFilter"] == 1

    # A class and a trait that are invented while everything runs.
    ironic.update(silver, resource_class="bm.platinum-2")
    ironic.change("PUT", silver, "/traits/CUSTOM_LIQUID_COOLED")
    new = {"resources": {"CUSTOM_BM_PLATINUM_2": 1}, "traits": ["CUSTOM_LIQUID_COOLED"]}
    assert cloud.place(servers(["third"], **new)) == [silver]
    cloud.client.release_claims([server, "third"])
    assert placement.allocations(server) == {}

    # A deleted node loses its provider, unless someone holds an allocation on it.
    ironic.delete(other)
    ironic.delete(silver)
    cloud.wait_until(lambda: set(placement.providers()) == set(gold), "a provider's removal")
    assert placement.allocations(theirs) == {other: {"CUSTOM_GOLD": 1}}


def test_a_scheduler_killed_between_ledger_and_placement_heals(cloud, ironic, placement):
    node = ironic.enroll("g1", "gold")
    cloud.wait_for_free("CUSTOM_GOLD", [node])
    cloud.wait_for_host(node)
    server, scheduler = str(uuid4()), cloud.scheduler_process
    caller = cloud.bare_client()

    def kill_in(method, **arguments):
        killed = threading.Event()

        def kill():
            scheduler.kill()
            killed.set()
            lose()

        cloud.scheduler_gate.once("POST", "/allocations", kill)
        caller.cast({}, method, **arguments)
        assert killed.wait(PATIENCE)

    kill_in("select_destinations", request={"items": [servers([server])]})
    assert placement.allocations(server) == {}
    scheduler.start()
    cloud.wait_until(lambda: placement.allocations(server), "the allocation to be written")
    assert cloud.place(servers([server])) == [node]
    assert cloud.billet("audit", "-f", "json").stdout.strip() == "[]"

    kill_in("release_claims", consumers=[server])
    assert placement.allocations(server) == {node: {"CUSTOM_GOLD": 1}}
    scheduler.start()
    cloud.wait_for_free("CUSTOM_GOLD", [node])


@pytest.mark.parametrize("cloud", ["eventlet"], indirect=True)
def test_an_outage_of_one_peer_stops_only_what_needs_it(cloud, ironic, placement, tmp_path):
    (tmp_path / "stats.json").write_text(
        json.dumps({"storage_protocol": "iSCSI", "pools": [pool("lent"), pool("own", total=100)]})
    )
    cloud.volume_agent(
        options={
            "san": {"stats_file": tmp_path / "stats.json"},
            "placement": {**placement.auth, "shared_pools": "storage@san#lent"},
        }
    )
    node = ironic.enroll("g1", "gold", properties={"rack": "r1"})
    cloud.wait_for_free("CUSTOM_GOLD", [node])
    cloud.wait_for_host(node)
    cloud.client.update_aggregate("r1", add_hosts=["storage"])
    assert cloud.place(servers(["db"], shared_resources={"DISK_GB": 900})) == [node]

    # Placement hangs for the agent: its reports go on.
    thawed = threading.Event()
    hanging = cloud.agent_gate.once("GET", "/", lambda: thawed.wait(PATIENCE))
    assert hanging.wait(PATIENCE)
    late = ironic.enroll("g2", "gold")
    cloud.wait_for_host(late)
    assert late not in placement.providers()
    thawed.set()
    cloud.wait_for_free("CUSTOM_GOLD", [late])

    # Placement is down for the scheduler.
    with cloud.scheduler_gate.shut():
        with pytest.raises(Unavailable, match="Placement is unavailable"):
            cloud.client.select_destinations({"items": [servers(["web"])]})
        assert cloud.place(volumes(["logs"], 10)) == ["storage@san#own"]
        assert "Placement is unavailable" in cloud.billet("audit").stdout

    # Ironic fails on its second page: no node is retired, and no provider removed.
    cloud.wait_for_host(ironic.create("g3", "gold"))
    cloud.wait_until(lambda: len(placement.providers()) == 4, "a third node")
    failures = []
    cloud.ironic_gate.before = lambda _, path: "marker=" in path and lose(failures.append(path))
    cloud.wait_until(lambda: len(failures) >= 3, "three failed listings")
    cloud.agent.wait_for_log("Cannot reach Ironic")
    assert len(placement.providers()) == 4
    assert [host["status"] for host in cloud.client.get_hosts(kind="baremetal")] == ["up"] * 3
    assert cloud.place(servers(["web"])) == [late]
