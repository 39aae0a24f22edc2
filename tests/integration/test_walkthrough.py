"""docs/racks-walkthrough.md, run as it is written but for the broker's URL."""

import contextlib
import os
import re
import shlex
import subprocess

import pytest

from tests.support.daemons import BIN
from tests.support.manual import blocks, matches, page, session_steps
from tests.support.processes import PATIENCE, Process, wait_until

PAGE = "racks-walkthrough"


def save_files(directory, url):
    for name, text in re.findall(
        r"^`(\S+)`:\n\n```\w+\n(.*?)^```", page(PAGE), re.MULTILINE | re.DOTALL
    ):
        (directory / name).write_text(re.sub(r"rabbit://\S+", url, text))


class Shell:
    """Runs each line in Bash, with the page's definitions and the last line's ``$?``."""

    def __init__(self, definitions):
        self._definitions = definitions
        self.status = 0

    def __call__(self, line):
        done = subprocess.run(
            ["bash", "-c", "\n".join([*self._definitions, f"(exit {self.status})", line])],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            timeout=PATIENCE,
        )
        self.status = done.returncode
        return done.stdout


@pytest.mark.timeout(1200)  # Some twenty processes, one after another.
def test_the_page_does_what_it_shows(broker, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{BIN}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("PYTHONUTF8", "1")
    save_files(tmp_path, broker.fresh_url())
    [setup] = (block.splitlines() for block in blocks(PAGE, "sh"))
    daemons = [shlex.split(line.removesuffix("&")) for line in setup if line.endswith("&")]
    shell = Shell([line for line in setup if not line.endswith("&")])
    session = "".join(blocks(PAGE, "console"))
    steps = session_steps(session)
    assert (len(daemons), len(steps)) == (2, session.count("$ "))

    with contextlib.ExitStack() as stack:
        running = [stack.enter_context(Process(line[0], line, tmp_path)) for line in daemons]
        first, shown = steps[0]
        # A call that is sent before the scheduler listens is lost, so these do not wait long.
        wait_until(lambda: matches(shown, shell(f"{first} --timeout 5")), first, watching=running)
        for line, shown in steps[1:]:
            printed = shell(line)
            assert matches(shown, printed), f"$ {line}\n{printed}"
            assert (shell.status == 0) != shown.startswith("billet: "), f"$ {line}\n{printed}"
