"""Options that every Billet program has, and reading configuration with clear errors."""

import socket
from collections.abc import Callable, Sequence

from oslo_config import cfg, iniparser
from oslo_log import log

from scheduler.model import limits
from scheduler.model.errors import BadInput

COMMON_OPTS = [
    cfg.StrOpt(
        "host",
        default=socket.gethostname(),
        sample_default="<this machine's host name>",
        help="This service's name. Each scheduler, and each agent of one kind, needs its own.",
    ),
    cfg.StrOpt(
        "state_path",
        default="/var/lib/billet",
        help="Directory for this service's files, such as the SQLite ledger.",
    ),
    cfg.IntOpt(
        "report_interval",
        default=10,
        min=1,
        max=limits.REPORT_INTERVAL,
        mutable=True,
        help="Seconds between an agent's reports.",
    ),
]


def _parse_as_utf8(parser: cfg.ConfigParser) -> None:
    with open(parser.filename, encoding="utf-8-sig") as lines:
        iniparser.BaseParser.parse(parser, lines)


def read_files_as_utf8() -> None:
    """oslo.config has no setting for the encoding, and fails on a byte-order mark."""
    cfg.ConfigParser.parse = _parse_as_utf8  # type: ignore[method-assign, assignment]


def load(argv: Sequence[str], register: Callable[[cfg.ConfigOpts], None]) -> cfg.ConfigOpts:
    """Read a daemon's command line and files. ``register`` adds the daemon's own options."""
    read_files_as_utf8()
    conf = cfg.ConfigOpts()
    log.register_options(conf)
    conf.register_opts(COMMON_OPTS)
    register(conf)
    try:
        conf(list(argv), project="billet")
    except (cfg.Error, OSError, UnicodeError) as error:
        raise BadInput(str(error)) from None
    return conf
