"""How long each page of billet-web takes, and what its visitors cost a placement."""

import contextlib
import itertools
import time
from concurrent.futures import ThreadPoolExecutor
from statistics import median

from benchmarks import work
from scheduler.web.views import ROUTES
from tests.support.processes import LOOPBACK, free_port
from tests.support.web import Site

VISITORS = 4
_VISITS_PER_SECOND = 20


def start(rig):
    """Give the fleet a group, a history and a reservation, and serve it with the defaults."""
    fleet, racks = rig.fleet, rig.fleet.topology()
    rows = [
        {"name": f"row{n // 10}", "level": "row"}
        | {"hosts": [host for rack in racks[n : n + 10] for host in rack["hosts"]]}
        for n in range(0, len(racks), 10)
    ]
    rig.call("apply_topology", aggregates=rows)
    rig.call("set_group", name="apart", policy="aggregate-anti-affinity", level="rack")
    work.select(rig, min(100, len(racks) // 2), "apart", 1, keep={})
    request = {"items": [{**fleet.item(), "consumers": [f"slot-{n}" for n in range(20)]}]}
    rig.call("set_reservation", name="spare", request=request)
    port = free_port()
    rig.site.web(options={"web": {"bind_port": port}})
    site = Site(f"http://{LOOPBACK}:{port}/")
    rig.site.wait_until(lambda: site.api("fleet").status == 200, "the page", ignoring=OSError)
    return site


def pages(rig):
    member = rig.call("get_claims", group="apart", limit=1)[0]
    decision = rig.call("get_history", consumer=member["consumer"])["events"][0]
    queries = {
        "map": {"group": "apart"},
        "hosts": {"sort": "fullness"},
        "host": {"name": member["host"]},
        "aggregate": {"name": "row0"},
        "claim": {"consumer": member["consumer"]},
        "group": {"name": "apart"},
        "event": {"id": decision["id"]},
        "search": {"q": "visor-77"},
        "fit": {"vcpus": 4, "memory": "8 GB", "count": 10, "by": "rack"},
        "drain": {"name": "rack1"},
        "reservation": {"name": "spare"},
    }
    return {route.name: queries.get(route.name, {}) for route in ROUTES}


def page_seconds(site, path, query, rounds):
    """The median time to fetch a page, waiting as long as a refusal says to."""
    samples = []
    while len(samples) < rounds:
        began = time.perf_counter()
        page = site.page(path, **query)
        if page.status == 429:
            time.sleep(int(page.headers["Retry-After"]))
        else:
            samples.append(time.perf_counter() - began)
            assert page.status == 200, page.text
    return median(samples)


@contextlib.contextmanager
def visitors(site, asked):
    """Visitors who ask the scheduler's questions over and over, however often they are refused."""
    visiting = True

    def visit():
        for path in itertools.cycle(["fit", "drain", "host", "history"]):
            if not visiting:
                return
            assert site.api(path, **asked[path]).status in (200, 429)
            time.sleep(VISITORS / _VISITS_PER_SECOND)

    with ThreadPoolExecutor(VISITORS) as pool:
        visits = [pool.submit(visit) for _ in range(VISITORS)]
        try:
            yield
        finally:
            visiting = False
    for each in visits:
        each.result()


def placements(rig, site, asked, calls):
    """Times of placements beside those visitors, and before they came."""
    alone = work.single(rig, calls).work
    with visitors(site, asked):
        return work.Samples(work.single(rig, calls).work, alone)
