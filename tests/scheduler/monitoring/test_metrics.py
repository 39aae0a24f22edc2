import re
from pathlib import Path

import pytest
from prometheus_client import generate_latest
from prometheus_client.parser import text_string_to_metric_families

from scheduler.model import events
from scheduler.model.errors import NoValidHost, Unavailable
from scheduler.monitoring import census
from scheduler.monitoring.health import Health
from scheduler.monitoring.metrics import LABEL_VALUES, OTHER, Metrics
from tests.support.fleet import servers, volumes

ROOT = Path(__file__).parents[3]


@pytest.fixture
def metrics(cloud):
    metrics = Metrics(cloud.manager, Health(cloud.manager), lambda: 0)
    cloud.manager.listen(metrics.on_event)
    return metrics


@pytest.fixture
def scrape(cloud, metrics):
    """A metric's values other than 0, by its labels' values in order of their names."""

    def scrape(name):
        metrics.census = census.take(cloud.manager)
        return {
            tuple(value for _, value in sorted(sample.labels.items())): sample.value
            for family in text_string_to_metric_families(generate_latest(metrics.registry).decode())
            for sample in family.samples
            if sample.name == f"billet_{name}" and sample.value
        }

    return scrape


def pool(cloud, agent, total, free, **more):
    cloud.report("volume", agent, total_capacity_gb=total, free_capacity_gb=free, **more)


def test_capacity_is_what_hosts_in_service_have_after_claims(cloud, scrape):
    pool(cloud, "gone@a", 5000, 5000)
    cloud.wait(61)
    pool(cloud, "san@a", 1000, 600, availability_zone="east")
    pool(cloud, "full@a", 100, 0, provisioned_capacity_gb=300, availability_zone="east")
    pool(cloud, "vague@a", "unknown", "unknown", availability_zone="west")
    cloud.nodes("n1", "n2", "n3", "n4")
    inventories = {"VCPU": {"total": 8, "allocation_ratio": 2}, "MEMORY_MB": {"total": 1024}}
    cloud.report("compute", "kvm", hosts=[{"name": "kvm-1", "inventories": inventories}])
    cloud.call("set_host", name="n4", enabled=False)
    cloud.call("set_aggregate", name="z", hosts=["n1"], metadata={"availability_zone": "west"})
    cloud.select(
        volumes(["v"], 100, availability_zone="east"),
        servers(["s"], hints={"force_hosts": ["n2"]}),
        {"consumers": ["vm"], "kind": "compute", "resources": {"VCPU": 3}},
    )

    assert scrape("free_capacity") == {
        ("volume", "DISK_GB", "east"): 500,
        ("baremetal", "CUSTOM_GOLD", "west"): 1,
        ("baremetal", "CUSTOM_GOLD", ""): 1,
        ("compute", "VCPU", ""): 13,
        ("compute", "MEMORY_MB", ""): 1024,
    }
    assert scrape("capacity") == {
        ("volume", "DISK_GB", "east"): 1100,
        ("baremetal", "CUSTOM_GOLD", "west"): 1,
        ("baremetal", "CUSTOM_GOLD", ""): 2,
        ("compute", "VCPU", ""): 16,
        ("compute", "MEMORY_MB", ""): 1024,
    }


def test_hosts_and_agents_are_counted_by_state(cloud, scrape):
    cloud.nodes("silent", "drained", agent="old")
    cloud.call("set_host", name="drained", enabled=False)
    cloud.wait(61)
    cloud.nodes("n1", "dropped")
    cloud.report("baremetal", "metal", nodes=[{"name": "n1", "resource_class": "gold"}, {}])
    cloud.wait(7)

    states = ("up", "down", "disabled", "retired")
    assert scrape("hosts") == {("baremetal", state): 1 for state in states}
    assert scrape("agents") == {("baremetal", "up"): 1, ("baremetal", "down"): 1}
    assert scrape("rejected_hosts") == {("baremetal",): 1}
    assert scrape("report_age_seconds") == {("baremetal",): 7}


def test_claims_and_lapses(cloud, scrape):
    cloud.nodes("n1", "n2", "n3", "n4")
    cloud.select(servers(["held", "built", "moving"]), ttl=30)
    cloud.call("confirm_claims", consumers=["built", "moving"])
    cloud.call("move_claim", consumer="moving", ttl=30)
    assert scrape("claims") == {("baremetal", s): 1 for s in ("held", "confirmed", "moving")}

    cloud.wait(31)
    assert scrape("claims") == {("baremetal", "confirmed"): 2}
    assert scrape("lapses_total") == {(): 2}


