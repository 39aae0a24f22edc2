"""The scheduler daemon: the manager, its RPC server, and the loops that run beside them."""

import contextlib
import logging
import threading
from collections.abc import Callable
from typing import Any, Protocol

import oslo_messaging
from oslo_config import cfg

from scheduler import options
from scheduler.common import service_backend
from scheduler.common.background import BackgroundLoop
from scheduler.common.conf_check import safe_message
from scheduler.ledger.journal import Ledger
from scheduler.ledger.opening import open_ledger
from scheduler.manager import Manager
from scheduler.manager.profiles import ProfileSource
from scheduler.model import limits
from scheduler.model.errors import BadInput, BilletError, Unavailable
from scheduler.monitoring.monitor import Monitor
from scheduler.nova import configuration
from scheduler.rest import auth, placement_options
from scheduler.rpc import api, transport
from scheduler.server import heartbeat, tuning
from scheduler.server.endpoints import AccessPolicy, CallHandler, SchedulerEndpoint
from scheduler.server.option_review import OptionReview
from scheduler.state.settings import LIVE_LAG

LOG = logging.getLogger(__name__)

# Without a bound, the broker hands over its whole backlog, which then waits in memory.
_PREFETCH = 64


class Companion(Protocol):
    """An optional part that runs for as long as the scheduler serves."""

    def start(self) -> None: ...
    def stop(self) -> None: ...


