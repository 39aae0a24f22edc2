"""The billet-web program."""

import sys

from scheduler.common import concurrency


def main() -> int:
    concurrency.start()
    from scheduler.common import launch
    from scheduler.web import options
    from scheduler.web.service import WebService

    return launch.run("billet-web", sys.argv[1:], options.register_opts, WebService)
