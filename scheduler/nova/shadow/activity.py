"""What a shadow reads of Nova beyond what a scheduler does: how servers' operations went."""

import datetime
from collections.abc import Iterator

from scheduler.model.errors import Unavailable
from scheduler.model.journal import Document
from scheduler.nova.apis import Nova

NODE = "OS-EXT-SRV-ATTR:hypervisor_hostname"
TASK = "OS-EXT-STS:task_state"
_PAGE = 200


class NovaActivity(Nova):
    def server_fields(self, uuid: str) -> Document | None:
        """A server as the API shows it, with its fault."""
        if self.is_admin:
            found: Document | None = self._field(self._get(f"/servers/{uuid}", True), "server")
            return found
        listed = self._pages("/servers/detail", "servers", {"all_tenants": 1, "uuid": uuid})
        return next((server for server in listed if server["id"] == uuid), None)

    def servers_changed(self, since: datetime.datetime) -> Iterator[Document]:
        """The servers that were made, changed or deleted since then."""
        query = {"all_tenants": 1, "limit": _PAGE, "changes-since": since.isoformat()}
        return self._pages("/servers/detail", "servers", query)

    def migrations(self, since: datetime.datetime, server: str | None = None) -> Iterator[Document]:
        """The migrations and evacuations that were made since then, newest first."""
        query = {"limit": _PAGE, "instance_uuid": server}
        while page := self._field(self._get("/os-migrations", False, **query), "migrations"):
            for migration in page:
                if made_at(migration["created_at"]) < since:
                    return
                yield migration
            query["marker"] = page[-1]["uuid"]

    def errors_of(self, server: str, request_id: str | None) -> list[str] | None:
        """The errors of a server's action, or None if they cannot be read, as by a non-admin."""
        if not (request_id and self.is_admin):
            return None
        try:
            response = self._get(f"/servers/{server}/os-instance-actions/{request_id}", True)
            action = self._field(response, "instanceAction")
        except Unavailable:
            return None
        failed = [event for event in (action or {}).get("events", ()) if event["result"] == "Error"]
        if action is None or any("details" not in event for event in failed):
            return None
        return [str(event["details"]) for event in failed]


def made_at(text: str) -> datetime.datetime:
    """One of Nova's times, which are in UTC whether or not they say so."""
    moment = datetime.datetime.fromisoformat(text.removesuffix("Z"))
    return moment.replace(tzinfo=datetime.timezone.utc)
