"""Runs a daemon: configuration, logging, signals and the exit status."""

import logging
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Sequence
from typing import NoReturn

from oslo_config import cfg
from oslo_log import log
from oslo_service import opts as service_opts
from oslo_service import service as oslo_service
from oslo_service import systemd

from scheduler.common import concurrency, conf_check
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
    ``wait()`` must block until the service has stopped. SIGHUP calls ``reset()``.
    """

    def register(conf: cfg.ConfigOpts) -> None:
        service_opts.register_service_opts(conf)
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
    supervisor = _Supervisor(name, service, lambda: _reread(conf, argv))
    # Without no_fork, the service would run in a worker process that SIGHUP replaces.
    launcher = oslo_service.launch(conf, supervisor, restart_method="mutate", no_fork=True)
    return int(launcher.wait() or 0)


def _set_up_logging(conf: cfg.ConfigOpts) -> None:
    try:
        log.setup(conf, "billet")
    except (OSError, ValueError, TypeError, log.LogConfigError) as error:
        raise BadInput(f"cannot set up logging (see the log_* options): {error}") from None
    logging.getLogger("oslo_service.backend._threading.service").addFilter(
        lambda record: not str(record.msg).startswith("no_fork=True")
    )


def _reread(conf: cfg.ConfigOpts, argv: Sequence[str]) -> None:
    conf_check.check_files(conf, argv)
    try:
        conf.mutate_config_files()
    except (cfg.Error, log.LogConfigError) as error:
        raise BadInput(str(error)) from None


def _print_error(name: str, error: Exception) -> None:
    print(f"{name}: {conf_check.safe_message(error)}", file=sys.stderr, flush=True)


class _Supervisor(oslo_service.ServiceBase):  # type: ignore[misc]
    """Keeps a service off the main thread, where signal handlers run, and ends the process.

    It also takes SIGHUP over from oslo.service, which exits if a file is broken and, on eventlet,
    dies of a second SIGHUP that comes during the first.
    """

    def __init__(
        self, name: str, service: oslo_service.ServiceBase, reread: Callable[[], None]
    ) -> None:
        self._name = name
        self._service = service
        self._reread = reread
        # These are flags and not Events, because a signal handler must take no lock.
        self._started = self._reload_wanted = self._stopping = self._ended = False
        self._status = 0
        # oslo.service would tell systemd as soon as start() has spawned its thread.
        self._notify_socket = os.environ.pop("NOTIFY_SOCKET", None)

    def start(self) -> None:
        threading.Thread(target=self._serve, name="service", daemon=True).start()

    def wait(self) -> NoReturn:
        signal.signal(signal.SIGHUP, lambda *_: self.reset())
        reloader = None
        while not self._ended:
            if self._reload_wanted and self._started and not (reloader and reloader.is_alive()):
                self._reload_wanted = False
                reloader = threading.Thread(target=self._reload, name="reload", daemon=True)
                reloader.start()
            time.sleep(_POLL_SECONDS)
        self.stop()
        logging.shutdown()
        # A normal exit would wait for threads that are stuck on the broker or a dead mount.
        os._exit(self._status)

    def reset(self) -> None:
        self._reload_wanted = True

    def stop(self) -> None:
        if self._stopping:
            return
        self._stopping = True
        stopper = threading.Thread(
            target=_attempt, args=(self._service.stop, "Cannot stop cleanly"), daemon=True
        )
        stopper.start()
        concurrency.join(stopper, STOP_SECONDS)
        if stopper.is_alive():
            LOG.warning("Still stopping after %s seconds; exiting now", STOP_SECONDS)
        self._ended = True

    def _reload(self) -> None:
        LOG.info("Reading the configuration again")
        _attempt(self._reread, "Keeping the options as they were")
        _attempt(self._service.reset, "Cannot apply the new options")

    def _serve(self) -> None:
        def serve() -> None:
            self._service.start()
            self._started = True
            if self._notify_socket:
                os.environ["NOTIFY_SOCKET"] = self._notify_socket
                systemd.notify()
            self._service.wait()

        error = _attempt(serve, "Exiting")
        if self._stopping:
            return
        if error:
            self._status = 1
            _print_error(self._name, error)
        self._ended = True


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
