"""Running other people's programs."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.manual import ROOT

BIN = Path(sys.executable).parent
# For tests that use the machine: one worker installs it for all, and pip may have a cold cache.
INSTALLS = [pytest.mark.xdist_group("machine"), pytest.mark.timeout(1200)]


def program(name, package):
    found = shutil.which(name)
    assert found, f"These tests need {name}: apt-get install --no-install-recommends {package}"
    return found


def run(*command, cwd=ROOT, env=None, status=0):
    """Run a command to its end, and return all that it printed."""
    done = subprocess.run(
        [str(word) for word in command],
        cwd=cwd,
        env={**os.environ, **(env or {})},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert done.returncode == status, done.stdout
    return done.stdout
