"""``billet upgrade check``: what a new release needs, checked before any service is restarted."""

import contextlib
import io
import traceback
from typing import Any

from oslo_config import cfg
from oslo_upgradecheck.upgradecheck import Code, Result, UpgradeCommands

from scheduler import options
from scheduler.cli import base
from scheduler.common import conf_check
from scheduler.ledger import opening, tables
from scheduler.manager.profiles import ProfileSource
from scheduler.model.errors import BilletError
from scheduler.rest import auth, placement_options
from scheduler.rpc import transport

_CRASHED = 255  # oslo.upgradecheck's status for a crash. The usual 1 would mean a warning.


def _check_options(conf: cfg.ConfigOpts) -> Result:
    conf_check.check(conf)
    ProfileSource(conf)  # This loads every filter and weigher.
    if placement_options.is_configured(conf):
        auth.require_clients("placement")
    if conf.nova.enabled or conf.nova.shadow:
        auth.require_clients("nova")
    return Result(Code.SUCCESS)


def _check_ledger(conf: cfg.ConfigOpts) -> Result:
    try:
        with opening.connected(opening.configured(conf), create=False) as connection:
            opening.require_usable(connection, create=False)
    except opening.OldFormat as error:
        return Result(
            Code.WARNING,
            f"The ledger has format {error.found_format}, and this release needs {tables.FORMAT}. "
            "Take a backup, then run: billet db sync. Schedulers of format 1 can go on sharing it "
            "until the first reservation, or the first claim on a part of a host, is written.",
        )
    return Result(Code.SUCCESS)


def _check_queues(conf: cfg.ConfigOpts) -> Result:
    transport.connect(conf).cleanup()  # This registers the options, and opens no connection.
    conf_check.check(conf)
    if not conf.transport_url.startswith("rabbit"):
        return Result(Code.SUCCESS)
    rabbit = conf.oslo_messaging_rabbit
    if rabbit.use_queue_manager:
        return Result(
            Code.WARNING,
            "Turn [oslo_messaging_rabbit] use_queue_manager off. With it, two programs on one "
            "machine can share a queue and take each other's messages.",
        )
    if not (rabbit.rabbit_quorum_queue and rabbit.rabbit_transient_quorum_queue):
        return Result(
            Code.WARNING,
            "RabbitMQ 4.3 refuses these queues. Before upgrading the broker, move every program "
            "to a new virtual host with [oslo_messaging_rabbit] rabbit_quorum_queue and "
            "rabbit_transient_quorum_queue set to true.",
        )
    return Result(Code.SUCCESS)


_CHECKS = {
    "Options and plug-ins": _check_options,
    "Ledger": _check_ledger,
    "Broker queues": _check_queues,
}


class _Table(UpgradeCommands):
    """Prints finished checks in oslo.upgradecheck's layout, which deployment tools know."""

    def __init__(self, checks: list[dict[str, Any]]) -> None:
        self._upgrade_checks = tuple((each["check"], (_Table._result, each)) for each in checks)

    def _result(self, check: str, result: int, details: str | None) -> Result:
        return Result(Code(result), details)


class Check(base.Command):
    """Check that this release can take over the configuration and the ledger.

    It changes nothing, and needs no broker.
    """

    formats = ("table", "json", "yaml")
    progress_text = "Checking"
    epilog = "Exits 0 if all is well, 1 for a warning, 2 for a failure and 255 if it cannot tell."

    def add_arguments(self, parser: base.Parser) -> None:
        parser.add_argument("--json", action="store_true", help="the same as -f json")

    def run(self, parsed_args: base.Args) -> int:
        if parsed_args.json:
            parsed_args.format = "json"
        try:
            return super().run(parsed_args)
        except Exception as error:
            if self.app.options.debug:
                traceback.print_exc(file=self.app.stderr)
            self.app.report(error)
            return _CRASHED

    def take_action(self, args: base.Args) -> dict[str, Any]:
        checks = []
        for name, check in _CHECKS.items():
            try:
                options.register_opts(self.app.conf)
                result = check(self.app.conf)
            except (BilletError, cfg.Error) as error:
                result = Result(Code.FAILURE, conf_check.safe_message(error))
            checks.append({"check": name, "result": int(result.code), "details": result.details})
            self.status = max(self.status, int(result.code))
        return {"name": str(UpgradeCommands.display_title), "checks": checks}

    def render(self, result: Any, args: base.Args) -> str:
        if args.format != "table":
            return super().render(result, args)
        with contextlib.redirect_stdout(io.StringIO()) as table:
            _Table(result["checks"]).check()
        return table.getvalue()
