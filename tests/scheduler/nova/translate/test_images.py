"""Where custom image properties come from, and what is said when they cannot be had."""

from unittest import mock

import pytest

from scheduler.model.errors import Unavailable
from scheduler.model.topology import KNOWN_KEYS
from scheduler.nova.records import BootableVolume, Image
from scheduler.nova.translate import images
from tests.support.nova_builders import spec, versioned

ORACLE, OTHER = {"licence": "oracle"}, {"licence": "none"}


@pytest.fixture
def apis():
    apis = mock.Mock()
    apis.glance.image.return_value = None
    return apis


def tags_of(source, request, kept=None, shelved=False):
    with source.tags(request, kept, shelved) as tags:
        return tags


def licence(tags):
    assert ("licence" in tags) == (tags.get(KNOWN_KEYS, "*") == "*")
    return tags.get("licence")


def test_glances_text_wins_over_a_value_that_nova_parsed():
    glance = {"licence": "oracle", "hw_boot_menu": "yes", "os_type": "Windows", "tags": ["x"]}
    nova = {"hw_boot_menu": True, "os_type": "windows", "hw_ipxe_boot": False}
    assert images.as_tags(glance, nova) == {
        "licence": "oracle",
        "hw_boot_menu": "yes",
        "os_type": "windows",
        "hw_ipxe_boot": "false",
    }


def test_an_image_is_read_once_for_each_edit(apis):
    apis.glance.image.side_effect = [Image(ORACLE, "monday"), Image(OTHER, "friday")]
    source = images.ImageLookup(apis)
    requests = [spec(image={"id": "i", "updated_at": day}) for day in ("monday", "friday")]

    found = [licence(tags_of(source, requests[n])) for n in (0, 0, 1, 1)]
    assert found == ["oracle", "oracle", "none", "none"]


@pytest.mark.parametrize(
    ("volumes", "expected"),
    [
        ([BootableVolume(1, ORACLE), BootableVolume(2, OTHER)], "oracle"),
        ([BootableVolume(1, ORACLE), BootableVolume(1, OTHER)], None),
        ([], None),
        (Unavailable("Cinder is away"), None),
    ],
)
def test_a_boot_from_a_volume(apis, volumes, expected):
    apis.cinder.bootable_volumes.side_effect = [volumes]
    request = spec(image=versioned(size=2**30), is_bfv=True)
    assert licence(tags_of(images.ImageLookup(apis), request)) == expected


@pytest.mark.parametrize(
    ("snapshots", "shelved", "expected"),
    [([ORACLE, ORACLE], True, "oracle"), ([ORACLE, OTHER], True, None), ([OTHER], False, None)],
)
def test_snapshots_count_only_with_novas_own_among_them(apis, snapshots, shelved, expected):
    apis.glance.snapshots.return_value = snapshots
    tags = tags_of(images.ImageLookup(apis), spec(image={"id": "i"}), shelved=shelved)
    assert licence(tags) == expected


def test_what_a_claim_lacks_is_looked_for_again(apis):
    apis.glance.image.return_value = Image(ORACLE, None)
    source, request = images.ImageLookup(apis), spec(image={"id": "i"})
    assert licence(tags_of(source, request, OTHER)) == "none"
    assert licence(tags_of(source, request, images.UNKNOWN)) == "oracle"


def test_too_many_properties_are_as_good_as_unknown(apis):
    apis.glance.image.return_value = Image({str(n): "x" for n in range(300)}, None)
    assert list(tags_of(images.ImageLookup(apis), spec(image={"id": "i"}))) == [KNOWN_KEYS]


@pytest.mark.parametrize(
    ("stored", "passed", "is_root"),
    [
        ({"os_distro": "debian"}, {"os_distro": "rhel"}, False),
        ({"os_distro": "debian"}, {}, False),
        ({}, {"os_distro": "rhel"}, False),
        ({"hw_boot_menu": "no"}, {"hw_boot_menu": True}, False),
        ({"min_disk": "5"}, {}, False),
        ({"min_ram": "512"}, {}, False),
        ({"min_ram": "", "min_disk": "0"}, {}, True),
        ({"os_type": "Linux", "hw_pmu": "yes"}, {"os_type": "linux", "hw_pmu": True}, True),
        ({"hw_cpu_cores": "2"}, {"hw_cpu_cores": 2}, True),
        ({"hw_architecture": "amd64"}, {"hw_architecture": "x86_64"}, True),
        ({"architecture": "x86_64"}, {"hw_architecture": "x86_64"}, True),
    ],
)
def test_a_root_volume_agrees_with_all_that_nova_says(apis, stored, passed, is_root):
    volume = BootableVolume.read({"size": 1, "volume_image_metadata": stored | ORACLE})
    apis.cinder.bootable_volumes.return_value = [volume]
    request = spec(image=versioned(size=2**30, min_ram=0, properties=passed), is_bfv=True)
    assert licence(tags_of(images.ImageLookup(apis), request)) == ("oracle" if is_root else None)
