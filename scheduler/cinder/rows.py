"""Rows of Cinder's tables as ``Volume`` values, whichever way Cinder went about making them."""

from typing import Any

from scheduler.cinder.records import NEVER_MADE, Volume


def volume(row: Any, pool: str | None) -> Volume:
    scheduled, launched = row.scheduled_at, row.launched_at
    if pool and not (scheduled or launched) and (row.source_volid or row.snapshot_id):
        # Part of a group's copy, which was scheduled as a whole. Cinder gives it neither time, but
        # sets created_at again once it is made.
        scheduled = row.created_at
        launched = None if row.status in ("creating", "error") else row.created_at
    return Volume(
        row.id,
        pool,
        row.size or 0,
        row.status,
        row.migration_status,
        row.created_at,
        scheduled,
        launched,
        row.project_id,
        row.volume_type_id,
        zone=row.availability_zone,
    )


def snapshot(row: Any, pool: str | None) -> Volume:
    """A snapshot has its volume's pool and project, but is bound by no volume type."""
    made = row.progress == "100%" or row.status not in ("creating", *NEVER_MADE)
    # Snapshots of a whole group, and those that a backup takes, are never scheduled.
    scheduled = row.use_quota and not (row.group_snapshot_id or row.cgsnapshot_id)
    return Volume(
        row.id,
        pool,
        row.volume_size or 0,
        row.status,
        created_at=row.created_at,
        scheduled_at=row.created_at if scheduled else None,
        launched_at=(row.updated_at or row.created_at) if made else None,
        project_id=row.project_id,
        is_snapshot=True,
    )


def unfinished_group(group_id: str) -> Volume:
    """A placeholder that keeps the claim of a group's copy, until its volumes have their own."""
    return Volume(group_id, None, 0, "creating")
