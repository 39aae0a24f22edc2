"""Keeps the room that a ``make_room`` plan frees, so that no other request takes it.

The request's slots are reserved before the moves that free their room, and so over-commit their
hosts for a while. Reserving afterwards would leave the room open to anyone in between.
"""

import contextlib
from collections.abc import Sequence

from scheduler.client import SchedulerClient
from scheduler.maintenance.plan_file import SavedPlan
from scheduler.model import limits
from scheduler.model.errors import BadInput, Conflict, NotFound, NoValidHost
from scheduler.model.journal import Document
from scheduler.model.moves import Move
from scheduler.model.request import parse_request
from scheduler.model.text import duration, some
from scheduler.rpc.results import Reservation, Slot


class KeptRoom:
    def __init__(self, client: SchedulerClient, plan: SavedPlan, seconds: float) -> None:
        assert plan.request is not None
        self._client, self._seconds = client, seconds
        self._request: Document = plan.request
        self._placed = plan.placed
        self._waves = plan.waves
        self.name = f"room-for-{min(plan.placed)}"[: limits.NAME_LENGTH]
        items = parse_request(plan.request).items
        self._sizes = {name: dict(item.resources) for item in items for name in item.consumers}
        projects = {item.project_id for item in items}
        if len(projects) > 1:
            raise BadInput("room can be kept for one project only, and the request has several")
        self._project = projects.pop()
        if (existing := self._existing()) and existing["project_id"] != self._project:
            raise Conflict(
                f"the reservation {self.name} is not for this request's project; "
                "give the request's consumers other names"
            )

    def is_reserved(self) -> bool:
        return self._existing() is not None

    def reserve_after(self, held_waves: int) -> None:
        """Reserve the slots, unless a later wave still has to move something to their hosts."""
        later: Sequence[list[Move]] = self._waves[held_waves:]
        hosts = set(self._placed.values())
        if not any(move.host in hosts for wave in later for move in wave):
            self._reserve()

    def hand_over(self) -> str:
        """Leave the room for the request, and say how. Raises NoValidHost while there is none."""
        lasts = duration(self._seconds)
        if self._project is None:
            self._claim()
            return f"Claims are held for {some(sorted(self._placed))}, for {lasts}."
        self._reserve()
        explanation = self._client.explain(self._request)
        if not explanation["feasible"] and not self._is_in_use():
            raise NoValidHost(explanation["code"] or "no_capacity", explanation["message"])
        return f"The reservation {self.name} keeps the room for {self._project}, for {lasts}."

    def _existing(self) -> Reservation | None:
        try:
            return self._client.get_reservations(name=self.name)[0]
        except NotFound:
            return None

    def _slots(self) -> list[Slot]:
        existing = self._existing()
        return existing["slots"] if existing else []

    def _reserve(self) -> None:
        """An earlier run of this plan may have done it. What an earlier plan left is replaced."""
        wanted = {name: (host, self._sizes[name]) for name, host in self._placed.items()}
        if wanted != {slot["name"]: (slot["host"], slot["resources"]) for slot in self._slots()}:
            slots = [{"name": name, "host": host} for name, host in self._placed.items()]
            self._client.set_reservation(
                self.name, self._request, self._project, self._seconds, slots
            )

    def _is_in_use(self) -> bool:
        return any(slot["consumer"] for slot in self._slots())

    def _claim(self) -> None:
        """No request without a project can use a slot, so its consumers are claimed instead."""
        with contextlib.suppress(NotFound):
            self._client.delete_reservation(self.name)
        try:
            self._client.select_destinations(self._request | {"ttl": self._seconds})
        except NoValidHost:
            self._reserve()
            raise
