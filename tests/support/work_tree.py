"""A copy of the project for tests that install it."""

import os
import shutil
import subprocess

from tests.support.manual import ROOT


def clone_work_tree(target):
    """A repository of the work tree as it stands, so that nothing built in it can help."""
    for name in _git(ROOT, "ls-files", "-z", "-co", "--exclude-standard").split("\0"):
        if (ROOT / name).is_file():
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, target / name)
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
    for arguments in (["init"], ["add", "."], [*identity, "commit", "-m", "test"]):
        _git(target, *arguments, GIT_CONFIG_GLOBAL=os.devnull)
    return target


def _git(directory, *arguments, **env):
    command = ["git", *arguments]
    return subprocess.check_output(command, cwd=directory, env=os.environ | env, text=True)
