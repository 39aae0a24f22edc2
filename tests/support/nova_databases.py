"""Nova's databases as SQLite files, with the tables and columns that Billet reads."""

import contextlib
import datetime
import json
import sqlite3

from scheduler.nova.records import ComputeNode

CELL1 = "ce11ce11-0000-4000-8000-00000000000a"
CELL2 = "ce11ce11-0000-4000-8000-00000000000b"


def now():
    return datetime.datetime.now(datetime.timezone.utc).replace(tzinfo=None, microsecond=0)


class Database:
    def __init__(self, path):
        self.path = path
        self.url = f"sqlite:///{path}"

    def execute(self, sql, *values):
        values = [_stored(value) for value in values]
        with contextlib.closing(sqlite3.connect(self.path, timeout=30)) as connection, connection:
            connection.execute(sql, values)

    def insert(self, table, **columns):
        marks = ", ".join("?" * len(columns))
        self.execute(
            f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({marks})", *columns.values()
        )


class ApiDatabase(Database):
    def __init__(self, path):
        super().__init__(path)
        self.execute("CREATE TABLE cell_mappings (uuid, name, database_connection, disabled)")
        self.execute("CREATE TABLE host_mappings (host)")
        self.execute("CREATE TABLE request_specs (instance_uuid, spec)")

    def map_cell(self, uuid, name, url, disabled=False):
        self.insert(
            "cell_mappings", uuid=uuid, name=name, database_connection=url, disabled=disabled
        )

    def map_hosts(self, *hosts):
        for host in hosts:
            self.insert("host_mappings", host=host)


class CellDatabase(Database):
    def __init__(self, path):
        super().__init__(path)
        self.execute(
            f"CREATE TABLE compute_nodes ({', '.join(ComputeNode._fields[1:-1])}, deleted)"
        )
        self.execute(
            "CREATE TABLE instances (uuid, host, node, vm_state, task_state, updated_at, deleted)"
        )
        self.execute(
            "CREATE TABLE migrations (instance_uuid, status, source_compute, source_node,"
            " dest_compute, dest_node, updated_at, deleted)"
        )
        self.execute(
            "CREATE TABLE services"
            " (host, binary, disabled, forced_down, last_seen_up, created_at, version, deleted)"
        )

    def add_host(self, name, **columns):
        """A nova-compute that is up, and its node, whose UUID is ``uuid-NAME``."""
        service = {"binary": "nova-compute", "last_seen_up": now(), "version": 68, "deleted": 0}
        self.insert("services", host=name, **service)
        node = {
            "uuid": f"uuid-{name}",
            "host": name,
            "hypervisor_hostname": name,
            "hypervisor_type": "QEMU",
            "hypervisor_version": 8002000,
            "cpu_info": {"arch": "x86_64"},
            "local_gb_used": 0,
            "cpu_allocation_ratio": 4.0,
            "ram_allocation_ratio": 1.0,
            "updated_at": now(),
            "deleted": 0,
        }
        self.insert("compute_nodes", **node | columns)

    def put_server(self, uuid, host, vm_state="active", task_state=None, updated_at=None):
        self.execute("DELETE FROM instances WHERE uuid = ?", uuid)
        state = {"vm_state": vm_state, "task_state": task_state, "updated_at": updated_at or now()}
        self.insert("instances", uuid=uuid, host=host, node=host, deleted=0, **state)

    def add_migration(self, server, source, destination, status, updated_at=None):
        ends = {"source_compute": source, "source_node": source}
        ends |= {"dest_compute": destination, "dest_node": destination}
        state = {"status": status, "updated_at": updated_at or now(), "deleted": 0}
        self.insert("migrations", instance_uuid=server, **ends, **state)

    def save(self, name, **columns):
        columns = {"updated_at": now()} | columns
        assignments = ", ".join(f"{column} = ?" for column in columns)
        self.execute(
            f"UPDATE compute_nodes SET {assignments} WHERE host = ?", *columns.values(), name
        )


def _stored(value):
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ", "microseconds")
    return json.dumps(value) if isinstance(value, dict | list) else value
