"""``billet nova check``."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from oslo_config import cfg, iniparser

from scheduler.cli import main
from scheduler.cli.base import LISTING_FORMATS, Args, Command, Parser
from scheduler.cli.output import Block, Table
from scheduler.common import conf_check
from scheduler.files import source
from scheduler.nova import apis, check, configuration, fleet, options
from scheduler.nova.sync.providers import NodeProviders
from scheduler.options import FILTER_SCHEDULER_OPTS


class Check(Command):
    """List the flavors, aggregates and settings of a Nova that Billet would not honour.

    It reads Nova and Placement with the credentials in [nova], changes nothing, and needs no
    running scheduler. It exits 1 if it lists anything.
    """

    formats = LISTING_FORMATS
    has_columns = True
    progress_text = "Reading Nova and Placement"

    def add_arguments(self, parser: Parser) -> None:
        parser.add_argument(
            "--nova-conf",
            metavar="FILE",
            type=Path,
            action="append",
            default=[],
            help="nova-scheduler's configuration, if [nova] config_files is not set; repeatable",
        )

    def take_action(self, args: Args) -> list[dict[str, str]]:
        conf = self.app.conf
        options.register_opts(conf)
        conf.register_opts(FILTER_SCHEDULER_OPTS, "filter_scheduler")
        conf_check.check(conf)
        settings, followed = conf[options.GROUP], configuration.follow(conf)
        nova_conf = read_nova_conf(args.nova_conf)
        clients = apis.connect(conf)

        hypervisors = clients.nova.hypervisors()
        providers = NodeProviders(clients.placement, settings.resync_interval)
        providers.refresh({hypervisor["id"] for hypervisor in hypervisors})
        nodes = fleet.assemble(hypervisors, providers.roots, (), {}, "")
        hosts = fleet.NovaFleet(nodes, (), providers.nested_classes)
        findings = [
            *sorted(check.flavors(clients.nova.flavors(), hosts, nova_conf, bool(followed))),
            *check.aggregates(clients.nova.aggregates()[0], bool(followed)),
            *check.hosts(hypervisors, settings.cells),
        ]
        if followed:
            findings += check.remaining(followed)
        elif args.nova_conf:
            cap = conf.filter_scheduler.max_instances_per_host
            findings += check.configuration(nova_conf, settings, cap)
        else:
            self.warn("Nova's filters were not checked: its API omits them. Pass --nova-conf.")
        self.status = main.REFUSED if findings else 0
        return [finding._asdict() for finding in findings]

    def present(self, result: Any, args: Args) -> Iterable[Block]:
        if not result and args.format == "table" and not args.column:
            return ["Nothing that was checked falls outside what Billet supports."]
        return [Table(check.Incompatibility._fields, [list(row.values()) for row in result])]


def read_nova_conf(paths: Iterable[Path]) -> check.NovaConf:
    """Options by section, as oslo.config reads them: the last value of each wins."""
    merged: dict[str, dict[str, str]] = {}
    for path in paths:
        sections: dict[str, dict[str, list[str]]] = {}
        parser = cfg.ConfigParser(str(path), sections)
        try:
            iniparser.BaseParser.parse(parser, source.read_text(path).splitlines())
        except iniparser.ParseError as error:
            # Its own message quotes the line, which may hold a password.
            raise source.fault(path, error.msg, error.lineno) from None
        for name, values in sections.items():
            last = {option: given[-1] for option, given in values.items()}
            merged.setdefault(name.lower(), {}).update(last)
    return merged
