"""The billet-scheduler program."""

import sys

from scheduler import concurrency


def main() -> int:
    concurrency.start()
    from scheduler import launch, options, tuning
    from scheduler.service import SchedulerService

    tuning.before_threads()
    return launch.run("billet-scheduler", sys.argv[1:], options.register_opts, SchedulerService)
