"""Finds Nova's tests by id, and reads the list of those that cannot pass as they are."""

import functools
import importlib.util
import pkgutil
import unittest
from pathlib import Path
from typing import NamedTuple

import testtools
import yaml

PREFIX = "nova.tests.functional."
HERE = Path(__file__).parent


class Excuse(NamedTuple):
    reason: str
    # If true, the test must pass but for its assertions on whether Nova's filter was called.
    spies_on_filter: bool


def excuses():
    return {
        PREFIX + name: Excuse(entry["reason"], entry.get("spies_on_filter", False))
        for entry in yaml.safe_load((HERE / "exceptions.yaml").read_text())
        for name in entry["tests"]
    }


def read(path):
    """The tests that a file names, by id. A line that names none has the value None."""
    found = {}
    for line in map(str.strip, path.read_text(encoding="utf-8-sig").splitlines()):
        if line and not line.startswith("#"):
            name = line if line.startswith("nova.tests.") else PREFIX + line
            found |= _named(name) or {name: None}
    return found


def _named(name):
    parts = name.split(".")
    module = "nova.tests"
    for part in parts[2:]:
        spec = importlib.util.find_spec(f"{module}.{part}") if part.isidentifier() else None
        if spec is None:
            return {}
        module = spec.name
        if not spec.submodule_search_locations:
            tests = _tests_of(module)
            if name in tests:
                return {name: tests[name]}
            # An id without its scenario stands for all of them.
            return {key: tests[key] for key in tests if key.startswith((f"{name}.", f"{name}("))}
    inside = pkgutil.walk_packages(spec.submodule_search_locations, f"{module}.")
    modules = [each.name for each in inside if each.name.rpartition(".")[2].startswith("test")]
    return {key: test for each in modules for key, test in _tests_of(each).items()}


@functools.cache
def _tests_of(module):
    suite = unittest.TestLoader().loadTestsFromModule(importlib.import_module(module))
    return {test.id(): test for test in testtools.iterate_tests(suite)}
