"""Each lower bound that Billet declares is a version that `make releases` tests."""

import re

from tests.support.manual import ROOT


def versions(text, operator):
    found = re.findall(rf'(?m)(?:^|")([\w.-]+)(?:\[\w+\])?{operator}([\d.]+)', text)
    return {re.sub("[_.]", "-", name.lower()): version for name, version in found}


def test_the_lower_bounds_are_the_pins_of_the_oldest_series():
    project = (ROOT / "pyproject.toml").read_text()
    for_users = project[project.index("\ndependencies = [") : project.index("\nbench = [")]
    bounds = versions(for_users, ">=")
    pins = versions((ROOT / "tests/pins/2025.1.txt").read_text(), "==")
    assert "oslo-messaging" in bounds
    assert bounds == {name: pins.get(name) for name in bounds}
