"""How hypervisors and nodes are ranked."""

from scheduler.engine.weights.resources import CPUWeigher
from scheduler.ledger.opening import open_url
from tests.support.simulated import Simulated, node, server


def sized(**totals):
    return {"inventories": {name: {"total": total} for name, total in totals.items()}}


def test_a_failed_node_is_last_but_not_refused():
    cloud = Simulated()
    cloud.nodes("n0", "n1", "n2")
    assert cloud.select(node("a")) == ["n0"]
    cloud.move_claim(consumer="a")
    assert cloud.select(node("b c")) == ["n2", "n0"]


def test_a_reported_failure_outranks_soft_policies_until_a_confirmation():
    cloud = Simulated(host_subset_size=2)
    cloud.hypervisors(bad={"failed_builds": 1}, good={})
    cloud.set_group(name="g", policy="soft-anti-affinity")
    assert cloud.select(server(1, "a b c d e"), group="g") == ["good"] * 4 + ["bad"]
    cloud.release_claims(consumers=["a", "b", "c"])
    cloud.confirm_claims(consumers=["e"])
    cloud.hypervisors(bad={"failed_builds": 1}, good={})
    assert cloud.ranked(server(1)) == ["bad", "good"]


def test_a_move_with_a_new_item_is_no_failure():
    cloud = Simulated()
    cloud.hypervisors(big=sized(VCPU=9), small={})
    cloud.select(server(1, "a"))
    cloud.move_claim(consumer="a", host="small", item={"resources": {"VCPU": 2}})
    assert cloud.ranked(server(1)) == ["big", "small"]


def test_a_failure_counts_on_every_scheduler_until_its_time_has_passed(tmp_path):
    url = f"sqlite:///{tmp_path}/ledger"
    first, second = (Simulated(open_url(url), build_failure_time=30) for _ in range(2))
    for cloud in (first, second):
        cloud.hypervisors(big=sized(VCPU=9), small={})
        cloud.wait(0)
    assert first.select(server(1, "a")) == ["big"]
    first.move_claim(consumer="a")
    for cloud in (first, second):
        assert cloud.ranked(server(1)) == ["small", "big"]
        cloud.wait(29)
        assert cloud.ranked(server(1)) == ["small", "big"]
        cloud.wait(1)
        assert cloud.ranked(server(1)) == ["big", "small"]


def test_a_subclass_of_a_weigher_scales_from_its_own_lowest_value():
    class Negated(CPUWeigher):
        def weigh(self, hosts, item):
            return -super().weigh(hosts, item)

    cloud = Simulated(compute_weighers=[])
    cloud.manager.policy.weighers["compute"].append(Negated(cloud.manager.policy.options))
    cloud.hypervisors(big=sized(VCPU=9), small={})
    assert cloud.ranked(server(1)) == ["small", "big"]


def test_pack_spares_gpus_and_large_hosts():
    cloud = Simulated(compute_strategy="pack")
    cloud.hypervisors(gpu=sized(VCPU=4, PGPU=1), large=sized(VCPU=8), small={})
    assert cloud.select(server(2, "a b c")) == ["small", "small", "large"]


def test_multipliers_whose_signs_disagree_are_warned_of(caplog):
    Simulated(ram_weight_multiplier=-1, cpu_weight_multiplier=-1, disk_weight_multiplier=-1)
    assert "spread by free_resources_weight_multiplier" in caplog.text
