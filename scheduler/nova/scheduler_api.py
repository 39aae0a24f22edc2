"""The scheduler as this package calls it: in-process, and as the owner ``nova``."""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Protocol, TypeVar

from scheduler.common import request_ids
from scheduler.common.batches import batches
from scheduler.common.faults import Faults
from scheduler.common.paging import every_row
from scheduler.engine.context import Profile
from scheduler.engine.filters.image import AggregateImagePropertiesIsolation
from scheduler.model.errors import NotFound, NoValidHost
from scheduler.model.journal import Document
from scheduler.nova import options
from scheduler.rules.placing.safe_alternates import safe_alternates
from scheduler.state.state import State

T = TypeVar("T")

OWNER = "nova"
PREFIX = "nova:"  # The copies of Nova's aggregates and groups have names that begin so.

_PAGE = 500  # A call with this many rows does not hold the scheduler's lock for long.


class LocalManager(Protocol):
    """What this package needs of the manager, which it does not import."""

    faults: Faults

    @property
    def policy(self) -> Profile: ...

    def call(
        self, method: str, arguments: dict[str, Any], *, request_id: str | None, provisional: bool
    ) -> Any: ...

    def record_refusal(
        self, request: Document, refusal: NoValidHost, request_id: str | None
    ) -> None: ...

    def read(self, reader: Callable[[State], T], /) -> T: ...

    def report(self, service_name: str, host: str, capabilities: Document) -> None: ...


class SchedulerAPI:
    def __init__(self, manager: LocalManager) -> None:
        self._manager = manager
        self.faults = manager.faults

    @property
    def profile(self) -> Profile | None:
        """The filters and weighers that ``nova.conf`` chooses, if Billet follows one."""
        return self._manager.policy.named.get(options.PROFILE)

    def reads_custom_image_properties(self) -> bool:
        """Whether any host could be refused for a property that Nova's request leaves out."""
        if (profile := self.profile) is None:
            return True
        filters = profile.filters["compute"]
        isolating = [f for f in filters if isinstance(f, AggregateImagePropertiesIsolation)]
        return self._manager.read(
            lambda state: any(each.reads_custom_properties(state.fleet) for each in isolating)
        )

    def call(self, method: str, **arguments: Any) -> Any:
        """A refusal is not recorded, since a fresh reading or another cell may overturn it."""
        request_id = request_ids.current()
        return self._manager.call(method, arguments, request_id=request_id, provisional=True)

    def record_refusal(self, item: Document, refusal: NoValidHost) -> None:
        """Record and announce the refusal that Nova is given. ``item`` says who asked for what."""
        request = {"items": [item], "owner": OWNER}
        self._manager.record_refusal(request, refusal, request_ids.current())

    def report(self, service_name: str, capabilities: Document) -> None:
        self._manager.report(service_name, OWNER, capabilities)

    def claims(self, consumers: Iterable[str]) -> dict[str, Document]:
        """The claims of these consumers, whoever owns them."""
        return {
            claim["consumer"]: claim
            for page in pages(list(consumers))
            for claim in self.call("get_claims", consumers=page)
        }

    def consumers_on(self, hosts: Sequence[str]) -> dict[str, set[str]]:
        """For each host, the consumers whose claims take up room there."""
        return self._manager.read(
            lambda state: {
                host: set(state.claim_cache.usage.consumers(state.fleet.resolve(host)))
                for host in hosts
            }
        )

    def claim(self, consumer: str) -> Document | None:
        return self.claims([consumer]).get(consumer)

    def release(self, consumers: list[str]) -> None:
        self.call("release_claims", consumers=consumers, owner=OWNER)

    def amend(self, entries: list[Document]) -> None:
        for page in pages(entries):
            self.call("amend_claims", claims=page, owner=OWNER)

    def named(self, method: str, name: str) -> Document | None:
        """The host, aggregate or group with this name, if there is one."""
        try:
            found: Document = self.call(method, name=name)[0]
        except NotFound:
            return None
        return found

    def listing(self, method: str, key: str = "name", **arguments: Any) -> Iterator[Document]:
        return every_row(functools.partial(self.call, method), key, _PAGE, **arguments)

    def safe_alternates(self, groups: list[str], selections: list[Document]) -> list[list[str]]:
        """The alternates of each selection that keep these groups' policies, whenever taken."""
        if not groups or not any(selection["alternates"] for selection in selections):
            return [selection["alternates"] for selection in selections]
        return self._manager.read(
            lambda state: [safe_alternates(state, groups, s) for s in selections]
        )

    def capabilities(self, hosts: list[str]) -> dict[str, Document]:
        """What was last reported of these hosts, before a restart too."""
        return self._manager.read(
            lambda state: {
                name: dict(host.capabilities)
                for name in hosts
                if (host := state.fleet.hosts.get(name))
            }
        )

    def copies(self, method: str) -> dict[str, Document]:
        """The aggregates or groups that are copies of Nova's, by name."""
        found = {}
        for entry in self.listing(method, marker=PREFIX):
            if not entry["name"].startswith(PREFIX):
                break
            found[entry["name"]] = entry
        return found


def pages(values: list[T]) -> Iterator[list[T]]:
    """The values, in as many lists as it takes to keep each call to the scheduler short."""
    return batches(values, _PAGE)
