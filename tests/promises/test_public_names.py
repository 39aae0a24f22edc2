"""Every name that a release made public is still there, and takes the same arguments."""

import importlib
import subprocess
import sys

import pytest

from tests.support.manual import ROOT, page
from tests.support.public_names import definitions

RELEASES = sorted((ROOT / "tests/fixtures/public").glob("*.txt"))

# What a program needs in order to make a Manager, or to annotate a plug-in.
OTHER_NAMES = [
    "scheduler.engine.arrays:Floats",
    "scheduler.engine.arrays:Mask",
    "scheduler.engine.kinds:Limit",
    "scheduler.engine.view:Hosts",
    "scheduler.ledger.opening:open_ledger",
    "scheduler.ledger.opening:private_ledger",
    "scheduler.manager:Manager",
    "scheduler.policy:PolicySource",
]


def accepts(now, then):
    """Whether every call that suited the parameters then suits them now."""
    kept = [new for old, new in zip(then, now, strict=False) if new in (old, f"{old}=")]
    return len(kept) == len(then) and all(added.endswith("=") for added in now[len(then) :])


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.stem)
def test_no_name_is_gone_or_changed(release):
    present = definitions(ROOT)
    released = [line.split() for line in release.read_text().splitlines()]
    assert [name for name, *_ in released if name not in present] == []
    assert [name for name, *then in released if not accepts(present[name], then)] == []


def test_a_renamed_moved_or_newly_required_parameter_is_noticed():
    assert accepts(["a=", "b=", "c="], ["a", "b="])
    for changed in (["a"], ["a", "c="], ["b=", "a"], ["a", "b"], ["a", "b=", "c"]):
        assert not accepts(changed, ["a", "b="])


@pytest.mark.parametrize("name", OTHER_NAMES)
def test_the_other_names_are_importable_and_documented(name):
    module, attribute = name.split(":")
    assert hasattr(importlib.import_module(module), attribute)
    assert f"{module}.{attribute}" in page("compatibility")


def test_each_public_package_can_be_the_first_import():
    """A cycle of imports shows only for the module that is imported first."""
    for module in ("engine.filters", "engine.weights", "engine.view", "manager", "policy"):
        subprocess.run([sys.executable, "-c", f"import scheduler.{module}"], check=True, cwd=ROOT)
