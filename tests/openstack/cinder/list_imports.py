"""Run in Cinder's environment: what do the driver's modules import, and does Cinder require it?

That environment also holds Nova and Ironic, so an import that succeeds there proves nothing.
"""

import ast
import importlib
import json
import sys
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name


def required_by(name):
    found, waiting = set(), [name]
    while waiting:
        if (name := canonicalize_name(waiting.pop())) not in found:
            found.add(name)
            needs = map(Requirement, metadata.requires(name) or [])
            waiting += [n.name for n in needs if not n.marker or n.marker.evaluate({"extra": ""})]
    return found


def imports_of(module):
    for node in ast.walk(ast.parse(Path(module.__file__).read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.module.partition(".")[0]


def main():
    importlib.import_module("cinder.cmd.scheduler").objects.register_all()
    importlib.import_module("scheduler.cinder.driver")
    ours = [module for name, module in sys.modules.items() if name.startswith("scheduler.")]
    imported = {name for module in ours for name in imports_of(module)}
    imported -= {"scheduler", *sys.stdlib_module_names}
    required, providers = required_by("cinder"), metadata.packages_distributions()
    # Python 3.10 knows the modules only of distributions that have a top_level.txt.
    extra = [
        n for n in imported if required.isdisjoint(map(canonicalize_name, providers.get(n, [n])))
    ]
    print(json.dumps({"imported": sorted(imported), "not_required_by_cinder": sorted(extra)}))


if __name__ == "__main__":
    main()
