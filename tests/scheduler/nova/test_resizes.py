"""A resize on one host, which ends before the scheduler has seen how."""

import pytest

from scheduler.nova.records import Server
from tests.support.nova_builders import provider, spec, versioned
from tests.support.nova_rig import SERVER, Rig


def request(name, vcpus, **fields):
    flavor = versioned(name=name, vcpus=vcpus, memory_mb=2048, root_gb=20, extra_specs={})
    return spec(flavor=flavor, **fields)


def resize(name, vcpus):
    return request(name, vcpus, requested_destination=versioned(cell={"uuid": "cell"}))


@pytest.mark.parametrize(("flavor", "vcpus"), [("small", 1), ("medium", 2)])
def test_the_next_move_starts_from_the_flavor_that_the_server_has(tmp_path, flavor, vcpus):
    (tmp_path / "nova.conf").write_text("")
    with Rig(config_files=[str(tmp_path / "nova.conf")]) as rig:
        rig.report(a=provider())
        rig.place(request("small", 1))
        rig.nova.server.return_value = Server(SERVER, "a", True, "blue", None, "RESIZE", "small")
        rig.place(resize("medium", 2))
        assert rig.claims()[SERVER]["moving_flavor"] == "medium"

        rig.nova.server.return_value = Server(SERVER, "a", True, "blue", None, "RESIZE", flavor)
        rig.place(resize("large", 3))

        claim = rig.claims()[SERVER]
        assert (claim["resources"]["VCPU"], claim["moving_flavor"]) == (vcpus, "large")
