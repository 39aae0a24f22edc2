import pytest

from scheduler.model.errors import NoValidHost
from scheduler.nova.fleet import NovaFleet
from scheduler.nova.records import HostAggregate
from scheduler.nova.translate import prefilters, scope
from tests.support.nova_builders import fleet, settings, spec, versioned
from tests.support.simulated import Simulated, server

FLEET = fleet(
    HostAggregate("u1", "one", frozenset("ab"), {"filter_tenant_id2": "blue"}),
    HostAggregate("u2", "two", frozenset("bc"), {"filter_tenant_id": "red", "note": "blue"}),
)
LIMITED = {"limit_tenants_to_placement_aggregate": True}


def hints(request, kind="compute", unusable=(), **values):
    required = [*scope.conditions(request, FLEET)]
    required += prefilters.tenant(request, FLEET, settings(**values))
    return scope.hints(FLEET, kind, required, unusable)


def to(**fields):
    return spec(requested_destination=versioned(**fields))


@pytest.mark.parametrize(
    ("request_", "expected"),
    [
        (spec(), {"ignore_hosts": []}),
        (spec(ignore_hosts=["A"]), {"ignore_hosts": ["a"]}),
        (spec(force_hosts=["B"]), {"force_hosts": ["b"]}),
        (to(host="c", node=None), {"force_hosts": ["c"]}),
        (to(aggregates=["u1", "u2"]), {"force_hosts": ["b"]}),
        (to(aggregates=["u1,u2"]), {"ignore_hosts": ["d"]}),
        (to(forbidden_aggregates=["u1"]), {"force_hosts": ["c", "d"]}),
    ],
)
def test_novas_restrictions_become_the_shorter_hint(request_, expected):
    assert hints(request_) == expected


def test_a_service_host_stands_for_all_its_nodes():
    assert hints(spec(force_hosts=["metal"]), "baremetal") == {"ignore_hosts": []}
    assert hints(to(host="metal", node="n2"), "baremetal") == {"force_hosts": ["n2"]}


def test_hosts_that_nova_cannot_use_are_left_out():
    assert hints(spec(), unusable={"x"}) == {"ignore_hosts": ["x"]}
    assert hints(spec(ignore_hosts=["a"]), unusable={"x", "b"}) == {"force_hosts": ["c", "d"]}


def test_a_large_cloud_keeps_every_allowed_host():
    names = [f"h{number:05}" for number in range(24_000)]
    large = NovaFleet(FLEET.nodes["a"]._replace(name=name, uuid=name) for name in names)
    found = scope.hints(large, "compute", [lambda node: node.name < "h11000"], ())
    assert found == {"force_hosts": names[:11_000]}

    cloud = Simulated()
    cloud.hypervisors(h10999={}, h11000={})
    assert cloud.passing(server(1, hints=found)) == ["h10999"]
    found = scope.hints(large, "compute", [], names[:11_000])
    assert cloud.passing(server(1, hints=found)) == ["h11000"]


def test_no_host_left_is_a_refusal_and_not_an_empty_hint():
    with pytest.raises(NoValidHost, match="no_match"):
        hints(spec(force_hosts=["a"], ignore_hosts=["a"]))


def test_a_tenant_may_be_limited_to_its_aggregates():
    assert hints(spec(), **LIMITED) == {"force_hosts": ["a", "b"]}
    assert hints(spec(project_id="green"), **LIMITED) == {"ignore_hosts": []}
    with pytest.raises(NoValidHost):
        hints(spec(project_id="green"), **LIMITED, placement_aggregate_required_for_tenants=True)
