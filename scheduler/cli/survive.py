"""``billet survive``: whether the cloud could lose any one rack, host, row or zone."""

from collections.abc import Iterator

from scheduler.cli import base, main, words
from scheduler.cli.base import Args, Parser
from scheduler.cli.output import Block, Table
from scheduler.model.text import counted
from scheduler.rpc.results import DomainSurvival


class Survive(base.Listing):
    """Say for each failure domain whether its claims would fit elsewhere. Exits 1 if not all do."""

    epilog = "example: billet survive --level rack"
    timeout = 120

    def add_arguments(self, parser: Parser) -> None:
        parser.add_argument(
            "--level",
            default="rack",
            help="host, zone, or a level of aggregates such as row (default: %(default)s)",
        )
        parser.add_argument("--failing", action="store_true", help="leave out the domains that fit")

    def take_action(self, args: Args) -> list[DomainSurvival]:
        page = self.client.get_survival(args.level)
        domains = page["domains"]
        while page["next_marker"] is not None:
            self.progress.text = f"Judged {len(domains)} of {page['total']}"
            page = self.client.get_survival(args.level, page["next_marker"])
            domains += page["domains"]
        if outside := page["claims_outside"]:
            self.warn(f"not judged: {counted(outside, 'claim')} on hosts in no {args.level}")
        failing = [domain for domain in domains if domain["verdict"] != "fits"]
        self.status = main.REFUSED if failing else 0
        self._summary = (
            f"{len(domains) - len(failing)} of {counted(len(domains), args.level)} could be lost."
        )
        return failing if args.failing else domains

    def present(self, domains: list[DomainSurvival], args: Args) -> Iterator[Block]:
        rows = [
            [
                domain["name"],
                domain["hosts"],
                domain["claims"],
                domain["verdict"],
                domain["unplaced"],
                "; ".join(f"{kind} {words.amounts(n)}" for kind, n in domain["short"].items()),
                domain["message"],
            ]
            for domain in domains
        ]
        yield Table(["name", "hosts", "claims", "verdict", "unplaced", "short of", "why"], rows)
        yield from ["", self._summary]
