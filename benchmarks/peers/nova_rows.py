"""Writes a fleet of Ironic nodes straight into Placement's and Nova's tables.

Their APIs would take hours. Each rack is one nova-compute and one aggregate. The servers that are
there already have allocations, but no rows in Nova: that can only make nova-scheduler faster.
"""

import datetime
import json

import sqlalchemy as sa

from benchmarks.fleets import CLASSES, TRAITS
from benchmarks.peers.nova_cloud import CELL

PROJECT = "blue"
_DRIVER_TRAITS = ["COMPUTE_NODE", "OWNER_NOVA"]
_ONE = dict.fromkeys(("total", "min_unit", "max_unit", "step_size", "allocation_ratio"), 1)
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


def resource_class(name):
    return f"CUSTOM_{name.upper()}"


def _placement(connection, fleet):
    classes = dict(connection.exec_driver_sql("SELECT name, id FROM resource_classes").all())
    traits = dict(connection.exec_driver_sql("SELECT name, id FROM traits").all())
    providers, inventories, has_traits, consumers, allocations = [], [], [], [], []
    for number, node in enumerate(fleet.entries, 1):
        names = {"uuid": node["uuid"], "name": node["uuid"]}
        providers.append({"id": number, "root_provider_id": number, "generation": 1, **names})
        provider = {"resource_provider_id": number}
        held = {**provider, "resource_class_id": classes[resource_class(node["resource_class"])]}
        server = node["instance_uuid"]
        inventories.append({**held, **_ONE, "reserved": int(bool(server))})
        has_traits += [{**provider, "trait_id": traits[t]} for t in node["traits"] + _DRIVER_TRAITS]
        if server:
            consumers.append({"uuid": server, "project_id": 1, "user_id": 1, "generation": 1})
            allocations.append({**held, "consumer_id": server, "used": 1})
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
        "hypervisor_type": "ironic",
        "hypervisor_version": 1,
        "cpu_info": "",
        "host_ip": "127.0.0.1",
        "supported_instances": json.dumps([["x86_64", "baremetal", "hvm"]]),
        "stats": json.dumps({"cpu_arch": "x86_64", "boot_mode": "uefi"}),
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
            | {"uuid": name, "hypervisor_hostname": name}
            | {"service_id": fleet.rack_of(name) + 1, "host": fleet.agent(fleet.rack_of(name))}
            for name in fleet.names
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
