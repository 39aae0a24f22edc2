"""Writes a fleet straight into Placement's and Nova's tables.

Their APIs would take hours. Each rack is one nova-compute and one aggregate. The servers that are
there already have allocations, but no rows in Nova: that can only make nova-scheduler faster.
"""

import datetime

import sqlalchemy as sa

from benchmarks.fleets import CLASSES, TRAITS
from benchmarks.peers.nova_cloud import CELL
from benchmarks.peers.nova_fleets import resource_class

PROJECT = "blue"
_DRIVER_TRAITS = ["COMPUTE_NODE", "OWNER_NOVA"]
_UNITS = dict.fromkeys(("min_unit", "step_size", "allocation_ratio"), 1)
_NO_RESOURCES = {
    **{name + used: 0 for name in ("vcpus", "memory_mb", "local_gb") for used in ("", "_used")},
    **dict.fromkeys(("free_ram_mb", "free_disk_gb", "disk_available_least"), 0),
    **dict.fromkeys(("current_workload", "running_vms"), 0),
}


def load(cloud, fleet):
    """Replace whatever fleet the cloud had."""
    for name in CLASSES:
        cloud.placement.call("PUT", f"/resource_classes/{resource_class(name)}")
    for name in TRAITS:
        if name.startswith("CUSTOM_"):
            cloud.placement.call("PUT", f"/traits/{name}")
    for database, tables in {"placement": _placement, "cell": _cell, "api": _api}.items():
        engine = sa.create_engine(cloud.databases[database], poolclass=sa.NullPool)
        with engine.begin() as connection:
            connection.exec_driver_sql("SET foreign_key_checks = 0")
            for name, rows in tables(connection, fleet).items():
                _replace(connection, name, rows)


def _replace(connection, name, rows):
    connection.exec_driver_sql(f"TRUNCATE {name}")
    now = datetime.datetime.now(datetime.timezone.utc).replace(tzinfo=None)
    if rows:  # A small fleet has no rack for Windows.
        table = sa.table(name, *map(sa.column, ["created_at", *rows[0]]))
        connection.execute(table.insert(), [{"created_at": now, **row} for row in rows])
    # Or queries would be planned for the empty table.
    connection.exec_driver_sql(f"ANALYZE TABLE {name}")


def _placement(connection, fleet):
    classes = dict(connection.exec_driver_sql("SELECT name, id FROM resource_classes").all())
    traits = dict(connection.exec_driver_sql("SELECT name, id FROM traits").all())
    providers, inventories, has_traits, consumers, allocations = [], [], [], [], []
    for index, name in enumerate(fleet.names):
        uuid, totals, server, allocation = fleet.provider(index)
        ids = {"id": index + 1, "root_provider_id": index + 1}
        providers.append({**ids, "generation": 1, "uuid": uuid, "name": name})
        provider = {"resource_provider_id": index + 1}
        named = fleet.entries[index]["traits"] + _DRIVER_TRAITS
        has_traits += [{**provider, "trait_id": traits[trait]} for trait in named]
        for class_name, (total, reserved) in totals.items():
            of_class = {**provider, "resource_class_id": classes[class_name]}
            amounts = {"total": total, "max_unit": total, "reserved": reserved}
            inventories.append({**of_class, **_UNITS, **amounts})
            if server:
                used = allocation[class_name]
                allocations.append({**of_class, "consumer_id": server, "used": used})
        if server:
            consumers.append({"uuid": server, "project_id": 1, "user_id": 1, "generation": 1})
    return {
        "projects": [{"id": 1, "external_id": PROJECT}],
        "users": [{"id": 1, "external_id": PROJECT}],
        "resource_providers": providers,
        "inventories": inventories,
        "resource_provider_traits": has_traits,
        "consumers": consumers,
        "allocations": allocations,
    }


def _cell(connection, fleet):
    # nova-api has registered itself, with this release's service version.
    version = connection.exec_driver_sql("SELECT MAX(version) FROM services").scalar()
    service = {"binary": "nova-compute", "topic": "compute", "version": version, "report_count": 1}
    service |= dict.fromkeys(("disabled", "forced_down", "deleted"), 0)
    node = {
        **_NO_RESOURCES,
        **{f"{name}_allocation_ratio": 1.0 for name in ("cpu", "ram", "disk")},
        "hypervisor_version": 1,
        "cpu_info": "",
        "host_ip": "127.0.0.1",
        "metrics": "[]",
        "mapped": 1,
        "deleted": 0,
    }
    return {
        "services": [
            {**service, "id": rack + 1, "uuid": fleet.new_id(), "host": fleet.agent(rack)}
            for rack in range(fleet.agents)
        ],
        "compute_nodes": [
            node
            | fleet.row(index)
            | {"uuid": fleet.provider(index).uuid, "hypervisor_hostname": name}
            | {"service_id": fleet.rack_of(name) + 1, "host": fleet.agent(fleet.rack_of(name))}
            for index, name in enumerate(fleet.names)
        ],
    }


def _api(connection, fleet):
    query = sa.text("SELECT id FROM cell_mappings WHERE uuid = :uuid")
    cell = connection.execute(query, {"uuid": CELL}).scalar()
    racks = list(enumerate(fleet.topology()))
    return {
        "host_mappings": [{"cell_id": cell, "host": fleet.agent(n)} for n, _ in racks],
        "aggregates": [{"id": n + 1, "uuid": fleet.new_id(), "name": r["name"]} for n, r in racks],
        "aggregate_hosts": [{"aggregate_id": n + 1, "host": fleet.agent(n)} for n, _ in racks],
        "aggregate_metadata": [
            {"aggregate_id": n + 1, "key": key, "value": value}
            for n, rack in racks
            for key, value in rack["metadata"].items()
        ],
    }
