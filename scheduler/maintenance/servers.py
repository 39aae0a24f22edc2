"""Migrates Nova's servers: live if they run, and cold if they are stopped."""

from typing import TYPE_CHECKING

from scheduler.maintenance.migrations import Migrator, MoveFailed
from scheduler.model.errors import Unavailable
from scheduler.model.moves import Move
from scheduler.nova.apis import COMPUTE_VERSION
from scheduler.nova.records import Server

if TYPE_CHECKING:
    from keystoneauth1.adapter import Adapter


class ServerMigrator(Migrator):
    service = "Nova"
    version = f"compute {COMPUTE_VERSION}"

    def __init__(self, adapter: "Adapter", cold: bool) -> None:
        """With ``cold``, running servers are migrated cold too, which restarts them."""
        super().__init__(adapter)
        self._cold = cold
        self._confirmed: set[Move] = set()

    def check_access(self) -> None:
        if self._read("/os-hypervisors", limit=1) is None:
            raise Unavailable("Nova's endpoint does not answer as Nova")

    def advance(self, move: Move) -> None:
        found = self._read(f"/servers/{move.consumer}")
        if found is None:
            return  # It has been deleted, and its claim is about to go.
        server = Server.read(found["server"])
        if server.status == "VERIFY_RESIZE" and server.node == move.host:
            self._confirm(move)
        elif server.status == "ERROR":
            fault = found["server"].get("fault", {}).get("message", "it gives no reason")
            raise MoveFailed(f"Nova has the server in ERROR: {fault}")
        elif server.busy or server.node != move.from_host:
            return
        elif move in self._asked:
            raise MoveFailed(f"Nova gave up: {self._last_failure(move.consumer)}")
        else:
            self._start(move, server)

    def _start(self, move: Move, server: Server) -> None:
        host = self._service_of(move.host)
        body: dict[str, dict[str, str]]
        if self._cold or server.status == "SHUTOFF":
            body = {"migrate": {"host": host}}
        else:
            body = {"os-migrateLive": {"host": host, "block_migration": "auto"}}
        self._asked.add(move)
        self._act(f"/servers/{move.consumer}/action", body)

    def _confirm(self, move: Move) -> None:
        """End a cold migration. The server keeps its status until nova-compute has done that."""
        if move in self._confirmed or not self._awaits_confirmation(move.consumer):
            return
        try:
            self._act(f"/servers/{move.consumer}/action", {"confirmResize": None})
        except MoveFailed as refusal:
            # The server is at its destination, so the move has not failed and must stay held.
            if self._awaits_confirmation(move.consumer):
                raise Unavailable(f"cannot confirm {move.consumer}: {refusal}") from None
        self._confirmed.add(move)

    def _awaits_confirmation(self, server: str) -> bool:
        """A resize to the same host looks alike, and only its tenant may confirm that."""
        query = {"instance_uuid": server, "status": "finished", "migration_type": "migration"}
        return bool(self._read("/os-migrations", **query)["migrations"])

    def _service_of(self, node: str) -> str:
        """Billet names hypervisors, and a migration names the host of a nova-compute."""
        found = self._read("/os-hypervisors/detail", hypervisor_hostname_pattern=node)
        for hypervisor in found["hypervisors"] if found else ():
            if hypervisor["hypervisor_hostname"] == node:
                return str(hypervisor["service"]["host"])
        raise MoveFailed(f"Nova has no hypervisor {node}")

    def _last_failure(self, server: str) -> str:
        actions = self._read(f"/servers/{server}/os-instance-actions")
        if not (actions and actions["instanceActions"]):
            return "it gives no reason"
        request_id = actions["instanceActions"][0]["request_id"]  # The newest is first.
        action = self._read(f"/servers/{server}/os-instance-actions/{request_id}")
        events = action["instanceAction"].get("events", ()) if action else ()
        reason = next((event["details"] for event in events if event.get("details")), None)
        return f"{reason or 'see the logs of nova-compute'} ({request_id})"
