"""Work that must not grow faster than the job. It is counted in calls, and never timed."""

from unittest import mock

import pytest

from scheduler.engine.affinity import policies
from scheduler.engine.filters.tenant import AggregateMultiTenancyIsolation
from scheduler.engine.fleet.fleet import Fleet
from scheduler.engine.planning import draft


def counting(owner, name):
    return mock.patch.object(owner, name, autospec=True, side_effect=getattr(owner, name))


def adopt(cloud, hosts, each=lambda number: {}):
    claims = [
        {"consumer": f"s{number}", "host": host, "resources": {"VCPU": 1}, **each(number)}
        for number, host in enumerate(hosts)
    ]
    cloud.adopt_claims(claims=claims)


@pytest.mark.parametrize(
    "policy", ["anti-affinity", "affinity", "aggregate-anti-affinity", "aggregate-affinity"]
)
def test_an_audit_counts_a_broken_group_once_and_suggests_the_same_moves(
    cloud, monkeypatch, policy
):
    cloud.hypervisors(**{f"h{n}": {"inventories": {"VCPU": {"total": 40}}} for n in range(100)})
    cloud.racks(**{f"r{n}": f"h{2 * n} h{2 * n + 1}" for n in range(50)})
    cloud.set_group(name="g", policy=policy)
    adopt(cloud, [f"h{n // 2}" for n in range(60)], lambda _: {"groups": ["g"]})
    with counting(
        policies.AntiAffinity if "anti" in policy else policies.Affinity, "start_from"
    ) as c:
        findings = cloud.audit()
    assert c.call_count == 1
    assert sum(bool(finding["move"]) for finding in findings) >= 30
    monkeypatch.setattr(draft, "_LARGE_GROUP", 1000)
    assert cloud.audit() == findings


def test_an_audit_judges_each_claim_once_however_many_projects_there_are(cloud):
    cloud.hypervisors(**{f"h{n}": {} for n in range(50)})
    adopt(cloud, [f"h{n}" for n in range(50)], lambda n: {"project_id": f"p{n or 1}"})
    kept = [
        {"name": f"a{n}", "hosts": [f"h{n}"], "metadata": {"filter_tenant_id": f"p{n}"}}
        for n in range(50)
    ]
    cloud.apply_topology(aggregates=kept)
    with counting(AggregateMultiTenancyIsolation, "refusal") as judged:
        [finding] = cloud.audit()
    assert (finding["type"], finding["consumer"]) == ("isolation", "s0")
    assert judged.call_count <= 2 * 50 + 1  # The one suggested move judges every host too.


def test_many_aggregates_on_one_back_end_update_each_pool_once(cloud):
    pools = [{"pool_name": f"p{n}", "total_capacity_gb": 9} for n in range(20)]
    cloud.manager.report("volume", "san@a", {"pools": pools})
    with counting(Fleet, "_set_membership") as updated:
        cloud.apply_topology(aggregates=[{"name": f"a{n}", "hosts": ["san@a"]} for n in range(30)])
    assert updated.call_count == 20
    assert {len(host["aggregates"]) for host in cloud.get_hosts()} == {30}
