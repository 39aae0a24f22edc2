"""A scratch directory that stands for a new machine, on which the manual's commands are run."""

import configparser
import contextlib
import os
import re
import shlex
import socket
import sys
import tempfile
from pathlib import Path

from tests.deploy.tools import run
from tests.support.processes import Process, wait_until
from tests.support.work_tree import clone_work_tree

_DIRECTORIES = [
    "/opt/billet",
    "/etc/billet",
    "/var/lib/billet",
    "/usr/local/bin",
    "/etc/systemd/system",
]

# In place of the commands that would change the real machine.
_STAND_INS = """
set -euo pipefail
useradd() { :; }
chown() { :; }
runuser() { shift 4; billet "$@"; }
systemctl() { echo "$*" >> "$MACHINE/systemctl"; }
rabbitmqctl() { echo "$*" >> "$MACHINE/rabbitmqctl"; }
python3() { "$PYTHON" "$@"; }
billet() { /usr/local/bin/billet --config-file /etc/billet/billet.conf "$@"; }
"""


class Machine:
    def __init__(self, root):
        self.root = root
        self.bin = root / "opt/billet/bin"
        self.ports = {}  # the manual's, to the test's
        self.clone = clone_work_tree(root / "clone")
        for directory in ("/usr/local/bin", "/etc/systemd/system"):
            Path(self.local(directory)).mkdir(parents=True)
        for path in [self.clone / "etc/billet.conf", *self.clone.glob("etc/systemd/*")]:
            path.write_text(self.local(path.read_text()))

    def local(self, text):
        for old, new in self.ports.items():
            text = text.replace(f":{old}/", f":{new}/")
        return re.sub("|".join(_DIRECTORIES), lambda found: f"{self.root}{found[0]}", text)

    def shell(self, script):
        env = {"MACHINE": str(self.root), "PYTHON": sys.executable, "no_proxy": _no_proxy()}
        # Most of the dependencies' modules are never imported.
        script = self.local(_STAND_INS + script).replace("pip install", "pip install --no-compile")
        return run("bash", "-c", script, cwd=self.clone, env=env)

    def asked_of(self, command):
        """The arguments that a stand-in has had since this was last called."""
        log = self.root / command
        calls = [line.split() for line in log.read_text().splitlines()]
        log.unlink()
        return calls

    def unit(self, name):
        """A unit's ``ExecStart``, to be run as systemd would but for the sandbox."""
        unit = configparser.ConfigParser(interpolation=None)
        unit.read(self.local(f"/etc/systemd/system/{name}.service"))
        assert unit["Service"]["Type"] == "notify"
        return Notifying(name, shlex.split(unit["Service"]["ExecStart"]), self.root)


class Notifying(Process):
    """A process with a NOTIFY_SOCKET of its own."""

    def __init__(self, name, command, directory, env=None):
        self._cleanup = contextlib.ExitStack()
        # pytest's directories are too deep for a socket's name.
        path = f"{self._cleanup.enter_context(tempfile.TemporaryDirectory())}/notify"
        self._socket = self._cleanup.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
        self._socket.bind(path)
        self._socket.setblocking(False)
        super().__init__(name, command, directory, env={"NOTIFY_SOCKET": path, **(env or {})})

    def __exit__(self, *error):
        with self._cleanup:
            super().__exit__(*error)

    def said_ready(self):
        with contextlib.suppress(BlockingIOError):
            return self._socket.recv(100) == b"READY=1"
        return False

    def wait_until_ready(self):
        wait_until(self.said_ready, f"READY=1 from {self.name}", watching=[self])


def _no_proxy():
    return ",".join(filter(None, ["127.0.0.1", os.environ.get("no_proxy")]))
