"""``billet cinder check``."""

from collections.abc import Iterator
from pathlib import Path

from oslo_config import cfg

from scheduler import options as scheduler_options
from scheduler.cinder import check, options
from scheduler.cli.base import Args, Parser
from scheduler.cli.checks import CheckCommand, PrivateScheduler, read_written_options
from scheduler.common import conf_check
from scheduler.manager.profiles import ProfileSource
from scheduler.model.errors import BadInput
from scheduler.nova import configuration
from scheduler.rest import auth
from scheduler.rpc import transport
from scheduler.shadow.incompatibility import Incompatibility, WrittenOptions, queue_differences

_COPY_CURE = "Give the driver a readable copy of billet.conf, and name it in [billet] config_files."


class Check(CheckCommand):
    """List what Cinder would place and Billet would not, and what else stops a switch.

    It checks cinder.conf, and tries every volume type on every pool. It reads Cinder with the
    credentials in [cinder], changes nothing, needs no running billet-scheduler, and exits 1 if it
    lists anything.
    """

    progress_text = "Reading Cinder"

    def add_arguments(self, parser: Parser) -> None:
        parser.add_argument(
            "--cinder-conf",
            metavar="FILE",
            type=Path,
            action="append",
            default=[],
            help="cinder-scheduler's configuration, or a folder of it; repeatable",
        )

    def find(self, args: Args) -> Iterator[Incompatibility]:
        conf = self.app.conf
        scheduler_options.register_opts(conf)
        auth.register(conf, check.GROUP)
        conf_check.check(conf)
        written = read_written_options(args.cinder_conf)
        if not auth.is_configured(conf, check.GROUP):
            raise BadInput(f"[{check.GROUP}] needs an admin's credentials: set auth_type or cloud")
        adapter = auth.adapter(conf, check.GROUP, "block-storage")
        profile = ProfileSource(conf).profile

        if args.cinder_conf:
            yield from check.option_differences(written, profile.options)
            yield from _drivers_broker(conf, written)
        else:
            self.warn("Cinder's options were not checked: its API omits them. Pass --cinder-conf.")
        with PrivateScheduler(conf, profile) as private:
            yield from private.copy_operators_rules()
            yield from check.CinderCheck(
                adapter, private.manager.call, written, profile.options, self.show
            ).findings()


def _drivers_broker(conf: cfg.ConfigOpts, written: WrittenOptions) -> Iterator[Incompatibility]:
    """Whether the driver, with the files that cinder.conf names, would reach this scheduler."""
    named = written.get(options.GROUP, {}).get("config_files")
    paths = [path.strip() for path in named.split(",")] if named else options.DEFAULT_CONFIG_FILES
    try:
        drivers = transport.connect(options.broker_conf(paths))
    except BadInput as error:
        yield Incompatibility("option", "[billet] config_files", str(error), _COPY_CURE)
        return
    configuration.share_broker(conf)
    yield from queue_differences(drivers, transport.connect(conf), "the driver", _COPY_CURE)
