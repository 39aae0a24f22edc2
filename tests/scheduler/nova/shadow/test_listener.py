import json

import pytest

from scheduler.nova.shadow.earlier import ReadOnlyPlacement
from scheduler.nova.shadow.listener import read_message
from tests.support.fake_placement import FakeAdapter, FakePlacement


def test_nothing_of_a_context_is_kept_but_its_request_id_and_time():
    call = {
        "method": "select_destinations",
        "args": {"instance_uuids": ["s"]},
        "_context_auth_token": "a-token",
        "_context_service_catalog": ["a-token"],
        "_context_request_id": "req-1\n",
        "_context_timestamp": "2026-03-01T12:00:00.000001",
    }
    message = read_message(json.dumps({"oslo.version": "2.0", "oslo.message": json.dumps(call)}))
    assert message == (
        "select_destinations",
        {"instance_uuids": ["s"]},
        r"req-1\n",
        "2026-03-01T12:00:00.000001",
    )


def test_the_shadows_client_of_placement_sends_no_write():
    adapter = FakeAdapter(FakePlacement())
    with pytest.raises(RuntimeError, match="only reads"):
        ReadOnlyPlacement(adapter).allocate({})
    assert adapter.requests == []
