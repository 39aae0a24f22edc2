"""A private RabbitMQ on loopback, which shares nothing with one that the machine may run.

``BILLET_TEST_RABBITMQ`` names the ``rabbitmq-server`` script of another installation. Erlang's
``erl`` and ``epmd`` are looked for beside it, then on the PATH.
"""

import json
import os
import secrets
import shutil
import subprocess
from pathlib import Path

import amqp

from tests.support.processes import LOOPBACK, PATIENCE, Process, free_port, is_listening, wait_until

# Not /usr/sbin/rabbitmq-server, which insists on the system's account and directories.
DEBIAN_SERVER = "/usr/lib/rabbitmq/bin/rabbitmq-server"
USER = "billet"

_ERLANG_FLAGS = (
    "-start_epmd false -kernel inet_dist_use_interface {127,0,0,1} "
    # Few threads, none pinned to a core and none spinning while it waits for work.
    "+S 2:2 +SDcpu 1 +SDio 4 +sbwt none +sbwtdcpu none +sbwtdio none"
)


class RabbitMQ:
    """``with RabbitMQ(directory) as broker`` runs one. Queues survive ``stop`` and ``start``.

    ``url`` is its default virtual host; ``fresh_url()`` gives up to ``vhosts`` unused ones.
    """

    def __init__(self, directory, vhosts=16):
        self.directory = Path(directory)
        self.directory.mkdir(parents=True, exist_ok=True)
        self.port = free_port()
        self.password = secrets.token_hex(8)
        self.url = self._url("")
        self._script = Path(os.environ.get("BILLET_TEST_RABBITMQ") or DEBIAN_SERVER).absolute()
        self._unused = [f"test-{number}" for number in range(vhosts)]
        self._epmd_port = free_port()
        self._env = self._environment()
        epmd = shutil.which("epmd", path=self._env["PATH"])
        if not (self._script.exists() and epmd):
            raise RuntimeError(
                f"These tests need RabbitMQ, and {self._script} or Erlang's epmd is missing. "
                "Run `apt-get install rabbitmq-server`, or set BILLET_TEST_RABBITMQ to the "
                "rabbitmq-server script of another installation."
            )
        self._write_configuration()
        command = [epmd, "-address", LOOPBACK, "-port", self._epmd_port]
        self._epmd = Process("epmd", command, self.directory)
        self.process = Process("rabbitmq", [self._script], self.directory, env=self._env)

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.close()
            raise

    def __exit__(self, *error):
        self.close()

    def start(self):
        """Start it, and wait until it serves."""
        if not self._epmd.running:
            self._epmd.start()
            wait_until(lambda: is_listening(self._epmd_port), "epmd", watching=[self._epmd])
        self.process.start()
        wait_until(
            self.version,
            "RabbitMQ to accept a connection",
            interval=0.25,
            ignoring=(OSError, amqp.AMQPError),
            watching=[self.process],
        )
        return self

    def stop(self):
        """Shut it down in good order."""
        self.process.stop()

    def kill(self):
        self.process.kill()
        wait_until(lambda: not is_listening(self.port), "RabbitMQ's port to close")

    def close(self):
        self.process.kill()
        self._epmd.kill()

    def fresh_url(self):
        """The transport URL of a virtual host that nothing has used."""
        assert self._unused, "every virtual host is used: pass RabbitMQ a larger `vhosts`"
        return self._url(self._unused.pop(0))

    def version(self):
        with amqp.Connection(f"{LOOPBACK}:{self.port}", USER, self.password) as connection:
            return connection.server_properties["version"]

    def ctl(self, *arguments):
        """Run ``rabbitmqctl``, and return what it prints."""
        return subprocess.run(
            [self._script.with_name("rabbitmqctl"), "--silent", *arguments],
            env={**os.environ, **self._env},
            stdout=subprocess.PIPE,
            text=True,
            check=True,
            timeout=PATIENCE,
        ).stdout

    def _url(self, vhost):
        return f"rabbit://{USER}:{self.password}@{LOOPBACK}:{self.port}/{vhost}"

    def _environment(self):
        here = self.directory
        return {
            "PATH": f"{self._script.parent}{os.pathsep}{os.environ['PATH']}",
            "HOME": str(here),  # for the Erlang cookie
            "LC_ALL": "C.UTF-8",
            "ERL_EPMD_ADDRESS": LOOPBACK,
            "ERL_EPMD_PORT": str(self._epmd_port),
            "RABBITMQ_NODENAME": "rabbit@localhost",
            "RABBITMQ_DIST_PORT": str(free_port()),
            "RABBITMQ_SERVER_ERL_ARGS": _ERLANG_FLAGS,
            "RABBITMQ_CTL_ERL_ARGS": _ERLANG_FLAGS,
            "RABBITMQ_CONF_ENV_FILE": str(here / "rabbitmq-env.conf"),
            "RABBITMQ_CONFIG_FILE": str(here / "rabbitmq.conf"),
            "RABBITMQ_CONFIG_FILES": str(here / "conf.d"),
            "RABBITMQ_ADVANCED_CONFIG_FILE": str(here / "advanced.config"),
            "RABBITMQ_ENABLED_PLUGINS_FILE": str(here / "enabled_plugins"),
            "RABBITMQ_MNESIA_BASE": str(here / "data"),
            "RABBITMQ_LOG_BASE": str(here),
            "RABBITMQ_LOGS": "-",
        }

    def _write_configuration(self):
        # Virtual hosts are made at boot, since each run of rabbitmqctl takes about a second.
        vhosts = ["/", *self._unused]
        everything = {"configure": ".*", "read": ".*", "write": ".*"}
        definitions = {
            "users": [{"name": USER, "password": self.password, "tags": ""}],
            "vhosts": [{"name": name} for name in vhosts],
            "permissions": [{"user": USER, "vhost": name, **everything} for name in vhosts],
        }
        (self.directory / "definitions.json").write_text(json.dumps(definitions))
        (self.directory / "enabled_plugins").write_text("[].\n")
        (self.directory / "rabbitmq.conf").write_text(
            f"listeners.tcp.only = {LOOPBACK}:{self.port}\n"
            f"load_definitions = {self.directory / 'definitions.json'}\n"
        )
