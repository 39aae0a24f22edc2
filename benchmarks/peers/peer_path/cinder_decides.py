"""Cinder's FilterScheduler, with its default options: ``python -m cinder_decides``.

Each line of input is a JSON ``[method, argument]`` of ``Decider``, answered by one line of JSON.
"""

import json
import sys
import time
import uuid

from cinder import objects

objects.register_all()  # before the modules that use the objects as they load

from cinder import context, rpc  # noqa: E402
from cinder.common.config import CONF  # noqa: E402
from cinder.db import api as db  # noqa: E402
from cinder.db import models  # noqa: E402
from cinder.scheduler.filter_scheduler import FilterScheduler  # noqa: E402
from cinder.volume.rpcapi import VolumeAPI  # noqa: E402

_SERVICE = {
    "binary": "cinder-volume",
    "topic": "cinder-volume",
    "availability_zone": "nova",
    "report_count": 0,
    "rpc_current_version": VolumeAPI.RPC_API_VERSION,
    "object_current_version": objects.base.OBJ_VERSIONS.get_current(),
}


class Decider:
    def __init__(self):
        self._context = context.get_admin_context()
        self._services = set()
        self._scheduler = None

    def begin(self, hosts):
        """A new scheduler, whose back ends are these. They must include the earlier ones."""
        for host in sorted({*hosts} - self._services):
            objects.Service(self._context, host=host, **_SERVICE).create()
        self._services.update(hosts)
        self._scheduler = FilterScheduler()

    def report(self, reports):
        # Until it hears a report repeated, it takes itself to be starting, and rebuilds every
        # pool on each report: minutes of untimed work in a large fleet.
        for report in [reports[0], *reports]:
            self._scheduler.update_service_capabilities(**report, cluster_name=None, timestamp=None)

    def decide(self, item):
        """The chosen pool, and the seconds that the choice took."""
        spec = {
            "volume_id": str(uuid.uuid4()),
            "volume_properties": {"size": item["resources"]["DISK_GB"], "project_id": "blue"},
            "volume_type": {"name": "type", "extra_specs": item["extra_specs"]},
        }
        began = time.perf_counter()
        # What schedule_create_volume does before it writes the volume's row and casts.
        chosen = self._scheduler._schedule(self._context, spec, {})
        return chosen.obj.host, time.perf_counter() - began


if __name__ == "__main__":
    answers, sys.stdout = sys.stdout, sys.stderr
    CONF(["--config-file", "cinder.conf"], project="cinder", default_config_dirs=[])
    rpc.init(CONF)
    models.BASE.metadata.create_all(db.get_engine())
    decider = Decider()
    for line in sys.stdin:
        method, argument = json.loads(line)
        print(json.dumps(getattr(decider, method)(argument)), file=answers, flush=True)
