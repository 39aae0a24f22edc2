"""What the migrations of Nova's servers and Cinder's volumes have in common."""

import abc
from typing import TYPE_CHECKING, Any

from scheduler.common.conf_check import safe_message
from scheduler.model.errors import Conflict, Unavailable
from scheduler.model.moves import Move

if TYPE_CHECKING:
    from keystoneauth1.adapter import Adapter

# A read is repeated this many times, so that the restart of one API worker does not end a run.
_READ_RETRIES = 4


class MoveFailed(Conflict):
    """A move did not happen, and no longer can. Its consumer is where it was."""


class Migrator(abc.ABC):
    """Migrates one service's consumers through its API. It asks for each move once at most."""

    service: str
    version: str  # The value of the OpenStack-API-Version header.

    def __init__(self, adapter: "Adapter") -> None:
        self._adapter = adapter
        self._asked: set[Move] = set()

    @abc.abstractmethod
    def check_access(self) -> None:
        """Raise Unavailable unless the service answers, and takes the user for an operator."""

    @abc.abstractmethod
    def advance(self, move: Move) -> None:
        """Do whatever the migration needs now: start it, finish it, or nothing while it runs.

        Raises MoveFailed. Success shows in the ledger, whose claims follow the service.
        """

    def _read(self, path: str, **query: Any) -> Any:
        """The answer's body, or None for a 404."""
        retries = {"connect_retries": _READ_RETRIES, "status_code_retries": _READ_RETRIES}
        response = self._send("GET", path, params=query, **retries)
        if response.status_code == 404:
            return None
        if response.status_code != 200:
            raise Unavailable(f"{self.service} answered GET {path} with {_problem(response)}")
        try:
            return response.json()
        except ValueError:
            raise Unavailable(f"{self.service}'s endpoint does not answer in JSON") from None

    def _act(self, path: str, body: dict[str, Any]) -> None:
        """Raises MoveFailed if the service refuses, and Unavailable if it may yet act."""
        response = self._send("POST", path, json=body)
        if response.status_code >= 500:
            raise Unavailable(f"{self.service} answered POST {path} with {_problem(response)}")
        if not response.ok:
            raise MoveFailed(f"{self.service} refused, with {_problem(response)}")

    def _send(self, method: str, path: str, **options: Any) -> Any:
        from keystoneauth1.exceptions import ClientException

        headers = {"OpenStack-API-Version": self.version}
        try:
            return self._adapter.request(path, method, headers=headers, raise_exc=False, **options)
        except (ClientException, OSError) as error:
            raise Unavailable(f"{self.service} is unavailable: {safe_message(error)}") from None


def _problem(response: Any) -> str:
    from keystoneauth1.exceptions import from_response

    return str(from_response(response, response.request.method, response.url))
