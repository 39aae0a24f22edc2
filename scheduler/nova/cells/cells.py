"""Every cell's database, each followed by a thread of its own so that none waits for another."""

import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from scheduler.common.background import BackgroundLoop
from scheduler.common.conf_check import safe_message
from scheduler.ledger.connection import Connection
from scheduler.model.errors import Unavailable
from scheduler.model.journal import Document
from scheduler.nova.cells import database, mappings, request_specs
from scheduler.nova.cells.mappings import CellMapping
from scheduler.nova.cells.reader import CellContents, CellReader
from scheduler.nova.records import ComputeNode


class CellState(NamedTuple):
    uuid: str
    name: str
    disabled: bool  # The cell takes no new servers, but its own can still move within it.
    contents: CellContents  # It is from the last read that succeeded.
    error: str | None  # It says why the latest read failed, and has no password.

    @property
    def away(self) -> bool:
        """Whether the cell's database has failed, or has not answered yet."""
        return self.error is not None or self.contents.read_at is None


class Cells:
    """``on_change`` is called when a cell comes or goes, or is away or back. It must not block."""

    def __init__(self, settings: Any, on_change: Callable[[], None] = lambda: None) -> None:
        self._settings = settings
        self._on_change = on_change
        given = settings.cell_database or ()
        self._urls: dict[str, str] = dict(line.split(None, 1) for line in given)
        self._api_database: Connection | None = None
        if settings.api_database:
            self._api_database = database.connect(
                settings.api_database, "Nova's API database", "[nova] api_database"
            )
        self._lock = threading.Lock()
        self._stopped = False
        self._cells: dict[str, _FollowedCell] = {}
        self._finding = BackgroundLoop("Finding Nova's cells", self._find, settings.poll_interval)
        # It is None until the API database has been read. The last answer outlives a failure.
        self.mapped_hosts: frozenset[str] | None = None
        self.api_error: str | None = None

    @property
    def configured(self) -> bool:
        return bool(self._api_database or self._urls)

    @property
    def lists_hypervisors(self) -> bool:
        """Whether ``hypervisors`` can stand in for Nova's API, which is slow in a large cloud."""
        return bool(self._api_database) and self._settings.servicegroup_driver == "db"

    def start(self) -> None:
        if self.configured:
            self._finding.wake()
            self._finding.start()

    def wait_for_first_read(self) -> None:
        """Wait until each database has answered or failed. Its own timeouts bound the wait."""
        self._finding.wait(None)

    def stop(self) -> None:
        self._finding.stop()
        with self._lock:
            self._stopped = True
            for cell in self._cells.values():
                cell.loop.stop()

    def refresh(self, timeout: float) -> None:
        """Read now, and wait for that. A database that failed last time is not waited for."""
        if not self.configured:
            return
        deadline = time.monotonic() + timeout
        self._finding.wake()
        if self.api_error is None:
            self._finding.wait(timeout / 2)
        cells = list(self._cells.values())
        for cell in cells:
            cell.loop.wake()
        for cell in cells:
            if cell.error is None:
                cell.loop.wait(max(0, deadline - time.monotonic()))

    def states(self) -> dict[str, CellState]:
        """Every cell but cell0, by UUID."""
        return {uuid: cell.state() for uuid, cell in self._cells.items()}

    def nodes(self) -> dict[str, ComputeNode]:
        """Every cell's nodes by UUID, those of a cell that is away included."""
        return {
            uuid: node
            for state in self.states().values()
            for uuid, node in state.contents.nodes.items()
        }

    def unmapped_hosts(self) -> list[str]:
        """The hosts that await ``nova-manage cell_v2 discover_hosts``, if that is known."""
        if self.mapped_hosts is None:
            return []
        return sorted({node.host for node in self.nodes().values()} - self.mapped_hosts)

    def hypervisors(self, with_unmapped: bool = False) -> list[Document]:
        """The mapped nodes, as Nova's API lists them. Those of a cell that is away are down."""
        if (mapped := self.mapped_hosts) is None:
            raise Unavailable(self.api_error or "Nova's API database has not answered yet")
        if with_unmapped:
            mapped = mapped.union(self.unmapped_hosts())
        return [
            hypervisor
            for state in self.states().values()
            for hypervisor in _hypervisors(state, mapped, self._settings.service_down_time)
        ]

    def requests_with_parts(self, servers: Sequence[str]) -> dict[str, Document]:
        """Without the API database, there are none. Raises ``Unavailable``."""
        return request_specs.with_parts(self._api_database, servers) if self._api_database else {}

    def _find(self) -> None:
        found = {uuid: CellMapping(uuid, uuid, url) for uuid, url in self._urls.items()}
        if self._api_database is None:
            self._follow(found)
            return
        try:
            listed = mappings.read_cells(self._api_database)
            hosts = mappings.read_hosts(self._api_database)
        except Exception as error:
            self.api_error = safe_message(error)
            raise
        for cell in listed:
            template = self._settings.cell_database_template
            url = self._urls.get(cell.uuid) or mappings.fill_in(cell, template)
            found[cell.uuid] = cell._replace(url=url)
        self._follow(found)
        first = self.mapped_hosts is None
        self.mapped_hosts, self.api_error = hosts, None
        if first:
            self._on_change()

    def _follow(self, found: Mapping[str, CellMapping]) -> None:
        with self._lock:
            if self._stopped:
                return
            before, cells = self._cells, {}
            for uuid, mapping in found.items():
                if uuid in before:
                    cells[uuid] = before[uuid]
                    cells[uuid].mapping = mapping
                else:
                    interval = self._settings.poll_interval
                    cells[uuid] = _FollowedCell(mapping, interval, self._on_change)
            self._cells = cells
            for uuid in cells.keys() - before.keys():
                cells[uuid].loop.wake()
                cells[uuid].loop.start()
            for uuid in before.keys() - cells.keys():
                before[uuid].loop.stop()
                self._on_change()
        if self.mapped_hosts is None:  # Or the first listing would lack these cells' hosts.
            for uuid in cells.keys() - before.keys():
                cells[uuid].loop.wait(None)


