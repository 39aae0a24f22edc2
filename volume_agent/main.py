"""The billet-volume-agent daemon."""

import sys

from scheduler.common import concurrency


def main() -> int:
    concurrency.start()  # Before anything that it may patch is imported.
    from scheduler.common import launch
    from volume_agent import options, service

    return launch.run(
        "billet-volume-agent", sys.argv[1:], options.register_opts, service.VolumeAgent
    )
