"""What lies ahead: a drain's preview, reservations, and the shadow's report on switching over."""

from typing_extensions import TypedDict

from scheduler.model import shadow
from scheduler.model.errors import InvalidRequest
from scheduler.rpc import results
from scheduler.web import parameters
from scheduler.web.route import Route
from scheduler.web.sources import Sources
from scheduler.web.views import paging

DRAIN_CLAIMS = 1000
_RESERVATIONS = 20


class DrainPreview(TypedDict):
    name: str
    plan: results.MovePlan


class ReservationList(TypedDict):
    reservations: list[results.Reservation]
    next: str | None


class ReservationView(paging.Paged):
    reservation: results.Reservation


class ShadowView(results.ShadowReport):
    verdict: str


def preview_drain(sources: Sources, name: str) -> DrainPreview:
    """The moves that would empty a host or aggregate. Nothing is moved."""
    fleet = sources.fleet
    host = fleet.host(name)
    claims = sum(each["claims"] for each in ([host] if host else fleet.hosts_in.get(name, [])))
    if claims > DRAIN_CLAIMS:
        raise InvalidRequest(
            f"{name} has {claims} claims, and a preview is for at most {DRAIN_CLAIMS}; "
            "use 'billet plan drain'"
        )
    return {"name": name, "plan": sources.client.plan_moves({"drain": [name]}, 2 * DRAIN_CLAIMS)}


def list_reservations(sources: Sources, marker: str | None = None) -> ReservationList:
    """Reservations, with their slots."""
    found = sources.client.get_reservations(_RESERVATIONS + 1, marker)
    shown = found[:_RESERVATIONS]
    return {"reservations": shown, "next": shown[-1]["name"] if len(found) > len(shown) else None}


def show_reservation(sources: Sources, name: str, page: int = 1) -> ReservationView:
    """One reservation, with a page of its slots."""
    reservation = sources.client.get_reservations(name=name)[0]
    slots, paged = paging.cut(reservation["slots"], page)
    return {"reservation": {**reservation, "slots": slots}, **paged}


def report_shadow(
    sources: Sources, since: str | None = None, until: str | None = None, service: str | None = None
) -> ShadowView:
    """Billet's answers compared with those of the real schedulers that it shadows."""
    report = sources.client.get_shadow_report(since, until, service)
    return {**report, "verdict": shadow.verdict(report["counts"])}


ROUTES = [
    Route(
        "drain",
        preview_drain,
        [parameters.text("name", "A host, or a rack or other aggregate.", required=True)],
        waits_for=["name"],
    ),
    Route(
        "reservations",
        list_reservations,
        [parameters.text("marker", "The value of next in the page before.")],
    ),
    Route(
        "reservation",
        show_reservation,
        [parameters.text("name", "A reservation.", required=True), parameters.PAGE],
    ),
    Route(
        "shadow",
        report_shadow,
        [
            parameters.time("since", "The period's start"),
            parameters.time("until", "The period's end"),
            parameters.choice("service", "Only this service's requests.", shadow.SERVICES),
        ],
    ),
]
