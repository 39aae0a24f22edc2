"""A scheduler with an empty ledger, which serves the Nova of the running test."""

import threading
import time
import types
from pathlib import Path
from urllib.parse import urlsplit

import fixtures
from nova import rpc
from nova.tests import fixtures as nova_fixtures
from nova.tests.functional.fixtures import PlacementFixture
from oslo_config import cfg
from wsgi_intercept import interceptor

from scheduler import options
from scheduler.ledger.opening import private_ledger
from scheduler.manager import Manager
from scheduler.manager.profiles import ProfileSource
from scheduler.nova import apis, configuration
from scheduler.nova.frontend import NovaEndpoint
from scheduler.nova.notifications import NovaNotifications
from scheduler.nova.scheduler_api import SchedulerAPI
from scheduler.nova.sync.nova_sync import NovaSync
from scheduler.nova.translate import payloads
from tests.nova_suite import databases, neighbours, nova_conf

PROJECT = "billet"
_PATIENCE = 60


class Billet(fixtures.Fixture):
    """``fixture_of`` gives the test's fixture of a class, and ``at_start`` is its filters."""

    def __init__(self, fixture_of, at_start):
        self._fixture_of = fixture_of
        self._at_start = at_start

    def _setUp(self):
        directory = Path(self.useFixture(fixtures.TempDir()).path)
        cells = self._fixture_of(nova_fixtures.CellDatabases)
        self._databases = databases.DatabaseCopies(cells, directory)
        self._databases.update()
        self._nova_conf, self._written = directory / "nova.conf", None
        self._conf = conf = cfg.ConfigOpts()
        options.register_opts(conf)
        conf([], default_config_files=[], default_config_dirs=[], use_env=False)
        conf.set_override("config_files", [str(self._nova_conf)], "nova")
        conf.set_override("poll_interval", 3600, "nova")  # See catch_up.
        clients = self._connect()

        ledger = private_ledger()
        self.addCleanup(ledger.close)
        self._age = 0
        self._manager = Manager(
            ledger,
            options.read_settings(conf),
            self._changed_profile(),
            lambda: time.monotonic() + self._age,
        )
        self._manager.start()
        self._manager.regain_reports()
        self._age = conf.report_interval  # A younger scheduler refuses nothing.
        scheduler = SchedulerAPI(self._manager)
        self._sync = NovaSync(conf.nova, scheduler, clients)
        stopping = threading.Event()
        self.endpoint = NovaEndpoint(
            conf.nova, scheduler, clients, self._sync, stopping, _TestNotifications()
        )
        self._sync.start()
        self.addCleanup(self._stop, stopping)
        assert self._sync.ready.wait(_PATIENCE), "Billet could not read Nova"
        self._adopt()

    def catch_up(self, at_start, poll):
        """Take the test's latest options and rows, and with ``poll`` read the cloud again.

        A test does in a second what takes an operator minutes, so the poll stands for the
        ``poll_interval`` that would have passed.
        """
        self._at_start = at_start
        if profile := self._changed_profile():
            self._manager.policy = profile
        self._databases.update()
        if poll:
            self._sync.refresh()
            self._adopt()

    def _changed_profile(self):
        text = nova_conf.text(self._at_start, self._databases.api_url)
        if text == self._written:
            return None
        self._written = text
        self._nova_conf.write_text(text)
        followed = configuration.follow(self._conf)
        assert not followed.lacking, followed.problem
        return ProfileSource(self._conf, named=followed.profiles).profile

    def _connect(self):
        api = self._fixture_of(nova_fixtures.OSAPIFixture)
        api = api or self.useFixture(nova_fixtures.OSAPIFixture())
        placement = self._fixture_of(PlacementFixture)
        application = neighbours.application(self._fixture_of)
        intercept = interceptor.RequestsInterceptor(lambda: application, url=neighbours.URL)
        intercept.install_intercept()
        self.addCleanup(intercept.uninstall_intercept)
        settings = {
            "auth_type": "none",
            "endpoint_override": f"http://{urlsplit(api.base_url).netloc}/v2.1",
            "placement_endpoint_override": placement.endpoint,
            "image_endpoint_override": neighbours.URL,
            "network_endpoint_override": neighbours.URL,
            "block_storage_endpoint_override": neighbours.URL,
        }
        for name, value in settings.items():
            self._conf.set_override(name, value, "nova")
        clients = apis.connect(self._conf)
        # The fixtures take these headers in place of a token from Keystone.
        session = clients.nova.adapter.session
        session.auth.get_token = lambda *arguments, **options: placement.token
        session.additional_headers = {
            "X-Auth-User": "admin",
            "X-Auth-Project-Id": PROJECT,
            "X-Roles": "reader,member,admin",
        }
        session.session.trust_env = False
        return clients

    def _adopt(self):
        self._sync._adopting.wake()
        self._sync._adopting.wait(_PATIENCE)

    def _stop(self, stopping):
        stopping.set()
        self._sync.stop()
        for loop in (self._sync._listing, self._sync._syncing, self._sync._adopting):
            loop.join(_PATIENCE)


class _TestNotifications(NovaNotifications):
    """Billet's payloads go at once to the notifiers that the test listens to."""

    def __init__(self):
        self._queue = types.SimpleNamespace(put=lambda send: send())
        self._formats = [
            (rpc.get_notifier("scheduler"), payloads.legacy),
            (
                rpc.get_versioned_notifier(f"nova-scheduler:{nova_conf.CONF.host}"),
                payloads.versioned,
            ),
        ]
