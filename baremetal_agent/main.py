"""The billet-baremetal-agent daemon."""

import sys

from scheduler.common import concurrency


def main() -> int:
    concurrency.start()  # Before anything that it may patch is imported.
    from baremetal_agent import options, service
    from scheduler.common import launch

    return launch.run(
        "billet-baremetal-agent", sys.argv[1:], options.register_opts, service.BaremetalAgent
    )