class _FollowedCell:
    def __init__(
        self, mapping: CellMapping, interval: float, on_change: Callable[[], None]
    ) -> None:
        self.mapping = mapping
        self.error: str | None = None
        self.loop = BackgroundLoop(f"Reading cell {mapping.name}", self._read, interval)
        self._on_change = on_change
        self._contents = CellContents()
        self._reader: CellReader | None = None
        self._url_in_use: str | None = None

    def state(self) -> CellState:
        mapping = self.mapping
        return CellState(mapping.uuid, mapping.name, mapping.disabled, self._contents, self.error)

    def _read(self) -> None:
        was_away = self.state().away
        try:
            self._contents = self._current_reader().read()
            self.error = None
        except Exception as error:
            self.error = safe_message(error)
            raise
        finally:
            if self.state().away != was_away:
                self._on_change()

    def _current_reader(self) -> CellReader:
        mapping = self.mapping
        if self._reader is None or mapping.url != self._url_in_use:
            mappings.require_filled_in(mapping, mapping.url)
            title, option = (
                f"The database of cell {mapping.name}",
                f"The URL of cell {mapping.name}",
            )
            self._reader = CellReader(mapping.uuid, database.connect(mapping.url, title, option))
            self._url_in_use = mapping.url
        return self._reader


def _hypervisors(state: CellState, mapped: frozenset[str], down_time: float) -> Iterator[Document]:
    nodes, services, read_at = state.contents
    for node in nodes.values():
        service = services.get(node.host)
        if service is None or read_at is None or node.host not in mapped:
            continue
        yield {
            "id": node.uuid,
            "hypervisor_hostname": node.hypervisor_hostname,
            "hypervisor_type": node.hypervisor_type,
            "hypervisor_version": node.hypervisor_version,
            "host_ip": node.host_ip,
            "cpu_info": node.cpu_info,
            "service": {"host": node.host},
            "state": "up" if service.is_up(read_at, down_time) and not state.away else "down",
            "status": "disabled" if service.disabled else "enabled",
        }
