"""The web page on loopback, in front of a simulated scheduler, and a cloud with a past to show."""

import contextlib
import datetime
import http.client
import json
import random
import re
import uuid
from typing import NamedTuple
from urllib.parse import urlsplit

from oslo_config import cfg

from scheduler.client import NoValidHost
from scheduler.manager.history import acting_as
from scheduler.model import shadow
from scheduler.model.history import Actor
from scheduler.web import options
from scheduler.web.pages import url
from scheduler.web.service import WebService
from tests.support.processes import PATIENCE
from tests.support.simulated import Client, Simulated

TENANT = "7f3c9a1e5b2d4c8f9e0a6b1d3c5e7f90"
SMALL = {"VCPU": 4, "MEMORY_MB": 8192, "DISK_GB": 40}
# Each of these is the name of a host, a consumer, an aggregate, a group and a reservation.
AWKWARD = [
    "<script>alert(1)</script>",
    "\"'><img src=x onerror=alert(1)>",
    "../a/b?c=d&e#f%20+{{7*7}}",
    "ñandú 名前 🙂",
    "x" * 255,
]


class Answer(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def text(self):
        return self.body.decode()

    @property
    def words(self):
        """A page's text, without its tags."""
        return " ".join(re.sub(r"<[^>]*>", " ", self.text).split())

    @property
    def json(self):
        return json.loads(self.body)


class Site:
    """A running ``billet-web``."""

    def __init__(self, url, tls=None):
        self.url = url
        self._tls = tls

    def get(self, address, method="GET", headers=None):
        place = urlsplit(self.url).netloc
        if self._tls:
            connection = http.client.HTTPSConnection(place, timeout=PATIENCE, context=self._tls)
        else:
            connection = http.client.HTTPConnection(place, timeout=PATIENCE)
        with contextlib.closing(connection):
            connection.request(method, f"/{address.removeprefix('./')}", headers=headers or {})
            response = connection.getresponse()
            return Answer(response.status, response.headers, response.read())

    def page(self, path, /, **query):
        return self.get(url(path, **query))

    def api(self, path, /, **query):
        return self.get(url(f"api/v1/{path}", **query))


class RecordingClient(Client):
    """Its answers go through JSON, as the broker's do."""

    def __init__(self, simulated):
        super().__init__(simulated)
        self.methods = []
        self.fault = None

    def close(self):
        """There is no connection."""

    def _call(self, method, repeatable=True, **arguments):
        self.methods.append(method)
        if self.fault:
            raise self.fault
        return json.loads(json.dumps(super()._call(method, **arguments)))


def web_conf(*files, **settings):
    conf = cfg.ConfigOpts()
    options.register_opts(conf)
    conf([], default_config_files=list(map(str, files)), default_config_dirs=[], use_env=False)
    # With a whole share nothing is refused, however slow the machine is.
    for name, value in {"bind_port": 0, "scheduler_share": 1, **settings}.items():
        conf.set_override(name, value, options.GROUP)
    return conf


@contextlib.contextmanager
def serving(cloud, *files, tls=None, **settings):
    service = WebService(web_conf(*files, **settings), RecordingClient(cloud))
    service.start()
    try:
        site = Site(service.url, tls)
        site.service = service
        yield site
    finally:
        service.stop()


class SampleCloud(Simulated):
    """Racks of hypervisors in rows of five, a rack of nodes, and thin and shared pools.

    Last night ``TENANT`` was refused ``big-db``. Since then ``hv-2`` has died, with ``mail`` on it,
    and ``night-shift`` has disabled ``hv-3``.
    """

    def __init__(self, racks=2, per_rack=4, awkward=()):
        super().__init__()
        self._hypervisors = [f"hv-{n}" for n in range(1, racks * per_rack + 1)] + list(awkward)
        chance = random.Random(1)
        self._loads = {name: chance.betavariate(4, 3) for name in self._hypervisors}
        began = self.manager.history.wall_clock() - 12 * 3600
        self.manager.history.wall_clock = lambda: began + self.now
        self._report()
        self._lay_out(racks, per_rack)
        self._place()
        for name in awkward:
            self._use_everywhere(name)
        self._live_through_the_night()
        self._shadow()

    def server(self, *consumers, resources=SMALL, **rules):
        return {"consumers": list(consumers), "kind": "compute", "resources": resources, **rules}

    def _report(self, dead=()):
        hosts = [self._hypervisor(name, name in dead) for name in self._hypervisors]
        self.manager.report("compute", "cmp", {"hosts": hosts})
        states = {2: {"maintenance": True, "maintenance_reason": "New firmware"}}
        states[3] = {"provision_state": "cleaning"}
        nodes = [
            {"uuid": str(uuid.UUID(int=n)), "name": f"node-{n}", **states.get(n, {})}
            for n in range(1, 13)
        ]
        self.nodes(*nodes, availability_zone="east")
        thin = {"thin_provisioning_support": True, "max_over_subscription_ratio": 20}
        self.pool("lvm@thin", 30, provisioned_capacity_gb=1000, **thin)
        for name in ("ceph@a", "ceph@b"):
            self.pool(name, 600)
        self.pool("vague@x", "unknown", total_capacity_gb="unknown")

    def _hypervisor(self, name, down):
        totals = {"VCPU": 128, "MEMORY_MB": 524288, "DISK_GB": 4000}
        share = 0.25 if name in ("hv-2", *AWKWARD) else self._loads[name]
        inventories = {key: {"total": n, "used": int(n * share)} for key, n in totals.items()}
        inventories["DISK_GB"]["used"] = int(4000 * share * share)
        return {"name": name, "inventories": inventories, "down": down}

    def _lay_out(self, racks, per_rack):
        aggregates = [
            {"name": "metal", "level": "rack", "hosts": [f"node-{n}" for n in range(1, 13)]}
        ]
        for number in range(racks):
            hosts = self._hypervisors[number * per_rack : (number + 1) * per_rack]
            zone = {"availability_zone": "west" if number % 2 else "east"}
            rack = {"name": f"rack{number + 1}", "level": "rack", "hosts": hosts, "metadata": zone}
            aggregates.append(rack)
        for number, start in enumerate(range(0, racks, 5), 1):
            hosts = self._hypervisors[start * per_rack : min(start + 5, racks) * per_rack]
            aggregates.append({"name": f"row{number}", "level": "row", "hosts": hosts})
        self.apply_topology(aggregates=aggregates)
        self.set_aggregate(
            name="ceph", hosts=["ceph@a", "ceph@b"], metadata={"shared_capacity": "true"}
        )
        fence = {"exclusive_image:os_distro": "windows"}
        self.set_aggregate(name="windows", hosts=["hv-8"], metadata=fence)

    def _place(self):
        self.set_group(name="web", policy="aggregate-anti-affinity", level="rack")
        self.select(self.server("mail", project_id=TENANT, hints={"force_hosts": ["hv-2"]}))
        self.select(self.server("web-1", "web-2", groups=["web"], project_id=TENANT))
        node = {"kind": "baremetal", "resources": {"CUSTOM_GOLD": 1}}
        self.select({"consumers": ["bm-1", "bm-2"], **node})
        self.select({"consumers": ["logs"], "kind": "volume", "resources": {"DISK_GB": 100}})
        self.confirm_claims(consumers=["mail", "web-1", "web-2", "bm-1", "bm-2", "logs"])
        request = {"items": [self.server("slot-1", "slot-2")]}
        self.set_reservation(name="launch", request=request, project_id=TENANT, ttl=7 * 86400)

    def _use_everywhere(self, name):
        with acting_as(Actor(name, name)):
            self.set_aggregate(name=name, hosts=[name], metadata={name: name}, level="rack")
            self.set_group(name=name, policy="soft-affinity")
            on_it = {"hints": {"force_hosts": [name]}}
            self.select(self.server(name, groups=[name], project_id=name, **on_it), owner=name)
            self.confirm_claims(consumers=[name])
            self.set_reservation(name=name, request={"items": [self.server(name, **on_it)]})
            self.set_host(name=name, enabled=False, reason=name)

    def _live_through_the_night(self):
        big = {"VCPU": 126, "MEMORY_MB": 65536}
        with contextlib.suppress(NoValidHost):
            self.select(
                self.server("big-db", resources=big, project_id=TENANT, availability_zone="east")
            )
        self._pass(6)
        self._report(dead=["hv-2"])
        self.manager.note_outages()
        with acting_as(Actor("night-shift")):
            self.set_host(name="hv-3", enabled=False, reason="Memory errors on DIMM 4")
        self._pass(6, dead=["hv-2"])

    def _pass(self, hours, dead=()):
        self.now += hours * 3600
        self._report(dead)
        self.wait(0)

    def _shadow(self):
        now = datetime.datetime.now(datetime.timezone.utc)
        outcomes = [shadow.SAME_HOST] * 7 + [shadow.OTHER_HOST] * 3 + [shadow.WOULD_REFUSE]
        requests = [
            shadow.new_request(now, "boot", [f"vm-{n}"], f"req-{n}")
            | {"outcome": outcome, "hosts": ["hv-1"], "seconds": 0.002}
            | {"reason": "hv-1 has 2 VCPU free, and 4 are needed"}
            for n, outcome in enumerate(outcomes)
        ]
        self.record_shadowed_requests(service="nova", requests=requests)


def examples(cloud):
    """A query for every route, about a ``SampleCloud``."""

    def latest(**filters):
        return {"id": cloud.get_history(**filters)["events"][0]["id"]}

    return [
        ("fleet", {}),
        ("map", {}),
        ("map", {"group": "web"}),
        ("hosts", {}),
        *(("host", {"name": n}) for n in ("hv-2", "hv-3", "node-2", "lvm@thin#p", "vague@x#p")),
        ("aggregate", {"name": "rack1"}),
        ("claims", {}),
        *(("claim", {"consumer": name}) for name in ("web-1", "big-db")),
        ("groups", {}),
        ("group", {"name": "web"}),
        ("history", {}),
        ("event", latest(consumer="logs")),
        ("event", latest(consumer="big-db")),
        ("event", latest(host="hv-2", outcomes=["down"])),
        ("search", {"q": "hv-2"}),
        ("fit", {"vcpus": 8, "memory": "16 GB", "count": 3, "by": "rack", "host": "hv-3"}),
        ("fit", {"kind": "volume", "disk": "2TB", "specs": "storage_protocol=FC"}),
        ("drain", {"name": "hv-2"}),
        ("drain", {"name": "metal"}),
        ("reservations", {}),
        ("reservation", {"name": "launch"}),
        ("shadow", {}),
    ]
