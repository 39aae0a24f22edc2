"""Running the ``billet`` command inside the test's own process."""

import io
import json
import shlex
from typing import NamedTuple

from scheduler.cli.main import BilletApp


class Done(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def lines(self):
        """Standard output, with each run of spaces made one."""
        return [" ".join(line.split()) for line in self.out.splitlines()]


class Billet:
    """``billet("host list")`` runs that line. Further arguments are passed as they are."""

    def __init__(self, *options):
        self._options = options

    def __call__(self, line, *arguments):
        out, err = io.StringIO(), io.StringIO()
        argv = [*self._options, *shlex.split(line), *map(str, arguments)]
        return Done(BilletApp(out, err).run(argv), out.getvalue(), err.getvalue())

    def ok(self, line, *arguments):
        done = self(line, *arguments)
        assert done.status == 0, done.err
        return done

    def json(self, line, *arguments):
        return json.loads(self.ok(line, *arguments, "-f", "json").out)
