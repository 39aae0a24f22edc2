"""Runs a daemon: configuration, logging, signals and the exit status."""

import logging
import os
import select
import signal
import sys
import threading
from collections.abc import Callable, Sequence
from typing import NoReturn

from oslo_config import cfg
from oslo_log import log
from oslo_service import service as oslo_service
from oslo_service import systemd

from scheduler.common import concurrency, conf_check, conf_slips
from scheduler.common import conf as configuration
from scheduler.model.errors import BadInput, BilletError

LOG = logging.getLogger(__name__)

# A service gets this long to stop. Closing a connection to an absent broker would never end.
STOP_SECONDS = 5
_POLL_SECONDS = 0.2


def run(
    name: str,
    argv: Sequence[str],
    register_opts: Callable[[cfg.ConfigOpts], None],
    make_service: Callable[[cfg.ConfigOpts], oslo_service.ServiceBase],
) -> int:
    """Run a service until it is stopped. Call ``concurrency.start()`` before importing this.

    Returns 2 for bad options or a ``BadInput`` from ``make_service``, and 1 for any other
    ``BilletError`` from it. Once the service is launched this never returns: the process exits 0
    on SIGTERM, or 1 with the message of a ``BilletError`` from its ``start()`` or ``wait()``.
    ``wait()`` must block until the service has stopped. SIGHUP calls ``reset()``, and SIGINT
    exits 1 at once.
    """

    def register(conf: cfg.ConfigOpts) -> None:
        for group, options in oslo_service.list_opts():
            conf.register_opts(options, group)
        register_opts(conf)

    try:
        conf = configuration.load(argv, register)
        conf_check.check(conf)
        _set_up_logging(conf)
        try:
            service = make_service(conf)
        except (cfg.Error, BadInput) as error:
            conf_check.check(conf)  # If an option is the cause, this names it safely.
            raise BadInput(str(error)) from None
        # Libraries and plug-ins register their options as they are loaded.
        conf_check.check(conf)
    except SystemExit as ended:  # oslo.config has printed --help, or refused a flag.
        return 2 if ended.code else 0
    except BilletError as error:
        _print_error(name, error)
        return 2 if isinstance(error, BadInput) else 1

    LOG.info("Starting %s as %s", name, conf.host)
    _review_options(name, conf, service)
    supervisor = _Supervisor(name, service, lambda: _reread(name, conf, argv, service))
    if concurrency.is_green():
        _apply_eventlet_options(conf)
    return supervisor.run(conf.graceful_shutdown_timeout)


def _apply_eventlet_options(conf: cfg.ConfigOpts) -> None:
    """Obey the options that oslo.service offers only on eventlet."""
    from oslo_service import eventlet_backdoor

    eventlet_backdoor.initialize_if_enabled(conf)
    if conf.log_options:
        conf.log_opt_values(LOG, logging.DEBUG)


def _set_up_logging(conf: cfg.ConfigOpts) -> None:
    try:
        log.setup(conf, "billet")
    except (OSError, ValueError, TypeError, log.LogConfigError) as error:
        raise BadInput(f"cannot set up logging (see the log_* options): {error}") from None


def _reread(name: str, conf: cfg.ConfigOpts, argv: Sequence[str], service: object) -> None:
    try:
        conf_check.check_files(conf, argv)
        conf.mutate_config_files()
    except (BadInput, cfg.Error, log.LogConfigError) as error:
        _review_options(name, conf, service, conf_check.safe_message(error))
        raise BadInput(str(error)) from None
    _review_options(name, conf, service)


def _review_options(
    name: str, conf: cfg.ConfigOpts, service: object, broken: str | None = None
) -> None:
    """Log the slips in the files. A service that has ``note_options`` is told of them too."""
    slips = conf_slips.find(conf, name)
    for slip in slips:
        LOG.warning("%s", slip)
    if note := getattr(service, "note_options", None):
        note(slips, broken)


def _print_error(name: str, error: Exception) -> None:
    print(f"{name}: {conf_check.safe_message(error)}", file=sys.stderr, flush=True)


class _Supervisor:
    """Keeps a service off the main thread, where signal handlers run, and ends the process.

    oslo.service's launchers are not used. Most releases fork a worker that SIGHUP replaces, and
    exit if a file is broken. On eventlet they die of a second SIGHUP that comes during the first.
    """

    def __init__(
        self, name: str, service: oslo_service.ServiceBase, reread: Callable[[], None]
    ) -> None:
        self._name = name
        self._service = service
        self._reread = reread
        # These are flags and not Events, because a signal handler must take no lock.
        self._started = self._reload_wanted = self._stopping = False
        self._status = 0

    def run(self, stop_timeout: float) -> NoReturn:
        """Serve until told to stop. A ``stop_timeout`` other than 0 can shorten the stop."""
        wakeup = self._handle_signals()
        threading.Thread(target=self._serve, name="service", daemon=True).start()
        reloader = None
        while not self._stopping:
            if self._reload_wanted and self._started and not (reloader and reloader.is_alive()):
                self._reload_wanted = False
                reloader = threading.Thread(target=self._reload, name="reload", daemon=True)
                reloader.start()
            if select.select([wakeup], [], [], _POLL_SECONDS)[0]:
                os.read(wakeup, 512)
        self._stop(min(STOP_SECONDS, stop_timeout or STOP_SECONDS))
        logging.shutdown()
        # A normal exit would wait for threads that are stuck on the broker or a dead mount.
        os._exit(self._status)

    def _handle_signals(self) -> int:
        """Returns a file descriptor that each signal makes readable."""
        wakeup, writer = os.pipe()
        os.set_blocking(writer, False)
        signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
        signal.signal(signal.SIGHUP, self._want_reload)
        signal.signal(signal.SIGTERM, self._want_stop)
        signal.signal(signal.SIGINT, lambda *_: os._exit(1))
        return wakeup

    def _want_reload(self, *_: object) -> None:
        self._reload_wanted = True

    def _want_stop(self, *_: object) -> None:
        self._stopping = True

    def _stop(self, seconds: float) -> None:
        stopper = threading.Thread(
            target=_attempt, args=(self._service.stop, "Cannot stop cleanly"), daemon=True
        )
        stopper.start()
        concurrency.join(stopper, seconds)
        if stopper.is_alive():
            LOG.warning("Still stopping after %s seconds; exiting now", seconds)

    def _reload(self) -> None:
        LOG.info("Reading the configuration again")
        _attempt(self._reread, "Keeping the options as they were")
        _attempt(self._service.reset, "Cannot apply the new options")

    def _serve(self) -> None:
        def serve() -> None:
            self._service.start()
            self._started = True
            systemd.notify()
            self._service.wait()

        error = _attempt(serve, "Exiting")
        if self._stopping:
            return
        if error:
            self._status = 1
            _print_error(self._name, error)
        self._stopping = True


def _attempt(action: Callable[[], None], heading: str) -> Exception | None:
    """Run an action. Log and return its error, with a traceback only if that is a bug."""
    try:
        action()
    except Exception as error:
        failure = error
    else:
        return None
    trace = None if isinstance(failure, BilletError) else failure
    LOG.error("%s: %s", heading, conf_check.safe_message(failure), exc_info=trace)
    return failure
