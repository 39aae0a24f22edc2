"""An agent that reports the hypervisors in a JSON file, written as docs/reports.md says.

Usage: python compute_agent.py HOSTS_FILE --config-file=...
"""

import json
import sys
from pathlib import Path

from scheduler.common import concurrency


def main(hosts_file, *arguments):
    concurrency.start()  # This must come before the imports that it may patch.
    from scheduler.agent import Agent, Feed
    from scheduler.common import launch

    def read():
        return json.loads(Path(hosts_file).read_text())

    def make_agent(conf):
        return Agent(conf, [Feed("compute", conf.host, read)])

    return launch.run("compute-agent", arguments, lambda conf: None, make_agent)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
