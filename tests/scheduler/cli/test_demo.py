"""``billet demo``, as a new user runs it."""

import os
import re
import subprocess
import sys
from pathlib import Path


def test_the_demo_places_refuses_and_leaves_nothing_behind(tmp_path):
    # The machine's own configuration must not lead it to a real cloud.
    env = {**os.environ, "TMPDIR": str(tmp_path), "OS_DEFAULT__TRANSPORT_URL": "elsewhere:"}
    command = [Path(sys.executable).with_name("billet"), "demo"]
    done = subprocess.run(command, capture_output=True, text=True, env=env, cwd=tmp_path)
    assert (done.returncode, done.stderr) == (0, "")
    assert re.search(r"logs +demo@local#.*disk-\d +volume", done.stdout)
    assert re.search(r"logs +confirmed", done.stdout)
    assert "billet: no_capacity: " in done.stdout

    # The first digit of a node's or a pool's name is its rack.
    racks = dict(re.findall(r"^ +(\S+) +(?:node|demo@san#fc)-(\d)", done.stdout, re.MULTILINE))
    assert {racks[f"db-{n}"] for n in "123"} == {"1", "2", "3"}
    assert all(racks[f"db-{n}"] == racks[f"db-{n}-data"] for n in "123")
    assert {racks[f"web-{n}"] for n in "123"} == {"2"}
    assert re.search(r"mail-data: demo@san#fc-3 -> demo@san#fc-[12]: moved", done.stdout)
    assert "Complete: No claim is left on rack3." in done.stdout
    assert list(tmp_path.iterdir()) == []
