"""Moves under ``nova.conf`` of servers whose past the scheduler has not seen."""

import pytest

from scheduler.model.errors import NoValidHost
from scheduler.nova.records import Server
from tests.support.nova_builders import provider, spec, versioned
from tests.support.nova_rig import SERVER, Rig


def request(name, vcpus, **fields):
    flavor = versioned(name=name, vcpus=vcpus, memory_mb=2048, root_gb=20, extra_specs={})
    return spec(flavor=flavor, **fields)


def resize(name, vcpus):
    return request(name, vcpus, requested_destination=versioned(cell={"uuid": "cell"}))


@pytest.fixture
def rig(tmp_path):
    (tmp_path / "nova.conf").write_text("[DEFAULT]\nstate_path = $pybasedir/state\n")
    with Rig(config_files=[str(tmp_path / "nova.conf")]) as rig:
        rig.report(a=provider())
        yield rig


def server_has(rig, flavor):
    rig.nova.server.return_value = Server(SERVER, "a", True, "blue", None, "RESIZE", flavor)


@pytest.mark.parametrize(("flavor", "vcpus"), [("small", 1), ("medium", 2)])
def test_the_next_move_starts_from_the_flavor_that_the_server_has(rig, flavor, vcpus):
    rig.place(request("small", 1))
    server_has(rig, "small")
    rig.place(resize("medium", 2))
    assert rig.claims()[SERVER]["moving_flavor"] == "medium"

    server_has(rig, flavor)
    rig.place(resize("large", 3))

    claim = rig.claims()[SERVER]
    assert (claim["resources"]["VCPU"], claim["moving_flavor"]) == (vcpus, "large")


def test_a_server_without_a_claim_is_adopted_as_it_is_before_it_moves(rig):
    rig.report(a=provider({SERVER: {"VCPU": 1}}))
    server_has(rig, "small")
    with pytest.raises(NoValidHost):
        rig.place(resize("huge", 64))

    claim = rig.claims()[SERVER]
    assert (claim["resources"], claim["project_id"]) == ({"VCPU": 1}, "blue")


def test_a_zone_that_has_no_aggregate_any_more_confines_nothing(rig):
    assert rig.place(request("small", 1, availability_zone="renamed"))[0] == "a"
