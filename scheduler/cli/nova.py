"""``billet nova check``."""

from collections.abc import Iterator
from pathlib import Path

from oslo_config import cfg

from scheduler import options as scheduler_options
from scheduler.cli.base import Args, Parser
from scheduler.cli.checks import CheckCommand, PrivateScheduler, read_written_options
from scheduler.common import conf_check
from scheduler.manager.profiles import ProfileSource
from scheduler.model.text import printable
from scheduler.nova import apis, configuration
from scheduler.nova.check import access, guests, nova_options, queues, reference, trials
from scheduler.nova.check.cloud import CheckedCloud
from scheduler.nova.scheduler_api import SchedulerAPI
from scheduler.rest import placement_options
from scheduler.shadow.incompatibility import Incompatibility


class Check(CheckCommand):
    """List what Nova would place and Billet would not, and what else stops a switch.

    It tries every flavor, and a move of every server, on the real fleet. It also checks the
    options, the queue settings and the permissions. It changes nothing, needs no running
    scheduler, and exits 1 if it lists anything.
    """

    progress_text = "Reading Nova and Placement"

    def add_arguments(self, parser: Parser) -> None:
        parser.add_argument(
            "--nova-conf",
            metavar="FILE",
            type=Path,
            action="append",
            default=[],
            help="nova-scheduler's configuration, or a folder of it, if it is not what "
            "[nova] config_files names; repeatable",
        )

    def find(self, args: Args) -> Iterator[Incompatibility]:
        conf = self.app.conf
        scheduler_options.register_opts(conf)
        conf_check.check(conf)
        followed = configuration.follow(conf)
        configuration.share_broker(conf)
        paths = args.nova_conf or [Path(name) for name in conf.nova.config_files]
        written = read_written_options(paths)
        nova = reference.read([str(path) for path in paths], conf, _defaults())
        profile = ProfileSource(conf, named=followed.profiles if followed else None).profile
        aliases = guests.read_aliases(nova.nova_conf.pci.alias)
        clients = apis.connect(conf)

        self.show("Checking permissions")
        missing, can_read = access.permissions(clients, conf.nova)
        yield from missing
        if paths:
            yield from nova_options.differences(written, nova, conf.nova, followed, profile)
        else:
            self.warn("Nova's options were taken to be its defaults. Set [nova] config_files.")
        self.show("Checking Nova's broker")
        yield from queues.differences(conf, nova)
        if conf.nova.shadow:
            self.warn("The permission to write allocations is not tried while [nova] shadow is on.")
        if conf.nova.shadow and placement_options.is_configured(conf):
            self.warn("[placement] writes to Placement even in shadow mode. A trial needs none.")
        if not clients.nova.is_admin:
            self.warn("Only an admin sees private flavors and other projects' server groups.")
        if not can_read:
            self.warn("No flavor or server was tried, for lack of the permissions listed.")
            return

        with PrivateScheduler(conf, profile) as private:
            yield from private.copy_operators_rules()
            scheduler = SchedulerAPI(private.manager)
            cloud = CheckedCloud(conf.nova, scheduler, clients, aliases, self.show)
            yield from cloud.problems(nova)
            refused = list(trials.refused_by_billet(cloud))
            private.become(ProfileSource(nova.conf, named=nova.profiles).profile)
            found = list(trials.placed_by_nova(cloud, nova, refused, follows=followed is not None))
        yield from found
        for note in trials.refused_by_both(refused, found):
            self.warn(printable(note))
        for name, reason in cloud.without_parts.items():
            self.warn(f"{printable(name)} was tried without NUMA cells and devices: {reason}.")


def _defaults() -> cfg.ConfigOpts:
    """Billet's options, with no file read."""
    conf = cfg.ConfigOpts()
    scheduler_options.register_opts(conf)
    conf([], default_config_files=[], default_config_dirs=[], use_env=False)
    return conf
