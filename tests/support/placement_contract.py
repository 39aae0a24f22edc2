"""What Billet relies on in Placement. The same tests run on the fake and on the real service."""

from uuid import uuid4

import pytest

DISK = "DISK_GB"
STALE = (409, "placement.concurrent_update")


def provider(placement, total=10, **inventory):
    """Create a provider of disk, and return its UUID."""
    uuid = placement.call("POST", "/resource_providers", {"name": str(uuid4())})["uuid"]
    placement.write(uuid, "inventories", {DISK: {"total": total, **inventory}})
    return uuid


def allocation(amounts, generation=None, resource_class=DISK):
    """One consumer's part of a request. ``amounts`` is by provider."""
    return {
        "allocations": {uuid: {"resources": {resource_class: n}} for uuid, n in amounts.items()},
        "consumer_generation": generation,
        "consumer_type": "BILLET",
        "project_id": "project",
        "user_id": "user",
    }


def allocate(placement, consumer, *arguments):
    return placement.send("POST", "/allocations", {consumer: allocation(*arguments)})


def error(response):
    return response.status_code, response.json()["errors"][0]["code"]


def blamed(response, *providers):
    """The status, and those of the providers that the error's last paragraph names."""
    detail = response.json()["errors"][0]["detail"].split("\n\n")[-1]
    return response.status_code, [uuid for uuid in providers if uuid in detail]


def generation(placement, uuid):
    return placement.get(f"/resource_providers/{uuid}")["generation"]


def listed(placement, query):
    return set(placement.providers(query).values())


