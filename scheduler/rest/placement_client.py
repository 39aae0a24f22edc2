"""A small client of Placement's REST API. It retries nothing, and every wait is bounded."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import urlencode

from oslo_config import cfg

from scheduler.common import request_ids
from scheduler.common.conf_check import safe_message
from scheduler.common.faults import NeedsOperator
from scheduler.model.errors import BilletError
from scheduler.model.text import printable
from scheduler.rest import auth, placement_options

if TYPE_CHECKING:
    from keystoneauth1.adapter import Adapter

VERSION = "1.38"  # This is the first version with consumer types.
CONCURRENT_UPDATE = "placement.concurrent_update"

# The keys are provider UUIDs and then resource classes, and the values are amounts.
Allocations = dict[str, dict[str, int]]


class PlacementDown(NeedsOperator):
    """Placement did not answer, failed, or does not accept our credentials."""


class Refused(BilletError):
    """Placement understood a request and said no."""

    def __init__(self, status: int, code: str, detail: str) -> None:
        super().__init__(status, code, detail)
        self.status = status
        self.code = code
        self.detail = detail
        self.cure = auth.POLICY_CURE if status == 403 else ""

    def __str__(self) -> str:
        return f"Placement answered {self.status}: {self.detail}"

    @property
    def lost_race(self) -> bool:
        """Whether a generation was stale, so that reading again and retrying may succeed."""
        return self.code == CONCURRENT_UPDATE

    @property
    def consumer_changed(self) -> bool:
        """Whether the stale generation was a consumer's. Only the text tells it from others."""
        return self.lost_race and "consumer generation" in self.detail

    def names_any(self, providers: Iterable[str]) -> bool:
        """A refused allocation has no code of its own, but its text names the provider."""
        return self.status in (400, 409) and any(uuid in self.detail for uuid in providers)


class Provider(NamedTuple):
    """A resource provider, as a listing gives it."""

    uuid: str
    name: str
    generation: int


class ConsumerState(NamedTuple):
    """All that one consumer holds. With no allocations, the other fields are None."""

    allocations: Allocations
    generation: int | None = None
    project_id: str | None = None
    user_id: str | None = None
    consumer_type: str | None = None


class Placement:
    """``adapter`` should have a timeout on its session, as those from ``auth.adapter`` do."""

    def __init__(self, adapter: "Adapter") -> None:
        self.adapter = adapter
        # This says why the latest request failed. It is None if Placement answered.
        self.last_failure: str | None = None

    def request(self, method: str, path: str, json: Any = None, version: str = VERSION) -> Any:
        """The answer's JSON, or None if it has none. Raises ``Refused`` or ``PlacementDown``."""
        from keystoneauth1.exceptions import ClientException

        headers = {"OpenStack-API-Version": f"placement {version}", "Accept": "application/json"}
        headers |= request_ids.header()
        try:
            response = self.adapter.request(
                path, method, json=json, headers=headers, raise_exc=False
            )
        except (ClientException, OSError) as error:
            raise self._down(safe_message(error), getattr(error, "cure", "")) from None
        status = response.status_code
        try:
            body = response.json() if response.content else None
            refusal = body["errors"][0] if status >= 400 else None  # type: ignore[index]
        except (ValueError, LookupError, TypeError):
            raise self._down(f"HTTP {status}, in a form that is not Placement's") from None
        if refusal is None:
            self.last_failure = None
            return body
        # The detail opens with a paragraph that only spells out the status.
        detail = printable(str(refusal.get("detail")).split("\n\n")[-1].strip())
        if status in (401, 406, 429) or status >= 500:
            raise self._down(f"HTTP {status}: {detail}")
        self.last_failure = None
        raise Refused(status, refusal.get("code", ""), detail)

    def fail_if_down(self) -> None:
        """Raise at once if the latest request failed, to spare the caller a timeout.

        Some other thread must go on trying Placement, or this would raise for ever.
        """
        failure = self.last_failure
        if failure:
            raise PlacementDown(failure)

    def providers(self, **filters: str) -> list[Provider]:
        """List providers, with filters such as ``resources``, ``required`` and ``member_of``."""
        query = urlencode({key: value for key, value in filters.items() if value})
        found = self.request("GET", f"/resource_providers?{query}")["resource_providers"]
        return [Provider(entry["uuid"], entry["name"], entry["generation"]) for entry in found]

    def generations(self) -> dict[str, int]:
        return {provider.uuid: provider.generation for provider in self.providers()}

    def read(self, provider: str, part: str) -> tuple[Any, int]:
        """A provider's inventories, traits, aggregates, usages or allocations; its generation."""
        body = self.request("GET", f"/resource_providers/{provider}/{part}")
        return body[part], body["resource_provider_generation"]

    def aggregates(self, provider: str) -> list[str]:
        """The aggregates that a provider is in. One that does not exist is in none."""
        try:
            return list(self.read(provider, "aggregates")[0])
        except Refused as refusal:
            if refusal.status != 404:
                raise
            return []

    def write(self, provider: str, part: str, value: Any, generation: int) -> int:
        """Replace a provider's inventories, traits or aggregates. Returns its new generation."""
        body = {part: value, "resource_provider_generation": generation}
        answer = self.request("PUT", f"/resource_providers/{provider}/{part}", body)
        return int(answer["resource_provider_generation"])

    def room(self, provider: str) -> dict[str, int]:
        """How much more of each class a provider can give."""
        inventories, _ = self.read(provider, "inventories")
        used, _ = self.read(provider, "usages")
        return {
            name: int((entry["total"] - entry["reserved"]) * entry["allocation_ratio"])
            - used.get(name, 0)
            for name, entry in inventories.items()
        }

    def create_names(self, collection: str, names: Iterable[str]) -> None:
        """Make sure that custom ``traits`` or ``resource_classes`` exist."""
        for name in names:
            if name.startswith("CUSTOM_"):
                self.request("PUT", f"/{collection}/{name}")

    def read_consumer(self, consumer: str) -> ConsumerState:
        body = self.request("GET", f"/allocations/{consumer}")
        keys = ("consumer_generation", "project_id", "user_id", "consumer_type")
        return ConsumerState(amounts(body["allocations"]), *(body.get(key) for key in keys))

    def allocate(self, states: Mapping[str, ConsumerState], version: str = VERSION) -> None:
        """Replace what these consumers hold, all or none, if their generations are as given."""
        bodies = {consumer: allocation_body(held) for consumer, held in states.items()}
        self.request("POST", "/allocations", bodies, version)

    def _down(self, reason: str, cure: str = "") -> PlacementDown:
        self.last_failure = f"Placement is unavailable: {reason}"
        return PlacementDown(self.last_failure, cure)


def connect(conf: cfg.ConfigOpts) -> Placement:
    """A client for the ``[placement]`` section. It makes no request yet."""
    return Placement(auth.adapter(conf, placement_options.GROUP, "placement"))


def amounts(listed: Mapping[str, Mapping[str, Any]]) -> Allocations:
    """Placement's allocations, whether by provider or by consumer, down to their amounts."""
    return {key: entry["resources"] for key, entry in listed.items()}


def allocation_body(state: ConsumerState) -> dict[str, Any]:
    body: dict[str, Any] = {
        "allocations": {key: {"resources": held} for key, held in state.allocations.items()},
        "consumer_generation": state.generation,
        "project_id": state.project_id,
        "user_id": state.user_id,
    }
    if state.consumer_type:
        body["consumer_type"] = state.consumer_type
    return body