def test_a_refusal_is_put_down_to_the_filter_that_removed_the_last_hosts(cloud, scrape):
    cloud.nodes("n1", "n2")
    cloud.call("set_host", name="n2", enabled=False)
    pool(cloud, "san@a", 100, 100)
    cloud.select(volumes(["fits"], 1))
    for items in [
        [volumes(["a"], 1), servers(["b"], traits=["CUSTOM_RAID"])],
        [volumes(["a"], 500)],
        [volumes(["a", "b"], 60)],
    ]:
        with pytest.raises(NoValidHost):
            cloud.select(*items)

    assert scrape("refusals_total") == {
        ("no_match", "TraitsFilter"): 1,
        ("no_capacity", "CapacityFilter"): 1,
        ("no_capacity", "none"): 1,
    }
    assert scrape("decision_seconds_count") == {
        ("select_destinations", "placed"): 1,
        ("select_destinations", "refused"): 3,
    }


def test_lost_races_are_counted(metrics, scrape):
    metrics.on_event(events.LostRace())
    assert scrape("commit_conflicts_total") == {(): 1}


def test_labels_are_bounded_and_lose_nothing(cloud, metrics, scrape):
    for n in range(100):
        cloud.nodes(f"n{n}", agent=f"a{n}", resource_class=f"c{n}", availability_zone=f'"z{n}\\')
        refusal = NoValidHost("no_match", "", {"items": [{"passed": 0, "rejected": {f"F{n}": 1}}]})
        metrics.on_event(events.Decided("select_destinations", [], {}, refusal, 0, None))

    free, refusals = scrape("free_capacity"), scrape("refusals_total")
    for labels, place in [(free, 1), (free, 2), (refusals, 1)]:
        values = {key[place] for key in labels}
        assert len(values) == LABEL_VALUES + 1
        assert OTHER in values
        assert sum(labels.values()) == 100


def test_a_scrape_needs_no_lock(cloud, metrics):
    cloud.nodes("n1")
    metrics.census = census.take(cloud.manager)
    page = cloud.manager.read(lambda _: generate_latest(metrics.registry))
    assert b'billet_hosts{kind="baremetal",state="up"} 1.0' in page


def test_decisions_go_on_during_a_census_and_do_not_change_it(cloud, monkeypatch):
    cloud.nodes(*(f"n{n}" for n in range(1000)))
    pauses = []

    def decide(_):
        pauses.append(cloud.select(servers([f"s{len(pauses)}"])))

    monkeypatch.setattr(census.time, "sleep", decide)
    taken = census.take(cloud.manager)
    assert len(pauses) >= 5
    assert [amounts["free"] for amounts in taken.capacity.values()] == [1000]


def test_health_names_each_failing_check(cloud, monkeypatch):
    def failing():
        return {check for check, problem in health.problems().items() if problem}

    def away(_):
        raise Unavailable("the database is away")

    health = Health(cloud.manager)
    assert failing() == {"ledger", "reports"}
    health.probe()
    assert failing() == set()
    cloud.now += 11  # as when a probe hangs
    assert failing() == {"ledger"}

    cloud.manager.lose_reports(cloud.now)
    cloud.manager.link_status = lambda: {"lag": 30}
    health.probe()
    assert failing() == {"broker", "reports"}
    monkeypatch.setattr(cloud.ledger, "since", away)
    health.probe()
    assert health.problems()["ledger"] == "the database is away"


def test_the_manual_and_the_alerts_name_real_metrics(cloud, metrics):
    metrics.census = census.take(cloud.manager)
    served = set(re.findall(r"# TYPE (billet_\w+)", generate_latest(metrics.registry).decode()))
    assert set(re.findall(r"`(billet_\w+)`", (ROOT / "docs/monitoring.md").read_text())) == served
    alerted = re.findall(r"billet_\w+", (ROOT / "etc/prometheus/alerts.yml").read_text())
    assert {re.sub("_(count|bucket)$", "", name) for name in alerted} <= served


def test_odd_labels_are_escaped_and_no_series_is_repeated(cloud, scrape):
    classes = {"A\ud800": 1, "B\x1b": 2, "B\\x1b": 4}
    inventories = {name: {"total": total} for name, total in classes.items()}
    host = {"name": "kvm-1", "inventories": inventories, "availability_zone": "z\udc00\r"}
    cloud.report("compute", "kvm", hosts=[host])
    zone = "z\\udc00\\r"
    assert scrape("capacity") == {("compute", "A\\ud800", zone): 1, ("compute", "B\\x1b", zone): 6}
