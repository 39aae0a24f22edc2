"""Which servers a compute node's row counts, since the row itself does not say.

nova-compute claims a server in two saves. The first puts the node on the server, or on its
migration, and the second adds the server's NUMA cells and PCI devices to the node's row. So the row
counts a server that has since moved on to a later step, or that was last saved before the row was.
Between the two, it may or may not.
"""

import datetime
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from scheduler.ledger.connection import Transaction
from scheduler.nova.records import ComputeNode, NodeServers

_UNBUILT = ("building", "shelved_offloaded")
_BUILD_TASKS_AFTER_CLAIM = ("networking", "block_device_mapping", "spawning")
# A live migration is claimed while it is "accepted", and any other while it is "pre-migrating".
_MIGRATION_AT_CLAIM = ("accepted", "pre-migrating")
_MIGRATION_AFTER_CLAIM = (
    *("migrating", "post-migrating", "finished", "confirming", "reverting"),
    *("queued", "preparing", "running"),
)


def _table(name: str, columns: str) -> sa.TableClause:
    others: list[sa.ColumnClause[Any]] = [sa.column(column) for column in columns.split()]
    return sa.table(name, sa.column("updated_at", sa.DateTime), *others)


_HOSTS: sa.BindParameter[list[str]] = sa.bindparam("hosts", expanding=True)
_INSTANCES = _table("instances", "uuid host node vm_state task_state deleted")
_MIGRATIONS = _table(
    "migrations", "instance_uuid status source_compute source_node dest_compute dest_node deleted"
)
_SERVERS_ON_HOSTS = sa.select(_INSTANCES).where(
    _INSTANCES.c.deleted == 0, _INSTANCES.c.host.in_(_HOSTS)
)
_MOVES_ON_HOSTS = sa.select(_MIGRATIONS).where(
    _MIGRATIONS.c.deleted == 0,
    _MIGRATIONS.c.status.in_([*_MIGRATION_AT_CLAIM, *_MIGRATION_AFTER_CLAIM]),
    _MIGRATIONS.c.source_compute.in_(_HOSTS) | _MIGRATIONS.c.dest_compute.in_(_HOSTS),
)


def with_servers(nodes: Sequence[ComputeNode], snapshot: Transaction) -> list[ComputeNode]:
    """The nodes, which were read in ``snapshot``, and each hypervisor with its servers."""
    hosts = {"hosts": sorted({node.host for node in nodes if node.hypervisor_type != "ironic"})}
    if not hosts["hosts"]:
        return list(nodes)
    servers, leaving, arriving = (defaultdict[tuple[str, str], list[Any]](list) for _ in range(3))
    for server in snapshot.query(_SERVERS_ON_HOSTS, hosts):
        servers[server.host, server.node].append(server)
    for move in snapshot.query(_MOVES_ON_HOSTS, hosts):
        leaving[move.source_compute, move.source_node].append(move)
        arriving[move.dest_compute, move.dest_node].append(move)
    found = []
    for node in nodes:
        key = node.host, node.hypervisor_hostname
        sorted_out = _sort_out(node.updated_at, servers[key], leaving[key], arriving[key])
        found.append(node._replace(servers=sorted_out))
    return found


def _sort_out(
    saved_at: datetime.datetime | None, servers: list[Any], leaving: list[Any], arriving: list[Any]
) -> NodeServers:
    def saved_before_row(record: Any) -> bool:
        return bool(saved_at and record.updated_at and record.updated_at < saved_at)

    unbuilt = [server for server in servers if server.vm_state in _UNBUILT]
    uncertain = {
        server.uuid
        for server in unbuilt
        # A server that is being unshelved is "spawning" even before its claim.
        if not (server.vm_state == "building" and server.task_state in _BUILD_TASKS_AFTER_CLAIM)
        and not saved_before_row(server)
    }
    counted = {server.uuid for server in servers} - uncertain
    counted.update(move.instance_uuid for move in leaving)
    resized = set()
    for move in arriving:
        if move.status == "accepted" or (
            move.status == "pre-migrating" and not saved_before_row(move)
        ):
            uncertain.add(move.instance_uuid)
        elif (move.source_compute, move.source_node) == (move.dest_compute, move.dest_node):
            resized.add(move.instance_uuid)
        else:
            counted.add(move.instance_uuid)
    unbuilt_uuids = (server.uuid for server in unbuilt)
    return NodeServers(*map(frozenset, (counted, uncertain, unbuilt_uuids, resized)))
