"""Child processes for tests: each in its own group, with a log, and gone when the tests are."""

import contextlib
import functools
import os
import random
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

from tests.support.notes import add_note

LOOPBACK = "127.0.0.1"
# Every wait is for a condition, so a long deadline costs nothing unless the test fails.
PATIENCE = 120

# Outlives pytest however that ends, even by SIGKILL, and ends the groups that it left running.
_REAPER = """
import contextlib, os, signal, sys
groups = set()
for line in sys.stdin:
    groups ^= {int(line)}
for group in groups:
    with contextlib.suppress(ProcessLookupError):
        os.killpg(group, signal.SIGKILL)
"""

_ports_given = set()


def free_port():
    """An unused loopback port.

    It is below the range for outgoing connections, one of which could otherwise take it while
    its server restarts.
    """
    while True:
        port = random.SystemRandom().randrange(20000, 32000)
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.bind((LOOPBACK, port))
            if port not in _ports_given:
                _ports_given.add(port)
                return port


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0


def wait_until(condition, what, *, timeout=PATIENCE, interval=0.1, ignoring=(), watching=()):
    """Return the first true value of ``condition()``.

    Exceptions in ``ignoring`` mean "not yet". The wait fails early if a process in ``watching``
    exits, and any failure shows the end of their logs.
    """
    deadline = time.monotonic() + timeout
    while True:
        exited = [process for process in watching if not process.running]
        try:
            if last := condition():
                return last
        except ignoring as error:
            last = error
        if exited or time.monotonic() > deadline:
            why = f"{exited[0].name} exited" if exited else f"{timeout} s passed"
            tails = "".join(process.tail() for process in exited or watching)
            raise AssertionError(f"{why} while waiting for {what}; last saw {last!r}\n{tails}")
        time.sleep(interval)


class Process:
    """A command that can be started, signalled and started again. ``with`` starts and kills it.

    ``env`` adds to this process's environment; other keywords go to ``subprocess.Popen``.
    """

    def __init__(self, name, command, directory, *, env=None, **popen_options):
        self.name = name
        self.command = [str(word) for word in command]
        self.log_path = Path(directory) / f"{name}.log"
        self.env = {key: str(value) for key, value in (env or {}).items()}
        self._popen_options = {"cwd": directory, **popen_options}
        self._child = None
        self._log_start = 0
        self._has_group = False

    def __enter__(self):
        return self.start()

    def __exit__(self, kind, error, traceback):
        self.kill()
        if error is not None:
            add_note(error, self.tail())

    @property
    def pid(self):
        return self._child.pid

    @property
    def running(self):
        return self._child is not None and self._child.poll() is None

    def start(self):
        assert not self.running, f"{self.name} is already running"
        self.kill()  # whatever its last run left in the group
        with self.log_path.open("ab") as log:
            self._log_start = log.tell()
            self._child = subprocess.Popen(
                self.command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=subprocess.STDOUT,
                env={**os.environ, **self.env},
                start_new_session=True,
                **self._popen_options,
            )
        self._has_group = True
        _toggle_reaping(self.pid)
        return self

    def send_signal(self, number):
        """Signal the process itself, not its children."""
        self._child.send_signal(number)

    def wait(self, timeout=PATIENCE):
        """Wait for it to exit, and return its status."""
        try:
            return self._child.wait(timeout)
        except subprocess.TimeoutExpired:
            raise AssertionError(f"{self.name} still runs after {timeout} s{self.tail()}") from None

    def stop(self, number=signal.SIGTERM, timeout=PATIENCE):
        """Ask it to stop, and return its exit status."""
        if self._child is None:
            return None
        try:
            self.send_signal(number)
            self.thaw()
            return self.wait(timeout)
        finally:
            self.kill()

    def kill(self):
        """``kill -9`` the whole group. Harmless if it has ended."""
        if self._has_group:
            self._signal_group(signal.SIGKILL)
            self._child.wait()
            self._has_group = False
            _toggle_reaping(self.pid)

    def freeze(self):
        self._signal_group(signal.SIGSTOP)

    def thaw(self):
        self._signal_group(signal.SIGCONT)

    def log(self):
        """What it has written since it was last started."""
        return self.log_path.read_bytes()[self._log_start :].decode(errors="replace")

    def wait_for_log(self, text, timeout=PATIENCE):
        what = f"{text!r} in the log of {self.name}"
        wait_until(lambda: text in self.log(), what, timeout=timeout, watching=[self])

    def tail(self, lines=40):
        """The end of the log, under a heading, for a failure's message."""
        text = self.log_path.read_text(errors="replace") if self.log_path.exists() else ""
        return "\n".join(["", f"--- {self.log_path} ---", *text.splitlines()[-lines:], ""])

    def _signal_group(self, number):
        if self._has_group:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.pid, number)


@functools.cache
def _reaper():
    return subprocess.Popen(
        [sys.executable, "-I", "-S", "-c", _REAPER],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        bufsize=0,
        start_new_session=True,
    )


def _toggle_reaping(group):
    _reaper().stdin.write(b"%d\n" % group)
