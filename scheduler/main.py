"""The billet-scheduler program."""

import sys

from scheduler.common import concurrency


def main() -> int:
    concurrency.start()
    from scheduler import options
    from scheduler.common import launch
    from scheduler.server import tuning
    from scheduler.service import SchedulerService

    tuning.before_threads()
    return launch.run("billet-scheduler", sys.argv[1:], options.register_opts, SchedulerService)
