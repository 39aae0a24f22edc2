"""Readies this process for Nova's tests. Call ``prepare`` before importing Nova or Billet."""

import gc
import logging
import os
import re
import socket
import sys
import time
import warnings

# Billet finds the port of the tests' own weigher as it would find any operator's.
_ENTRY_POINTS = """\
[billet.weighers]
HostNameWeigher = tests.nova_suite.weigher:HostNameWeigher
"""


def prepare(directory):
    os.environ.update(
        EVENTLET_NO_GREENDNS="yes",
        OS_NOVA_DISABLE_EVENTLET_PATCHING="false",
        OS_STDERR_CAPTURE="1",
        OS_STDOUT_CAPTURE="1",
        OS_TEST_TIMEOUT="600",
        OPENBLAS_NUM_THREADS="1",
        XDG_CACHE_HOME=str(directory / "cache"),
    )
    warnings.simplefilter("ignore")
    _install_weigher(directory)
    time.monotonic = CLOCK
    gc.set_threshold(100_000, 20, 100)
    re._MAXCACHE = 10_000  # Every test compiles the same 1,500 routes of Nova's API.

    logging.disable(logging.WARNING)  # Nova warns that eventlet, its tests' default, is deprecated.
    import nova.tests.functional  # This starts eventlet.

    _stay_on_this_machine()
    _share_compiled_sql()

    import nova.conf

    # The tests look for etc/nova/api-paste.ini under this folder.
    nova.conf.CONF._get_opt_info("pybasedir")["opt"].default = sys.prefix
    # Heartbeats are sent by the clock below, but judged by the time of day, which never stops.
    nova.conf.CONF._get_opt_info("service_down_time")["opt"].default = 3600
    _send_first_heartbeats_in_time()

    import nova.test

    # Each test collects its own log, and nothing between tests is worth printing.
    logging.getLogger().handlers = [logging.NullHandler()]
    logging.disable(logging.NOTSET)


class OwnTime:
    """A monotonic clock that stops while this process waits for a CPU.

    Nova's tests give up after a few seconds, so on a busy machine they would fail at random.
    """

    def __init__(self):
        self._real = time.monotonic
        self._latest = 0.0
        self._waited_before = self._waited = 0.0
        self._follow_this_process()
        os.register_at_fork(after_in_child=self._follow_this_process)

    def _follow_this_process(self):
        self._waited_before += self._waited
        try:
            self._statistics = os.open("/proc/self/schedstat", os.O_RDONLY)
        except OSError:  # Only Linux has it.
            self._statistics = None

    def __call__(self):
        if self._statistics is not None:
            self._waited = int(os.pread(self._statistics, 100, 0).split()[1]) / 1e9
        self._latest = max(self._latest, self._real() - self._waited_before - self._waited)
        return self._latest


CLOCK = OwnTime()


def _install_weigher(directory):
    metadata = directory / "plugins" / "ported_weighers-1.dist-info"
    metadata.mkdir(parents=True)
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: ported-weighers\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text(_ENTRY_POINTS)
    sys.path.append(str(metadata.parent))


def _send_first_heartbeats_in_time():
    """Some tests call a service down after 6 seconds, and its first heartbeat waits for 5."""
    from nova.servicegroup import api

    join, usual = api.API.join, api.INITIAL_REPORTING_DELAY

    def joining(*arguments, **options):
        api.INITIAL_REPORTING_DELAY = min(usual, api.CONF.report_interval)
        return join(*arguments, **options)

    api.API.join = joining


def _share_compiled_sql():
    """Each test makes new engines, which would compile the same statements again."""
    from sqlalchemy import Engine, util
    from sqlalchemy.dialects.sqlite.base import SQLiteDialect

    statements = util.LRUCache(5000)
    Engine._compiled_cache = property(lambda engine: statements, lambda engine, its_own: None)
    # An engine's dialect is part of each key.
    SQLiteDialect.__eq__ = lambda dialect, other: type(dialect) is type(other)
    SQLiteDialect.__hash__ = lambda dialect: hash(type(dialect))


def _stay_on_this_machine():
    from oslo_utils import netutils

    # The originals connect a socket to an outside address.
    netutils.get_my_ipv4 = lambda: "127.0.0.1"
    netutils.get_my_ipv6 = lambda: "::1"

    # A test that has not mocked some service would look up its made-up host.
    resolve = socket.getaddrinfo

    def resolve_only_loopback(host, *arguments, **options):
        if host not in ("localhost", "127.0.0.1", "::1"):
            raise socket.gaierror(socket.EAI_NONAME, f"{host} is not on this machine")
        return resolve(host, *arguments, **options)

    socket.getaddrinfo = resolve_only_loopback
