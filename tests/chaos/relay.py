"""A process between the agents' virtual host and the schedulers', which mistreats reports.

Usage: python -m tests.chaos.relay SEED INTERVAL AGENTS_URL --config-file=...

A report arrives within half a report interval, or after a newer one from its agent, or never.
Schedulers cannot make up for more: see docs/guarantees.md.
"""

import contextlib
import random
import sys
import threading
import time
from collections import defaultdict
from datetime import datetime, timezone

import oslo_messaging
from kombu.exceptions import OperationalError
from oslo_config import cfg

MISCHIEF = ("repeated", "delayed", "reordered", "replayed", "dropped")


class Reports:
    target = oslo_messaging.Target(version="1.1")

    def __init__(self, schedulers, seed, interval):
        self._schedulers = schedulers
        self._random = random.Random(seed)
        self._interval = interval
        self._overtaken = defaultdict(list)

    def update_service_capabilities(self, context, **report):
        fate = self._random.choice([*MISCHIEF, "passed", "passed", "passed"])
        print(fate, report["host"], report["timestamp"], flush=True)
        waiting = self._overtaken[report["host"]]
        if fate == "delayed":
            time.sleep(self._random.uniform(0.1, 0.4) * self._interval)
        if fate not in ("reordered", "dropped") and _age(report) < self._interval / 2:
            for _ in range(2 if fate == "repeated" else 1):
                _cast(self._schedulers, "update_service_capabilities", report)
            time.sleep(0.1)  # so that the newer report is also the first to be handled
            while waiting:
                _cast(self._schedulers, "update_service_capabilities", waiting.pop())
        if fate in ("reordered", "replayed"):
            waiting.append(report)


class Requests:
    target = oslo_messaging.Target(version="1.2")

    def __init__(self, agents):
        self._agents = agents

    def publish_service_capabilities(self, context):
        _cast(self._agents, "publish_service_capabilities", {})


def _age(report):
    sampled = datetime.fromisoformat(report["timestamp"]).replace(tzinfo=timezone.utc)
    return (datetime.now(timezone.utc) - sampled).total_seconds()


def _cast(client, method, arguments):
    with contextlib.suppress(oslo_messaging.MessagingException, OperationalError):
        client.cast({}, method, **arguments)


def _target(topic, **more):
    return oslo_messaging.Target(exchange="billet", topic=topic, **more)


def _fanout(transport, topic, version):
    target = _target(topic, version=version, fanout=True)
    return oslo_messaging.get_rpc_client(transport, target, retry=0)


def main(seed, interval, agents_url, *arguments):
    conf = cfg.ConfigOpts()
    conf(list(arguments), default_config_dirs=[])
    inner = oslo_messaging.get_rpc_transport(conf)
    outer = oslo_messaging.get_rpc_transport(conf, agents_url)
    reports = Reports(_fanout(inner, "billet-scheduler", "1.0"), seed, float(interval))
    requests = Requests(_fanout(outer, "billet-agent", "1.2"))
    for transport, topic, endpoint in [
        (outer, "billet-scheduler", reports),
        (inner, "billet-agent", requests),
    ]:
        oslo_messaging.get_rpc_server(transport, _target(topic, server="relay"), [endpoint]).start()
    threading.Event().wait()


if __name__ == "__main__":
    main(*sys.argv[1:])