class PlacementContract:
    """A subclass whose name starts with ``Test`` runs these on its ``placement`` fixture."""

    @pytest.fixture
    def consumer(self):
        return str(uuid4())

    def test_a_provider_is_created_once_and_deleted_only_when_unused(self, placement):
        uuid = str(uuid4())
        body, path = {"uuid": uuid, "name": "n"}, f"/resource_providers/{uuid}"
        placement.call("POST", "/resource_providers", body)
        (entry,) = placement.get(f"/resource_providers?uuid={uuid}")["resource_providers"]
        entry.pop("links", None)
        tree = {"parent_provider_uuid": None, "root_provider_uuid": uuid}
        assert entry == {**body, "generation": 0, **tree}
        for clash in ({**body, "name": "other"}, {"name": "n"}):
            response = placement.send("POST", "/resource_providers", clash)
            assert error(response) == (409, "placement.duplicate_name")

        placement.write(uuid, "inventories", {DISK: {"total": 1}})
        theirs = placement.take(uuid, {DISK: 1})
        assert error(placement.send("DELETE", path)) == (409, "placement.resource_provider.inuse")
        placement.call("DELETE", f"/allocations/{theirs}")
        placement.call("DELETE", path)
        for part in ("inventories", "traits", "aggregates", "usages", "allocations"):
            assert placement.send("GET", f"{path}/{part}").status_code == 404

    @pytest.mark.parametrize(
        ("part", "value", "raised_by_a_repeat"),
        [
            ("inventories", {DISK: {"total": 5}}, 1),
            ("aggregates", ["aaaaaaaa-0000-4000-8000-000000000000"], 1),
            ("traits", ["HW_CPU_X86_AVX"], 0),
        ],
    )
    def test_a_write_to_a_provider_needs_its_generation_and_raises_it(
        self, placement, part, value, raised_by_a_repeat
    ):
        uuid = provider(placement)
        path = f"/resource_providers/{uuid}/{part}"
        body = {part: value, "resource_provider_generation": 1}
        assert placement.call("PUT", path, body)["resource_provider_generation"] == 2
        assert error(placement.send("PUT", path, body)) == STALE
        assert list(placement.read(uuid, part)) == list(value)
        placement.write(uuid, part, value)
        assert generation(placement, uuid) == 2 + raised_by_a_repeat

    @pytest.mark.parametrize("stale", [None, 0, 7])
    def test_a_stale_consumer_is_told_from_a_stale_provider_by_the_text(
        self, placement, consumer, stale
    ):
        uuid = provider(placement)
        assert allocate(placement, consumer, {uuid: 1}).ok
        response = allocate(placement, consumer, {uuid: 2}, stale)
        assert error(response) == STALE
        assert blamed(response, "consumer generation") == (409, ["consumer generation"])

    def test_an_inventory_has_defaults_and_a_class_in_use_stays(self, placement):
        uuid = provider(placement)
        units = {"min_unit": 1, "max_unit": 2**31 - 1, "step_size": 1}
        whole = {"total": 10, "reserved": 0, "allocation_ratio": 1.0, **units}
        assert placement.read(uuid, "inventories") == {DISK: whole}
        assert placement.read(uuid, "usages") == {DISK: 0}
        placement.take(uuid, {DISK: 3})

        def write(inventories):
            body = {"inventories": inventories, "resource_provider_generation": 2}
            return placement.send("PUT", f"/resource_providers/{uuid}/inventories", body)

        assert error(write({})) == (409, "placement.inventory.inuse")
        assert write({DISK: {"total": 10, "reserved": 11}}).status_code == 400
        assert write({DISK: {"total": 10, "reserved": 10}}).ok
        assert placement.read(uuid, "usages") == {DISK: 3}

    def test_a_custom_name_is_an_error_until_it_is_created(self, placement):
        uuid, name = provider(placement), f"CUSTOM_{uuid4().hex.upper()}"

        def write(part, value):
            body = {part: value, "resource_provider_generation": generation(placement, uuid)}
            return placement.send("PUT", f"/resource_providers/{uuid}/{part}", body).status_code

        def statuses():
            queries = (f"resources={name}:1", f"required={name}", f"required=!{name}")
            found = {placement.send("GET", f"/resource_providers?{q}").status_code for q in queries}
            return found | {write("traits", [name]), write("inventories", {name: {"total": 1}})}

        assert statuses() == {400}
        for collection in ("traits", "resource_classes"):
            assert placement.send("PUT", f"/{collection}/lower").status_code == 400
            for _ in range(2):
                placement.call("PUT", f"/{collection}/{name}")
        assert statuses() == {200}
        assert {name, "MISC_SHARES_VIA_AGGREGATE"} <= set(placement.get("/traits")["traits"])

    def test_providers_are_filtered_by_room(self, placement):
        used, reserved = provider(placement), provider(placement, reserved=5)
        doubled = provider(placement, 5, allocation_ratio=2.0)
        stepped = provider(placement, min_unit=4, max_unit=6, step_size=2)
        placement.take(used, {DISK: 4})
        assert listed(placement, f"resources={DISK}:2") == {used, reserved, doubled}
        assert listed(placement, f"resources={DISK}:5") == {used, reserved, doubled}
        assert listed(placement, f"resources={DISK}:6") == {used, doubled, stepped}
        assert listed(placement, f"resources={DISK}:8") == {doubled}
        assert listed(placement, f"resources={DISK}:1,VCPU:1") == set()

    def test_providers_are_filtered_by_traits_and_aggregates(self, placement):
        both, one, neither = (provider(placement) for _ in range(3))
        left, right = str(uuid4()), str(uuid4())
        placement.write(both, "traits", ["CUSTOM_A", "CUSTOM_B"])
        placement.write(one, "traits", ["CUSTOM_A"])
        placement.write(both, "aggregates", [left])
        placement.write(neither, "aggregates", [right])
        assert listed(placement, "required=CUSTOM_A,CUSTOM_B") == {both}
        assert listed(placement, "required=CUSTOM_A,!CUSTOM_B") == {one}
        assert listed(placement, f"member_of={left}") == {both}
        assert listed(placement, f"member_of=in:{left},{right}") == {both, neither}
        assert listed(placement, f"member_of=in:{left},{right}&required=!CUSTOM_A") == {neither}

    def test_an_allocation_is_shown_by_consumer_and_by_provider(self, placement, consumer):
        uuid = provider(placement)
        assert placement.get(f"/allocations/{consumer}") == {"allocations": {}}
        assert allocate(placement, consumer, {uuid: 3}).status_code == 204
        assert placement.get(f"/allocations/{consumer}") == {
            **allocation({}, 1),
            "allocations": {uuid: {"resources": {DISK: 3}, "generation": 2}},
        }
        assert placement.read(uuid, "allocations") == {
            consumer: {"resources": {DISK: 3}, "consumer_generation": 1}
        }

    def test_a_write_needs_the_consumers_generation_and_replaces_all(self, placement, consumer):
        first, second = provider(placement), provider(placement)
        assert error(allocate(placement, consumer, {first: 1}, 0)) == STALE
        assert allocate(placement, consumer, {first: 1}).ok
        assert allocate(placement, consumer, {first: 1}, 1).ok
        for stale in (None, 1, 3):
            assert error(allocate(placement, consumer, {second: 1}, stale)) == STALE
        before = generation(placement, first)

        assert allocate(placement, consumer, {second: 1}, 2).ok

        assert placement.allocations(consumer) == {second: {DISK: 1}}
        assert generation(placement, first) == before

    def test_a_write_changes_the_consumers_owner(self, placement):
        uuid = provider(placement)
        theirs = placement.take(uuid, {DISK: 1})
        unowned = {**allocation({}, 1), "project_id": None}
        assert placement.send("POST", "/allocations", {theirs: unowned}).status_code == 400
        assert allocate(placement, theirs, {uuid: 1}, 1).ok
        held = placement.get(f"/allocations/{theirs}")
        assert (held["user_id"], held["consumer_type"]) == ("user", "BILLET")

    def test_a_deleted_consumer_starts_its_generations_afresh(self, placement, consumer):
        uuid = provider(placement)
        assert allocate(placement, consumer, {uuid: 1}).ok
        assert allocate(placement, consumer, {}, 1).ok
        assert generation(placement, uuid) == 3
        assert allocate(placement, consumer, {uuid: 1}).ok
        assert placement.get(f"/allocations/{consumer}")["consumer_generation"] == 1

        placement.call("DELETE", f"/allocations/{consumer}")

        assert generation(placement, uuid) == 4  # A DELETE leaves no trace.
        assert placement.send("DELETE", f"/allocations/{consumer}").status_code == 404
        assert allocate(placement, consumer, {uuid: 1}).ok

    def test_a_batch_is_refused_whole_and_the_provider_is_named(self, placement):
        roomy, tight = provider(placement), provider(placement, 5)
        batch = {str(uuid4()): allocation({uuid: 3}) for uuid in (roomy, tight, tight)}

        response = placement.send("POST", "/allocations", batch)

        assert blamed(response, roomy, tight) == (409, [tight])
        assert error(response) != STALE
        assert [placement.allocations(name) for name in batch] == [{}, {}, {}]
        assert (generation(placement, roomy), generation(placement, tight)) == (1, 1)
        batch.popitem()
        assert placement.send("POST", "/allocations", batch).ok

    def test_an_amount_or_class_that_the_inventory_lacks_is_refused(self, placement, consumer):
        uuid = provider(placement, max_unit=4)
        assert blamed(allocate(placement, consumer, {uuid: 5}), uuid) == (409, [uuid])
        assert blamed(allocate(placement, consumer, {uuid: 1}, None, "VCPU"), uuid) == (409, [uuid])
        assert allocate(placement, consumer, {uuid: 1}, None, "CUSTOM_NEVER").status_code == 400

    def test_a_provider_over_capacity_takes_only_writes_that_add_nothing(self, placement, consumer):
        uuid = provider(placement)
        assert allocate(placement, consumer, {uuid: 5}).ok
        placement.write(uuid, "inventories", {DISK: {"total": 10, "reserved": 10}})
        assert allocate(placement, consumer, {uuid: 6}, 1).status_code == 409
        if placement.is_before_2025_2:
            assert blamed(allocate(placement, consumer, {uuid: 4}, 1), uuid) == (409, [uuid])
        else:
            assert allocate(placement, consumer, {uuid: 5}, 1).ok
            assert allocate(placement, consumer, {uuid: 4}, 2).ok

    @pytest.mark.parametrize("names_a_missing_provider", [True, False])
    def test_a_write_can_leave_an_unseen_consumer_at_generation_0(
        self, placement, consumer, names_a_missing_provider
    ):
        uuid, missing = provider(placement), str(uuid4())
        if names_a_missing_provider:
            assert blamed(allocate(placement, consumer, {missing: 1}), missing) == (400, [missing])
        else:
            assert allocate(placement, consumer, {}).ok
        assert placement.get(f"/allocations/{consumer}") == {"allocations": {}}
        assert error(allocate(placement, consumer, {uuid: 1})) == STALE
        assert allocate(placement, consumer, {uuid: 1}, 0).ok

    def test_a_reshape_changes_inventory_and_allocations_or_neither(self, placement, consumer):
        uuid = provider(placement, reserved=10)

        def reshape(amount, provider_generation=1):
            inventories = {DISK: {"total": 10, "reserved": 6}}
            shape = {
                "inventories": inventories,
                "resource_provider_generation": provider_generation,
            }
            allocations = {consumer: allocation({uuid: amount})}
            body = {"inventories": {uuid: shape}, "allocations": allocations}
            return placement.send("POST", "/reshaper", body)

        assert error(reshape(4, provider_generation=0)) == STALE
        assert blamed(reshape(5), uuid) == (409, [uuid])
        assert placement.read(uuid, "inventories")[DISK]["reserved"] == 10
        assert reshape(4).ok
        assert placement.read(uuid, "inventories")[DISK]["reserved"] == 6
        assert placement.allocations(consumer) == {uuid: {DISK: 4}}
        assert generation(placement, uuid) == 4

    def test_a_listing_has_each_providers_parent_and_root(self, placement):
        line = [provider(placement)]
        for _ in range(2):
            child = {"name": str(uuid4()), "parent_provider_uuid": line[-1]}
            line.append(placement.call("POST", "/resource_providers", child)["uuid"])
        (last,) = placement.get(f"/resource_providers?uuid={line[2]}")["resource_providers"]
        assert [last["root_provider_uuid"], last["parent_provider_uuid"]] == line[:2]
