"""What policy files change: ``python -m policy_grants SERVICE POLICY_FILE...``.

It prints, as JSON, the rules that each set of roles gains and loses through the files.
"""

import importlib
import json
import shutil
import sys
import tempfile

from oslo_config import cfg
from oslo_policy import policy

USERS = {
    "admin": ["admin", "manager", "member", "reader"],
    "manager": ["manager", "member", "reader"],
    "member": ["member", "reader"],
    "service": ["service"],
    "nobody": [],
    "billet": ["billet", "reader"],
    "billet-reader": ["billet-reader", "reader"],
}


def grants(defaults, files):
    """For each user, the rules that it passes on its own project, and those on any other too."""
    with tempfile.TemporaryDirectory() as directory:
        for path in files:
            shutil.copy(path, directory)
        conf = cfg.ConfigOpts()
        conf([], default_config_files=[], default_config_dirs=[])
        enforcer = policy.Enforcer(conf)
        conf.set_override("policy_dirs", [directory], "oslo_policy")
        enforcer.register_defaults(defaults)
        enforcer.load_rules()
    return {
        user: {
            (rule.name, project)
            for rule in defaults
            for project in ("own", "other")
            if enforcer.rules[rule.name](
                {"project_id": project}, {"roles": roles, "project_id": "own"}, enforcer
            )
        }
        for user, roles in USERS.items()
    }


if __name__ == "__main__":
    service, *files = sys.argv[1:]
    defaults = list(importlib.import_module(f"{service}.policies").list_rules())
    before, after = grants(defaults, []), grants(defaults, files)
    changes = {
        user: {
            "gains": sorted({name for name, _ in after[user] - before[user]}),
            "loses": sorted({name for name, _ in before[user] - after[user]}),
        }
        for user in USERS
    }
    print(json.dumps(changes))
