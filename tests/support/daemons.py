"""Billet's programs as separate processes, run from the sample files in etc/.

Options are given as ``{section: {option: value}}``, and land in a file that is read last.
"""

import contextlib
import subprocess
import sys
from pathlib import Path

import oslo_messaging
from oslo_config import cfg

from scheduler.rpc import messaging_options
from tests.support.processes import PATIENCE, Process, wait_until

ETC = Path(__file__).parents[2] / "etc"
BIN = Path(sys.executable).parent


class Daemon(Process):
    """One of Billet's daemons. Its ``name`` is also its ``[DEFAULT] host``."""

    def __init__(self, name, command, directory, samples, options, env):
        self.config_path = Path(directory) / f"{name}.conf"
        self._options = options
        self.configure({"DEFAULT": {"host": name}})
        arguments = _config_arguments([*samples, self.config_path])
        super().__init__(name, [*command, *arguments], directory, env=env)

    def configure(self, options):
        """Change options in its file, for its next start or SIGHUP. None unsets one."""
        self._options = _merged(self._options, options)
        _write(self.config_path, self._options)


class Deployment:
    """Daemons and clients on one transport URL. Leaving ``with`` ends them all.

    Methods that start a daemon return at once. Schedulers share one SQLite ledger unless
    ``[database] connection`` or ``state_path`` says otherwise.
    """

    def __init__(self, directory, url, options=None, concurrency="threading"):
        self.directory = Path(directory)
        (self.directory / "state").mkdir(parents=True, exist_ok=True)
        self.daemons = []
        self._env = {"BILLET_CONCURRENCY": concurrency}
        own = {"transport_url": url, "state_path": self.directory / "state", "report_interval": 1}
        self._options = _merged({"DEFAULT": own}, options)
        self.config_files = [ETC / "billet.conf", self.directory / "client.conf"]
        _write(self.config_files[-1], self._options)
        self._cleanup = contextlib.ExitStack()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        return self._cleanup.__exit__(*error)

    def scheduler(self, name="scheduler", options=None, command=(BIN / "billet-scheduler",)):
        return self._start(name, command, [], options)

    def volume_agent(self, name="storage", options=None):
        return self._start(name, [BIN / "billet-volume-agent"], ["volume-agent.conf"], options)

    def baremetal_agent(self, name="metal", options=None):
        command = [BIN / "billet-baremetal-agent"]
        return self._start(name, command, ["baremetal-agent.conf"], options)

    def web(self, name="web", options=None):
        return self._start(name, [BIN / "billet-web"], [], options)

    def compute_agent(self, hosts_file, name="compute", options=None):
        command = [sys.executable, Path(__file__).with_name("compute_agent.py"), hosts_file]
        return self._start(name, command, [], options)

    def conf(self):
        """The configuration that a caller would load."""
        conf = cfg.ConfigOpts()
        conf(_config_arguments(self.config_files), default_config_dirs=[])
        return conf

    def bare_client(self, server=None, timeout=30, **target):
        """A plain oslo.messaging client, of any scheduler or of the one named ``server``."""
        conf = self.conf()
        messaging_options.register(conf)
        transport = oslo_messaging.get_rpc_transport(conf)
        self._cleanup.callback(transport.cleanup)
        target = {"exchange": "billet", "topic": "billet-scheduler", "version": "1.0", **target}
        return oslo_messaging.get_rpc_client(
            transport, oslo_messaging.Target(server=server, **target), timeout=timeout
        )

    def billet(self, *arguments):
        """Run the ``billet`` command to its end."""
        command = [BIN / "billet", *_config_arguments(self.config_files), *arguments]
        return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)

    def wait_until(self, condition, what, **options):
        """Like ``processes.wait_until``, failing at once if a daemon that runs now exits."""
        running = [daemon for daemon in self.daemons if daemon.running]
        return wait_until(condition, what, watching=running, **options)

    def wait_until_ready(self, client, hosts):
        """Wait until the scheduler that a bare client calls is ready, with so many hosts up."""
        # A call made before the scheduler has declared its queue is lost, so try again soon.
        client = client.prepare(version="1.1", timeout=2)

        def ready():
            status = client.call({}, "get_status")
            return status["ready"] and sum(n["up"] for n in status["hosts"].values()) == hosts

        what = f"a scheduler to be ready with {hosts} hosts"
        self.wait_until(ready, what, ignoring=oslo_messaging.MessagingException)

    def ask_to_report(self, agent):
        """Ask one agent for a report, and so wait until it is listening."""
        client = self.bare_client(agent.name, timeout=2, topic="billet-agent", version="1.2")
        self.wait_until(
            lambda: client.call({}, "publish_service_capabilities") is None,
            f"{agent.name} to answer",
            ignoring=oslo_messaging.MessagingTimeout,
        )

    def _start(self, name, command, samples, options):
        samples = [ETC / sample for sample in ["billet.conf", *samples]]
        options = _merged(self._options, options)
        daemon = Daemon(name, command, self.directory, samples, options, self._env)
        self.daemons.append(daemon)
        return self._cleanup.enter_context(daemon)


def _merged(base, changes):
    changes = changes or {}
    return {name: {**base.get(name, {}), **changes.get(name, {})} for name in {**base, **changes}}


def _write(path, options):
    lines = []
    for section, values in options.items():
        lines.append(f"[{section}]")
        lines += [f"{option} = {value}" for option, value in values.items() if value is not None]
    path.write_text("\n".join([*lines, ""]))


def _config_arguments(paths):
    return [f"--config-file={path}" for path in paths]
