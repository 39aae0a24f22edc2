"""Where servers go whose image properties are known only in part, or only by a guess."""

from unittest import mock

import pytest

from scheduler.engine.filters.image import AggregateImagePropertiesIsolation
from scheduler.model import limits
from scheduler.model.errors import NoValidHost, Unavailable
from scheduler.model.image_properties import IN_EVERY_RELEASE
from scheduler.model.topology import KNOWN_KEYS, STRICT_KEY, split_values
from scheduler.nova.records import BootableVolume
from scheduler.nova.translate import images
from tests.support.nova_builders import spec, versioned
from tests.support.nova_rig import SERVER

RHEL = {"os_distro": "rhel"}
ORACLE, OTHER = BootableVolume(1, {"licence": "oracle"}), BootableVolume(1, {"licence": "none"})
AWAY = Unavailable("Cinder is away")


@pytest.fixture(autouse=True)
def no_volumes(rig):
    rig.cinder.bootable_volumes.return_value = []


def boot(**fields):
    return spec(image=versioned(size=2**30), is_bfv=True, **fields)


def move(rig, source, is_bfv=True, **fields):
    rig.server_is("MIGRATING", source, busy=True)
    cell = versioned(cell={"uuid": "cell"})
    request = spec(requested_destination=cell, ignore_hosts=[source], is_bfv=is_bfv, **fields)
    return rig.place(request)


def tag(rig, hosts, **metadata):
    rig.scheduler.call("set_aggregate", name=hosts, hosts=list(hosts), metadata=metadata)


def fence(rig, hosts, key="licence"):
    tag(rig, hosts, **{f"exclusive_image:{key}": "oracle"})


def adopt(rig, image):
    claim = {"consumer": SERVER, "host": "a", "resources": boot().resources, "owner": "nova"}
    rig.scheduler.call("adopt_claims", claims=[claim | {"image": image}])


def test_ordinary_metadata_does_not_refuse_a_boot_from_a_snapshot(rig):
    tag(rig, "abcd", site="x")
    assert rig.place(boot())


def test_ordinary_metadata_does_not_hold_back_a_server_whose_image_is_gone(rig):
    tag(rig, "a", gen="1")
    tag(rig, "bcd", gen="2")
    adopt(rig, images.UNKNOWN)
    assert sorted(move(rig, "a", is_bfv=False)) == ["b", "c", "d"]


@pytest.mark.parametrize(("keys", "refused"), [(["licence"], True), (None, False)])
def test_a_lax_tag_counts_only_if_its_key_is_configured(keys, refused):
    options = {"aggregate_image_isolation_keys": keys, STRICT_KEY: False}
    isolation, hosts = AggregateImagePropertiesIsolation(options), mock.Mock()
    hosts.context.fleet.metadata, hosts.context.homes = [("licence", "oracle")], []
    question = isolation.question(hosts, mock.Mock(image=images.UNKNOWN))
    assert bool(isolation.refusal({"licence": frozenset(["oracle"])}, question)) == refused


def test_a_refusal_for_want_of_cinder_is_retried(rig):
    fence(rig, "c")
    rig.cinder.bootable_volumes.side_effect = [AWAY, [ORACLE]]
    with pytest.raises(Unavailable):
        rig.place(boot())
    assert rig.place(boot()) == ["c"]


def test_cinder_is_not_waited_for_where_nothing_depends_on_it(rig):
    rig.cinder.bootable_volumes.side_effect = AWAY
    assert rig.place(boot())


@pytest.mark.parametrize("answer", [[ORACLE], [ORACLE, OTHER], AWAY])
def test_an_older_claim_with_only_standard_properties_stays_in_its_fence(rig, answer):
    fence(rig, "ac")
    adopt(rig, RHEL)
    rig.cinder.bootable_volumes.side_effect = [answer]
    assert move(rig, "a", properties=RHEL) == ["c"]


def test_an_older_claims_standard_properties_outlast_a_failed_lookup(rig):
    tag(rig, "bc", os_distro="debian")
    adopt(rig, RHEL)
    assert move(rig, "a") == ["d"]


def test_a_guess_at_the_root_volume_is_checked_on_the_next_move(rig):
    fence(rig, "c")
    rig.cinder.bootable_volumes.return_value = [OTHER]
    host = rig.place(boot())[0]

    rig.cinder.bootable_volumes.return_value = [ORACLE]
    assert move(rig, host) == ["c"]


@pytest.mark.parametrize("key", ["img_licence", "hw_x", "hw_numa_mem"])
def test_a_property_that_only_looks_standard_is_unknown(rig, key):
    fence(rig, "a", key)
    with pytest.raises(NoValidHost, match=f"{key} is not known"):
        rig.place(boot())


def test_every_standard_property_is_known_to_be_absent(rig):
    fence(rig, "a", "os_distro")
    assert "a" not in rig.place(boot())
    marker = rig.claims()[SERVER]["image"][KNOWN_KEYS]
    assert split_values(marker) == IN_EVERY_RELEASE
    assert len(marker) < limits.VALUE_LENGTH
