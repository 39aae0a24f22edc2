"""What Cinder's rows say of snapshots, and of the volumes in a group's copy."""

from datetime import datetime
from unittest import mock

import pytest

from scheduler.cinder import rows

THEN = datetime(2026, 1, 1)


def fate(volume):
    return "failed" if volume.failed else "on its way" if volume.on_its_way else "exists"


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"status": "creating"}, "on its way"),
        ({"status": "creating", "group_snapshot_id": "g"}, "exists"),
        ({"status": "creating", "use_quota": False}, "exists"),
        ({"status": "error"}, "failed"),
        ({"status": "deleting"}, "failed"),
        ({"status": "available"}, "exists"),  # managed
        ({"status": "error", "progress": "100%"}, "exists"),
        ({"status": "error_deleting", "progress": "100%"}, "exists"),
    ],
)
def test_a_snapshot(fields, expected):
    usual = {"progress": "0%", "use_quota": True, "group_snapshot_id": None, "cgsnapshot_id": None}
    row = mock.Mock(created_at=THEN, updated_at=None, **{**usual, **fields})

    assert fate(rows.snapshot(row, "a#p")) == expected


@pytest.mark.parametrize(
    ("status", "expected"),
    [
        ("creating", "on its way"),
        ("error", "failed"),
        ("available", "exists"),
        ("error_deleting", "exists"),
    ],
)
def test_a_volume_of_a_groups_copy(status, expected):
    row = mock.Mock(status=status, created_at=THEN, scheduled_at=None, launched_at=None)

    assert fate(rows.volume(row, "a#p")) == expected
