"""A whole deployment in one process: the daemon and both agents, on the embedded transport."""

import contextlib
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from oslo_config import cfg
from oslo_log import log

from scheduler.client import SchedulerClient
from scheduler.common import service_backend
from scheduler.common.conf import COMMON_OPTS
from scheduler.model.errors import Unavailable

_TIMEOUT_SECONDS = 120


class Deployment:
    """Runs from one configuration file, and keeps the ledger beside it."""

    def __init__(self, config_file: Path) -> None:
        self._config_file = config_file

    def conf(self, register: Callable[[cfg.ConfigOpts], None] = lambda _: None) -> cfg.ConfigOpts:
        """Options from that file alone. The machine's own files could point to a real cloud."""
        conf = cfg.ConfigOpts()
        log.register_options(conf)
        conf.register_opts(COMMON_OPTS)
        register(conf)
        arguments = [f"--config-file={self._config_file}"]
        conf(arguments, default_config_files=[], default_config_dirs=[], use_env=False)
        conf.set_override("state_path", str(self._config_file.parent).replace("$", "$$"))
        return conf

    @contextlib.contextmanager
    def running(self, hosts: int) -> Iterator[SchedulerClient]:
        """Start everything, and wait until the scheduler is ready with that many hosts up."""
        service_backend.choose("threading")
        from baremetal_agent import options as node_options
        from baremetal_agent.service import BaremetalAgent
        from scheduler import options
        from scheduler.service import SchedulerService
        from volume_agent import options as volume_options
        from volume_agent.service import VolumeAgent

        with contextlib.ExitStack() as stack:
            for service in (
                SchedulerService(self.conf(options.register_opts)),
                VolumeAgent(self.conf(volume_options.register_opts)),
                BaremetalAgent(self.conf(node_options.register_opts)),
            ):
                service.start()
                stack.callback(service.stop)
            client = stack.enter_context(SchedulerClient(self.conf()))
            wait_until(lambda: sum(h["up"] for h in client.get_hosts()) >= hosts, "the agents")
            wait_until(lambda: client.get_status()["ready"], "the scheduler to be ready")
            yield client


def wait_until(condition: Callable[[], bool], what: str) -> None:
    give_up = time.monotonic() + _TIMEOUT_SECONDS
    while not condition():
        if time.monotonic() > give_up:
            raise Unavailable(f"gave up waiting for {what}; --verbose shows the log")
        time.sleep(0.05)
