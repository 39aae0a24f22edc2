"""Requests that are malformed, or about a server whose claim is not Nova's."""

import json

import pytest
from oslo_messaging import ExpectedException
from oslo_messaging._drivers.common import serialize_remote_exception

from scheduler.nova.translate import wire
from tests.support.nova_builders import spec, spec_obj, versioned
from tests.support.nova_rig import SERVER


@pytest.mark.parametrize(
    ("fields", "part"),
    [
        ({"scheduler_hints": {"billet_group": [""]}}, "The hint billet_group"),
        ({"scheduler_hints": {"billet_group": [*map(str, range(33))]}}, "The hint billet_group"),
        ({"scheduler_hints": {"same_host": ["x" * 256]}}, "The hint same_host"),
        ({"extra_specs": {"resources:VCPU": "9" * 12}}, "The flavor, the image or a hint"),
    ],
)
def test_a_tenant_is_told_what_is_malformed_and_not_to_try_again(rig, fields, part):
    with pytest.raises(ExpectedException) as raised:
        rig.endpoint.select_destinations({}, spec_obj(**fields), [SERVER], return_objects=True)
    refusal = raised.value.exc_info[1]
    assert isinstance(refusal, wire.NovaRefusal)
    assert str(refusal).endswith(f"{part} has a value that the scheduler cannot accept.")


@pytest.mark.parametrize(("status", "node"), [("MIGRATING", "a"), ("SHELVED_OFFLOADED", None)])
@pytest.mark.parametrize("owner", ["batch", None])
def test_a_server_moves_and_anothers_claim_on_it_does_not(rig, status, node, owner):
    entry = {"consumer": SERVER, "host": "a", "resources": spec().resources, "owner": owner}
    rig.scheduler.call("adopt_claims", claims=[entry])
    before = rig.claims()
    rig.server_is(status, node, busy=True)

    request = spec(requested_destination=versioned(cell={"uuid": "cell"}), ignore_hosts=["a"])
    assert rig.place(request)[:1] == rig.allocated() == ["b"]
    assert rig.claims() == before


def test_a_refusal_travels_under_the_name_of_novas_own_exception():
    refusal = wire.NovaRefusal("No valid host was found.")
    sent = json.loads(serialize_remote_exception((type(refusal), refusal, None)))
    assert (sent["module"], sent["class"]) == ("nova.exception", "NoValidHost")
