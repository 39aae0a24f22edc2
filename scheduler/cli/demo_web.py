"""``billet demo --web``: the web page, on the fleet that the demo's tour leaves behind."""

import contextlib
import signal
from collections.abc import Callable
from pathlib import Path

from scheduler.cli.embedded import Deployment, wait_until
from scheduler.client import NoValidHost, SchedulerClient
from scheduler.web import options
from scheduler.web.service import WebService

_DAY = 24 * 3600


def add_incidents(client: SchedulerClient) -> None:
    """Give the page something to find: a refusal, a lost node, a disabled one and a reservation."""
    client.confirm_claims([claim["consumer"] for claim in client.get_claims()])
    for row, racks in [("row-a", ["rack1", "rack2"]), ("row-b", ["rack3"])]:
        hosts = [host for rack in racks for host in client.get_aggregates(name=rack)[0]["hosts"]]
        client.set_aggregate(row, hosts, level="row")
    client.acting_as("day-shift").set_host("node-25", False, "A fan is being replaced")

    def silver(*consumers: str) -> dict[str, object]:
        item = {"kind": "baremetal", "resources": {"CUSTOM_SILVER": 1}, "project_id": "analytics"}
        return {"items": [{**item, "consumers": consumers}]}

    with contextlib.suppress(NoValidHost):
        client.select_destinations(silver("report-1", "report-2"))
    client.set_reservation("month-end", silver("slot-1"), "analytics", ttl=7 * _DAY)

    lost = client.get_claims(consumers=["db-1"])[0]["host"]
    lines = Path("nodes.csv").read_text().splitlines(keepends=True)
    Path("fewer.csv").write_text("".join(n for n in lines if not n.startswith(f"{lost},")))
    Path("fewer.csv").replace("nodes.csv")
    wait_until(lambda: not client.get_host(lost)["up"], "a node to be missed")


def serve(deployment: Deployment, port: int | None, announce: Callable[[str], None]) -> None:
    """Serve on loopback until Ctrl-C or SIGTERM."""
    conf = deployment.conf(options.register_opts)
    if port is not None:
        conf.set_override("bind_port", port, options.GROUP)
    # The embedded transport polls, so calls are slow without costing the scheduler anything.
    conf.set_override("scheduler_share", 1, options.GROUP)
    service = WebService(conf)
    with contextlib.suppress(KeyboardInterrupt), contextlib.ExitStack() as stack:
        previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
        stack.callback(signal.signal, signal.SIGTERM, previous)
        service.start()
        stack.callback(service.stop)
        announce(service.url)
        service.wait()
