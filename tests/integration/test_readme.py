"""The README's steps for a real broker, run as they are written but for the URL and the install."""

import contextlib
import os
import re
import shlex
import shutil
import subprocess

from tests.support.daemons import BIN
from tests.support.manual import ROOT, blocks
from tests.support.processes import PATIENCE, Process


def test_the_steps_place_three_volumes(broker, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "etc", tmp_path / "etc")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{BIN}{os.pathsep}{os.environ['PATH']}")
    steps = re.sub(r"rabbit://[^|]+", broker.fresh_url(), blocks("../README", "sh")[1])
    _, *lines = filter(None, steps.splitlines())

    with contextlib.ExitStack() as running:
        for line in lines:
            if line.endswith("&"):
                command = shlex.split(line.removesuffix("&"))
                daemon = running.enter_context(Process(command[0], command, tmp_path))
                daemon.wait_for_log("is serving" if "scheduler" in command[0] else "Starting")
            else:
                done = subprocess.run(
                    line, shell=True, capture_output=True, text=True, timeout=PATIENCE
                )
                assert done.returncode == 0, f"{line}\n{done.stderr}"

    assert re.search(r"@san#fast +volume +up +\S+ GB +- +3 ", done.stdout), done.stdout
