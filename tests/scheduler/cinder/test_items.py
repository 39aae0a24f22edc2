"""Cinder's request specs and hints, as Billet's items."""

import pytest

from scheduler.cinder import items
from scheduler.cinder.records import Backend, Volume
from scheduler.cinder.reports import ServiceReport
from scheduler.model.errors import InvalidRequest, NoValidHost
from scheduler.model.request import parse_item

PROPERTIES = {
    "size": 5,
    "project_id": "blue",
    "availability_zone": "old",
    "display_name": "payroll",
    "multiattach": False,
    "qos_specs": {"maxIOPS": "100"},
    "metadata": {"owner": "me"},
}
BACKENDS = {
    backend.name: backend
    for backend in (
        Backend("one@a", None, "nova"),
        Backend("two@b", "pair@b", "nova"),
        Backend("off@c", None, "nova", disabled_reason="disabled in Cinder"),
        Backend("dead@d", None, "nova", up=False),
    )
}
FILTERS = ["SameBackendFilter", "DifferentBackendFilter"]
VOLUMES = [
    Volume("mine", "one@a#p", 1, "available", project_id="blue"),
    Volume("theirs", "one@a#p", 1, "available", project_id="red"),
]


def hinted(hints, filters=FILTERS):
    item = items.from_spec({"volume_properties": PROPERTIES}, "v", 5)
    return items.hinted(item, hints, filters, lambda ids: [v for v in VOLUMES if v.id in ids])


def test_a_create_becomes_an_item_that_billet_accepts():
    spec = {
        "volume_properties": PROPERTIES,
        "volume_type": {"extra_specs": {"tier": "<or> a <or> b", "vendor:flag": None}},
        "availability_zones": ["east", "west"],
    }

    item = items.from_spec(spec, "v", 5)

    assert item == {
        "consumers": ["v"],
        "kind": "volume",
        "resources": {"DISK_GB": 5},
        "extra_specs": {"tier": "<or> a <or> b", "vendor:flag": ""},
        "availability_zone": ["east", "west"],
        "project_id": "blue",
        "qos_specs": {"maxIOPS": "100"},
        "volume": {
            "size": 5,
            "availability_zone": "old",
            "multiattach": False,
            "project_id": "blue",
        },
    }
    assert parse_item(item, "item").availability_zone == ("east", "west")


def test_a_field_is_sent_once_a_function_reads_it():
    pools = [{"pool_name": "p", "goodness_function": "volume.metadata + volume.snapshot_id"}]
    capabilities = {"filter_function": "volume.display_name != 'tmp'", "pools": pools}
    read = ServiceReport("a@x", None, None, capabilities).volume_fields()
    spec = {"volume_properties": PROPERTIES}

    usual, more = (items.from_spec(spec, "v", 5, fields)["volume"] for fields in ((), read))

    assert read == {"display_name", "metadata", "snapshot_id"}
    assert more == {**usual, "display_name": "payroll"}


def test_the_volumes_own_zone_binds_a_create_but_not_a_migration():
    migration = {"volume_properties": PROPERTIES}
    create = {**migration, "resource_properties": PROPERTIES}

    assert items.from_spec(create, "v", 5)["availability_zone"] == "old"
    assert "availability_zone" not in items.from_spec(migration, "v", 5)


def test_a_spec_with_no_type_or_size_is_still_a_valid_item():
    item = items.from_spec({"volume_properties": {"size": 0}, "volume_type": None}, "v", 0)

    assert parse_item(item, "item").resources == {"DISK_GB": 1}


def test_only_back_ends_in_service_are_offered_and_other_hints_stay():
    item = items.confined({"hints": {"same_host": ["w"]}}, BACKENDS, avoiding=["one@a#p"] * 2)

    assert item["hints"] == {
        "same_host": ["w"],
        "force_hosts": ["one@a", "pair@b"],
        "ignore_hosts": ["one@a#p"],
    }


@pytest.mark.parametrize("within", ["pair@b", "pair@b#p"])
def test_an_item_can_be_kept_to_a_back_end_or_a_pool(within):
    assert items.confined({}, BACKENDS, within)["hints"] == {"force_hosts": [within]}


@pytest.mark.parametrize(
    ("backends", "within"),
    [(BACKENDS, "off@c#p"), (BACKENDS, "dead@d"), (BACKENDS, "new@e"), ({}, None)],
)
def test_nothing_usable_is_a_refusal_and_never_an_empty_hint(backends, within):
    with pytest.raises(NoValidHost, match=r"^hosts_down"):
        items.confined({}, backends, within)


@pytest.mark.parametrize(("hint", "groups"), [("db", ["db"]), (["db", "web", "db"], ["db", "web"])])
def test_a_tenants_group_is_one_that_billet_checks(hint, groups):
    item = hinted({"billet_group": hint})

    assert item["tenant_groups"] == groups
    assert "groups" not in item


@pytest.mark.parametrize("hint", ["", 7, None, {"name": "db"}, [["db"]]])
def test_a_malformed_group_hint_is_refused_not_ignored(hint):
    with pytest.raises(InvalidRequest, match="billet_group"):
        hinted({"billet_group": hint})


def test_hints_see_only_the_projects_volumes():
    both = ["mine", "theirs", "gone"]

    assert hinted({"same_host": both})["hints"] == {"same_host": ["mine"]}
    assert hinted({"different_host": "mine"})["hints"] == {"different_host": ["mine"]}
    assert "hints" not in hinted({"different_host": "theirs"})
    with pytest.raises(NoValidHost, match="same_host"):
        hinted({"same_host": "theirs"})


def test_a_hint_whose_filter_cinder_lacks_is_ignored():
    assert hinted({"same_host": "mine", "query": "[]"}, filters=[]) == hinted({})


@pytest.mark.parametrize(("hint", "name"), items.UNSUPPORTED_HINTS.items())
def test_a_hint_that_cinder_would_honour_and_billet_cannot_is_refused(hint, name):
    with pytest.raises(NoValidHost, match=f"^unsupported.*{hint}"):
        hinted({hint: "x"}, filters=[name])