class SchedulerService(service_backend.service_base()):  # type: ignore[misc]
    def __init__(self, conf: cfg.ConfigOpts) -> None:
        self._conf = conf
        self._nova = configuration.follow(conf)
        configuration.share_broker(conf)
        self._profiles = ProfileSource(conf, named=self._nova.profiles if self._nova else None)
        self._options = OptionReview(conf, self._profiles)
        self._transport = transport.connect(conf)
        # The option exists only if the transport is RabbitMQ.
        with contextlib.suppress(cfg.NoSuchGroupError, cfg.NoSuchOptError):
            conf.set_default("rabbit_qos_prefetch_count", _PREFETCH, "oslo_messaging_rabbit")
        self._stopping = threading.Event()
        self._failure: BilletError | None = None
        self._loops: list[BackgroundLoop] = []
        self._starter = threading.Thread(target=self._start_companions, daemon=True)
        self._companions: list[Companion] = []
        self._configuring = threading.Lock()
        self._server: Any = None
        self._ledger: Ledger | None = None
        # Bad options should end the program now; an absent database is waited for in start().
        with contextlib.suppress(Unavailable):
            self._assemble()

    def start(self) -> None:
        while not self._open():
            if self._stopping.wait(1):
                return
        tuning.after_loading()
        self._monitor.start()
        target = oslo_messaging.Target(api.EXCHANGE, api.SCHEDULER_TOPIC, server=self._conf.host)
        endpoint = SchedulerEndpoint(
            self.manager, self._handler, self._heartbeat, self._stopping.is_set
        )
        server = oslo_messaging.get_rpc_server(
            self._transport,
            target,
            [endpoint],
            serializer=transport.RequestIds(),
            access_policy=AccessPolicy,
        )
        server.start()
        self._server = server
        self._every(heartbeat.BEAT_SECONDS, self._beat, "Sending a heartbeat")
        self._every(1, self.manager.tick, "Following the journal")
        self._every(1, self.manager.keep_records, "Writing history and reports")
        self._every(1, self._configure, "Applying the options")
        self._starter.start()

    def wait(self) -> None:
        self._stopping.wait()
        if self._failure:
            raise self._failure

    def reset(self) -> None:
        if self._ledger:
            self._configure()
            self._read_nova_conf_again()

    def note_options(self, slips: list[str], broken: str | None) -> None:
        self._options.slips, self._options.broken = slips, broken

    def stop(self) -> None:
        self._begin_stopping()
        if self._server:
            self._server.stop()
            self._server.wait()
        for companion in reversed(self._companions):
            companion.stop()
        if self._ledger:
            self._monitor.stop()
            with contextlib.suppress(Unavailable):
                self.manager.history.flush()
        for loop in self._loops:
            loop.join()
        if self._starter.is_alive():
            self._starter.join()
        if self._ledger:
            self._ledger.close()
        self._transport.cleanup()
        LOG.info("The scheduler has stopped")

    def _assemble(self) -> None:
        conf, ledger = self._conf, open_ledger(self._conf)
        settings, profile = options.read_settings(conf), self._profiles.profile
        self.manager = Manager(ledger, settings, profile, name=conf.host)
        self._heartbeat = heartbeat.Heartbeat(self.manager, conf.host, self._fail)
        self.manager.link_status = self._heartbeat.status
        self.manager.peer_faults = self._heartbeat.peer_faults
        self.manager.options_in_force = self._options.in_force
        self._monitor = Monitor(conf, self.manager)
        self._handler: CallHandler = self.manager
        # These are imported late because they need the OpenStack clients, which are an extra.
        if placement_options.is_configured(conf):
            from scheduler.placement.step import PlacementStep

            self._handler = step = PlacementStep(conf, self.manager)
            self._companions.append(step)
        if conf.nova.shadow:
            self._companions.append(self._nova_shadow(ledger.id))
        elif conf.nova.enabled and self._nova and self._nova.lacking:
            LOG.error("Not serving Nova: %s", self._nova.problem)
            check = self.manager.faults.check("nova_configuration")
            check.fail(f"Nova is not served: {self._nova.problem}", configuration.CURE)
        elif conf.nova.enabled:
            from scheduler.nova.frontend import NovaFrontEnd

            self._companions.append(NovaFrontEnd(conf, self.manager))
            self.manager.shadow_log.end("nova")
        self._ledger = ledger
        self._configure()

    def _nova_shadow(self, ledger_id: str) -> Companion:
        from scheduler.nova.shadow.shadow import NovaShadow

        notes = []
        if self._nova and self._nova.lacking:
            problem = f"{self._nova.problem}, so the shadow judges by the rest"
            self.manager.faults.check("nova_plugins", warning=True).fail(
                problem, configuration.CURE
            )
            notes.append(f"{problem[: limits.VALUE_LENGTH - 1]}.")
        return NovaShadow(self._conf, self.manager, self.manager.shadow_log, ledger_id, notes)

    def _open(self) -> bool:
        try:
            if self._ledger is None:
                self._assemble()
            self.manager.start()
        except Unavailable as error:
            LOG.warning("Waiting for the ledger: %s", error)
            return False
        return True

    def _start_companions(self) -> None:
        """Start them once it is known that no scheduler on this topic has a separate ledger."""
        while not self._heartbeat.serving.wait(0.1):
            if self._stopping.is_set():
                return
        if not self._stopping.is_set():
            LOG.info("The scheduler is serving")
            for companion in self._companions:
                companion.start()

    def _configure(self) -> None:
        with self._configuring:
            conf, settings = self._conf, options.read_settings(self._conf)
            try:
                self._profiles.refresh()
            finally:
                self._options.report_faults(self.manager.faults.check("options", warning=True))
            self.manager.configure(settings, self._profiles.profile)
            self.manager.history.max_age = conf.scheduler.history_max_age
            self.manager.history.max_count = conf.scheduler.history_max_count
            most_lag = min(settings.report_interval, settings.service_down_time / 2)
            self._heartbeat.most_lag = max(most_lag, LIVE_LAG)

    def _read_nova_conf_again(self) -> None:
        """Take the filters and weighers that Nova has now, unless Billet lacks one of them."""
        found = configuration.read(self._conf)
        if found is None:
            return
        if found.lacking and self._conf.nova.enabled and not self._conf.nova.shadow:
            raise BadInput(f"{found.problem}. {configuration.CURE}")
        with self._configuring:
            self._profiles.set_named(found.profiles)
            configuration.apply(self._conf, found)
        auth.renew_credentials(self._conf)
        self._configure()
        LOG.info("Took the filters and weighers in nova.conf")

    def _beat(self) -> None:
        self._heartbeat.check()
        self._fan_out(api.SCHEDULER_TOPIC, "1.0", "heartbeat", **self._heartbeat.beat())
        self._ask_for_reports()

    def _ask_for_reports(self) -> None:
        """Ask the agents to report, if that is wanted. After a failure the next beat asks again."""
        if self._heartbeat.wants_reports:
            self._heartbeat.wants_reports = False
            if self._fan_out(api.AGENT_TOPIC, api.AGENT_VERSION, "publish_service_capabilities"):
                LOG.info("Asked the agents for their reports")
            else:
                self._heartbeat.wants_reports = True

    def _fan_out(self, topic: str, version: str, method: str, /, **arguments: Any) -> bool:
        target = oslo_messaging.Target(api.EXCHANGE, topic, version=version, fanout=True)
        client = oslo_messaging.get_rpc_client(self._transport, target, retry=1)
        try:
            client.cast({}, method, **arguments)
        except Exception as error:  # oslo.messaging passes on errors of kombu, amqp and sockets.
            LOG.debug("Cannot cast %s: %s", method, safe_message(error))
            return False
        return True

    def _fail(self, error: BilletError) -> None:
        self._failure = error
        self._begin_stopping()

    def _begin_stopping(self) -> None:
        self._stopping.set()
        for loop in self._loops:
            loop.stop()

    def _every(self, seconds: float, work: Callable[[], None], job: str) -> None:
        loop = BackgroundLoop(job, work, seconds)
        self._loops.append(loop)
        if not self._stopping.is_set():
            loop.start()
