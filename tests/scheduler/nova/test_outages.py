"""What a request leaves behind when Placement fails halfway."""

from unittest import mock

import oslo_messaging
import pytest

from scheduler.model.errors import Conflict, NoValidHost, Unavailable
from scheduler.nova.placing.attempt import ServerPlacer
from scheduler.nova.translate.reports import reports
from scheduler.rest.placement_client import PlacementDown, Refused
from tests.support.nova_builders import GOLD, provider, spec, spec_obj, versioned
from tests.support.nova_rig import SERVER

SIZE = spec().resources


def time_out(rig, request):
    rig.placement.answering = False
    with pytest.raises(Unavailable):
        rig.place(request)
    rig.placement.answering = True


def move(*ignored):
    return spec(requested_destination=versioned(cell={"uuid": "cell"}), ignore_hosts=[*ignored])


def test_a_retry_gets_the_node_that_placement_allocated_without_answering(rig):
    time_out(rig, spec(GOLD))
    rig.report(n1=provider({SERVER: {"CUSTOM_GOLD": 1}}, CUSTOM_GOLD=1))

    assert rig.place(spec(GOLD))[0] == "n1"
    assert rig.claims()[SERVER]["state"] == "confirmed"


@pytest.mark.parametrize("status", ["ERROR", "SHELVED_OFFLOADED", None])
def test_with_no_retry_all_goes_once_nova_gives_up(rig, status):
    time_out(rig, spec())
    rig.server_is("BUILD", busy=True)
    rig.reconcile()
    assert rig.allocated() == ["a"]

    rig.server_is(status)
    if status is None:
        rig.nova.server.return_value = None
    rig.reconcile()
    assert (rig.allocated(), rig.claims()) == ([], {})


def test_a_write_that_lands_after_the_claim_has_gone_is_undone(rig):
    time_out(rig, spec())
    late, rig.placement.held = rig.placement.held, {}
    rig.server_is("SHELVED_OFFLOADED")
    rig.reconcile()

    rig.placement.held = late
    rig.report(a=provider({SERVER: SIZE}))
    rig.sync.claims.compare(rig.sync.fleet, ["a"])
    rig.reconcile()
    assert rig.allocated() == []


def test_a_boot_that_another_scheduler_left_unanswered_is_undone(rig):
    rig.placement.held = {SERVER: {"uuid-a": SIZE}}
    rig.report(a=provider({SERVER: SIZE}))
    rig.server_is("ERROR")
    rig.nova.servers.return_value = [rig.nova.server()]

    rig.sync.claims.watch_orphans(rig.sync.fleet)
    rig.reconcile()
    assert rig.allocated() == []


@pytest.mark.parametrize(("retried", "left"), [(True, ["a", "c", "d"]), (False, ["a", "d"])])
def test_an_evacuation_keeps_its_sources_and_not_the_host_that_timed_out(rig, retried, left):
    rig.placement.held = {SERVER: {"uuid-a": SIZE, "uuid-d": SIZE}}
    rig.server_is("REBUILD", "a", busy=True)
    time_out(rig, move("a"))
    assert rig.allocated() == ["a", "b", "d"]

    if retried:
        assert rig.place(move("a", "b"))[0] == "c"
    rig.server_is("ACTIVE" if retried else "ERROR", "c" if retried else "a")
    rig.reconcile()
    assert rig.allocated() == left


def test_an_allocation_is_undone_if_its_host_is_not_known_to_be_enabled(rig):
    rig.placement.providers = mock.Mock(side_effect=PlacementDown("away"))
    with pytest.raises(Unavailable):
        rig.place(spec())
    rig.server_is("SHELVED_OFFLOADED")
    rig.reconcile()
    assert (rig.allocated(), rig.claims()) == ([], {})


def test_nothing_is_left_on_a_host_that_has_just_been_disabled(rig):
    rig.placement.disabled = ["a"]
    with pytest.raises(NoValidHost):
        rig.place(spec(force_hosts=["a"]))
    assert (rig.allocated(), rig.claims()) == ([], {})


def test_an_allocation_that_is_refused_leaves_no_claim(rig):
    rig.placement.allocate = mock.Mock(side_effect=Refused(403, "", "not allowed"))
    with pytest.raises(Refused):
        rig.place(spec())
    assert not rig.claims()


def test_a_boot_costs_one_commit_and_the_next_report_confirms_it(rig):
    def entry():
        return rig.scheduler.call("get_status")["ledger"]["entry"]

    before = entry()
    rig.place(spec())
    assert entry() == before + 1
    rig.report(a=provider({SERVER: SIZE}))
    assert rig.claims()[SERVER]["state"] == "confirmed"


def time_out_resizing_in_place(rig):
    rig.server_is("RESIZE", "a", busy=True)
    time_out(rig, move("b", "c", "d"))
    assert rig.allocated() == ["a"]


def test_an_evacuation_keeps_a_source_that_an_earlier_resize_had_tried(rig):
    time_out_resizing_in_place(rig)
    rig.server_is("REBUILD", "a", busy=True)
    rig.place(move("a"))
    assert rig.allocated() == ["a", "b"]


def test_so_does_a_forced_evacuation(rig):
    time_out_resizing_in_place(rig)
    rig.server_is("ACTIVE", "a")
    rig.reconcile()

    rig.placement.held = {SERVER: {"uuid-a": SIZE, "uuid-b": SIZE}}
    rig.server_is("ACTIVE", "b")
    rig.sync.claims.watch(SERVER)
    rig.reconcile()
    assert rig.allocated() == ["a", "b"]


def test_a_resize_that_is_retried_elsewhere_gives_up_its_own_host(rig):
    time_out_resizing_in_place(rig)
    rig.sync.fleet = rig.sync.fleet.with_unfenced(["a"])
    rig.scheduler.report("compute", reports(rig.sync.fleet, {})["compute"])
    assert [rig.place(move())[0]] == rig.allocated() == ["b"]


@pytest.mark.parametrize("failure", [KeyError("flavor"), Conflict("a race"), None])
def test_any_request_that_fails_is_a_fault_until_one_is_placed(rig, failure):
    def ask(**arguments):
        rig.endpoint.select_destinations({}, spec_obj(), [SERVER], **arguments)

    with (
        mock.patch.object(ServerPlacer, "attempt", side_effect=failure),
        pytest.raises(oslo_messaging.ExpectedException),
    ):
        ask(return_objects=failure is not None)  # An RPC older than 4.5 asks for no objects.
    [fault] = rig.scheduler.faults.current()
    assert not fault.warning and ("log" if failure else "Remove that option") in fault.cure

    ask(return_objects=True)
    assert rig.scheduler.faults.current() == []
