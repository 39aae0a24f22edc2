"""Where custom image properties come from, and what is said when they cannot be had."""

from unittest import mock

import pytest

from scheduler.model.errors import Unavailable
from scheduler.model.topology import KNOWN_KEYS
from scheduler.nova import images
from scheduler.nova.apis import Image, Volume
from tests.unit.nova.builders import spec, versioned

ORACLE, OTHER = {"licence": "oracle"}, {"licence": "none"}


@pytest.fixture
def apis():
    apis = mock.Mock()
    apis.glance.image.return_value = None
    return apis


def licence(tags):
    assert ("licence" in tags) != (KNOWN_KEYS in tags)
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
    source = images.Images(apis)
    requests = [spec(image={"id": "i", "updated_at": day}) for day in ("monday", "friday")]

    found = [licence(source.tags(requests[n], None, False)) for n in (0, 0, 1, 1)]
    assert found == ["oracle", "oracle", "none", "none"]


@pytest.mark.parametrize(
    ("volumes", "expected"),
    [
        ([Volume(1, ORACLE), Volume(2, OTHER)], "oracle"),
        ([Volume(1, ORACLE), Volume(1, OTHER)], None),
        ([], None),
        (Unavailable("Cinder is away"), None),
    ],
)
def test_a_boot_from_a_volume(apis, volumes, expected):
    apis.cinder.bootable_volumes.side_effect = [volumes]
    request = spec(image=versioned(size=2**30), is_bfv=True)
    assert licence(images.Images(apis).tags(request, None, False)) == expected


@pytest.mark.parametrize(
    ("snapshots", "shelved", "expected"),
    [([ORACLE, ORACLE], True, "oracle"), ([ORACLE, OTHER], True, None), ([OTHER], False, None)],
)
def test_snapshots_count_only_with_novas_own_among_them(apis, snapshots, shelved, expected):
    apis.glance.snapshots.return_value = snapshots
    assert licence(images.Images(apis).tags(spec(image={"id": "i"}), None, shelved)) == expected


def test_what_a_claim_lacks_is_looked_for_again(apis):
    apis.glance.image.return_value = Image(ORACLE, None)
    source, request = images.Images(apis), spec(image={"id": "i"})
    assert licence(source.tags(request, OTHER, False)) == "none"
    assert licence(source.tags(request, images.UNKNOWN, False)) == "oracle"


def test_too_many_properties_are_as_good_as_unknown(apis):
    apis.glance.image.return_value = Image({str(n): "x" for n in range(300)}, None)
    assert list(images.Images(apis).tags(spec(image={"id": "i"}), None, False)) == [KNOWN_KEYS]
