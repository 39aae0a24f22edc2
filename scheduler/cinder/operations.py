"""Each of Cinder's scheduling operations, as calls to Billet. Placements return a pool's name."""

import functools
import time
from collections.abc import Mapping, Sequence
from typing import Any

from scheduler.cinder import items
from scheduler.cinder.claims import HOLD_SECONDS, ClaimKeeper
from scheduler.cinder.items import Item
from scheduler.cinder.kept_rules import keeping_rules
from scheduler.cinder.records import Backend, backend_of
from scheduler.client import SchedulerClient
from scheduler.model.errors import NotReady, NoValidHost

# A scheduler that has just started may still lack reports. Its refusal is retried for this long.
_READY_SECONDS = 30
_RANKED = 10  # An explanation ranks this many pools.


class Operations:
    """The operations for one request, with the back ends as Cinder has them at that moment."""

    def __init__(
        self,
        client: SchedulerClient,
        keeper: ClaimKeeper,
        owner: str,
        backends: Mapping[str, Backend],
    ) -> None:
        self._client, self._keeper, self._owner = client, keeper, owner
        self.backends = backends

    def create(self, item: Item, within: str | None, tried: Sequence[str] = ()) -> str:
        """Claim a pool, other than those on which this volume has already failed."""
        if tried:
            self._client.release_claims(item["consumers"], owner=self._owner)
        item = items.confined(item, self.backends, within, avoiding=tried)
        request = {"items": [item], "owner": self._owner, "ttl": HOLD_SECONDS}
        return self._client.select_destinations(request)[0]["host"]

    def check(self, item: Item, within: str) -> str:
        """The best pool of a back end that suits an item, however full. Nothing is claimed."""
        return self._best(items.confined(item, self.backends, within))

    def extend(self, item: Item, pool: str) -> str:
        """Claim a new size. Cinder lets a tenant ask for one in the middle of a migration."""
        (volume_id,) = item["consumers"]
        claim = self._keeper.current(volume_id)
        if claim["moving_to"] not in (None, claim["host"]):
            raise NoValidHost("unsupported", "a volume cannot be extended while it is migrating")
        return self._change(item, pool)

    def migrate(self, item: Item, within: str | None) -> str:
        """Claim another pool as well as the volume's own, until Cinder has moved it or failed."""
        (volume_id,) = item["consumers"]
        claim = self._keeper.current(volume_id)
        held = claim["moving_to"]
        if held and claim.get("planned_move") and within in (held, backend_of(held)):
            return self._move(volume_id, items.confined(item, self.backends, within), host=held)
        source = self._keeper.prepare_move(volume_id)
        item = items.confined(item, self.backends, within, avoiding=[source])
        return self._move(volume_id, item, from_host=source)

    def retype(self, item: Item, pool: str, may_migrate: bool) -> str:
        """The volume's own pool if that suits the new type, however full; else another."""
        if may_migrate:
            try:
                self.check(item, pool)
            except NoValidHost:
                return self.migrate(item, within=None)
        return self._change(item, pool)

    def group(self, first: Item, *others: Item) -> str:
        """The best pool for the first volume type whose back end also has pools for the others."""
        misses: dict[str, NoValidHost] = {}  # Why each back end failed, the best one first.
        while True:
            try:
                pool = self._best(items.confined(first, self.backends, avoiding=misses))
            except NoValidHost as refusal:
                if misses:
                    raise _group_refusal(misses) from None
                raise refusal from None
            try:
                for item in others:
                    self.check(item, backend_of(pool))
            except NoValidHost as refusal:
                misses[backend_of(pool)] = refusal
            else:
                return pool

    def suiting(self, item: Item, pools: Sequence[str]) -> set[str]:
        """Those of the pools that would take an item if they had room."""
        found = set()
        for start in range(0, len(pools), _RANKED):
            some = {**item, "hints": {"force_hosts": pools[start : start + _RANKED]}}
            answer = self._client.explain({"items": [some], "ignore_capacity": True})
            found |= {ranked["host"] for ranked in answer["items"][0]["ranking"]}
        return found

    def _change(self, item: Item, pool: str) -> str:
        """Claim a new size or type where the volume is, until Cinder has changed it or failed."""
        (volume_id,) = item["consumers"]
        item = items.confined(item, self.backends, pool)
        pool = self._keeper.prepare_move(volume_id)
        # Forced, because the groups of a volume that stays where it is do not apply.
        self._move(volume_id, item, host=pool, force=True)
        return pool

    def _move(self, volume_id: str, item: Item, **where: Any) -> str:
        move = functools.partial(self._client.move_claim, volume_id, ttl=HOLD_SECONDS, **where)
        return keeping_rules(lambda keys: move(item=item | keys))["host"]

    def _best(self, item: Item) -> str:
        # The consumer is renamed, so that the answer is not about the volume's own claim.
        item = {**item, "consumers": [f"{item['consumers'][0]}?"]}
        for _ in range(_READY_SECONDS):
            answer = self._client.explain({"items": [item], "ignore_capacity": True})
            if answer["feasible"]:
                return answer["items"][0]["ranking"][0]["host"]
            if answer["ready"]:
                raise NoValidHost(answer["code"] or "no_match", answer["message"], dict(answer))
            time.sleep(1)
        raise NotReady(answer["message"])


def _group_refusal(misses: Mapping[str, NoValidHost]) -> NoValidHost:
    backend, refusal = next(iter(misses.items()))
    detail = f"{backend} suits the group's first volume type, but another {refusal.detail}"
    return NoValidHost(refusal.code, detail, refusal.explanation)
