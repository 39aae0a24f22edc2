"""The rules about how the code is laid out, which import-linter cannot check."""

import ast
from collections import defaultdict

from tests.support.manual import ROOT


def imported_names(path):
    """The full name of everything that a file imports."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_suites_share_code_only_through_tests_support():
    crossings = []
    for path in [*ROOT.glob("tests/**/*.py"), *ROOT.glob("benchmarks/**/*.py")]:
        own_suite = ".".join(path.relative_to(ROOT).parts[:2])
        for name in imported_names(path):
            if name.startswith("tests.") and not name.startswith((own_suite, "tests.support.")):
                crossings.append(f"{path.relative_to(ROOT)} imports {name}")
    assert crossings == []


# These names are defined twice, with one meaning: the value, and its shape in an RPC's answer.
ALSO_IN_RESULTS = {"Aggregate", "Claim", "Finding", "Group", "PartsTaken", "Reservation", "Slot"}


def test_a_class_name_has_one_meaning():
    """cli/ is left out, because its classes are named after verbs that commands share."""
    places = defaultdict(list)
    for package in ("scheduler", "volume_agent", "baremetal_agent"):
        for path in sorted(ROOT.glob(f"{package}/**/*.py")):
            place = str(path.relative_to(ROOT))
            if place.startswith("scheduler/cli/"):
                continue
            for node in ast.walk(ast.parse(path.read_text())):
                if isinstance(node, ast.ClassDef):
                    places[node.name.lstrip("_")].append(place)
    for name in ALSO_IN_RESULTS:
        places[name].remove("scheduler/rpc/results.py")
    assert {name: found for name, found in places.items() if len(found) > 1} == {}
