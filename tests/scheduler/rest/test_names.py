"""How Billet's names become Placement's UUIDs."""

from scheduler.rest import names

A = "aaaaaaaa-0000-4000-8000-000000000000"


def test_derived_uuids_are_the_same_in_every_release():
    assert names.consumer(A) == A
    assert names.consumer(A.upper()) != A  # Two consumers to Billet, so two to Placement.
    assert names.consumer("web-1") == "b879c827-0654-523e-afe6-c7cbf27aa444"
    assert names.pool("san@a#p") == "a373f1a8-682a-582e-b06d-2d24f83f4310"
    assert names.aggregate(names.AGGREGATE_COPY, "rack1") == "b111e7a0-ba06-5384-b637-76bd80b95559"


def test_a_name_with_a_lone_surrogate_has_a_uuid_of_its_own():
    assert names.is_uuid(names.pool("a\ud800"))
    assert names.pool("a\ud800") != names.pool("a\ud801")
