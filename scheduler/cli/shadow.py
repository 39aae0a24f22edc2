"""``billet shadow report``."""

import argparse
import datetime
from collections.abc import Iterator

from scheduler.cli import arguments, base, main
from scheduler.cli.base import Args, Parser
from scheduler.cli.output import Block, Table
from scheduler.model import history, shadow
from scheduler.model.errors import InvalidRequest
from scheduler.model.text import counted, duration
from scheduler.rpc.results import ShadowedRequest, ShadowReport


class Report(base.Listing):
    """Compare Billet's answers with the real schedulers'. Exits 1 if switching is a risk.

    A risk is a request that was placed, and that Billet would have refused or kept off its host.
    """

    timeout = 120

    def add_arguments(self, parser: Parser) -> None:
        forms = "a time ago, such as 7d or 12h, or a date and time, in UTC unless it says otherwise"
        parser.add_argument(
            "--since", metavar="WHEN", type=moment, help=f"the period's start: {forms}"
        )
        parser.add_argument("--until", metavar="WHEN", type=moment, help="the period's end")
        parser.add_argument("--service", choices=shadow.SERVICES, help="only its requests")
        parser.add_argument(
            "--limit",
            metavar="N",
            type=arguments.natural,
            default=20,
            help="list the latest N requests of each outcome (default: %(default)s)",
        )

    def take_action(self, args: Args) -> ShadowReport:
        report = self.client.get_shadow_report(args.since, args.until, args.service, args.limit)
        self.status = main.REFUSED if report["risks"] else 0
        if not report["shadows"]:
            self.warn("No shadow has run. Set [nova] shadow, or [billet] shadow in cinder.conf.")
        return report

    def present(self, report: ShadowReport, args: Args) -> Iterator[Block]:
        findings = report["findings"]
        if args.format != "table" or args.column:
            yield _table(findings)
            return
        yield from _summary(report)
        for outcome in shadow.LISTED:
            if listed := [finding for finding in findings if finding["outcome"] == outcome]:
                total = report["counts"][outcome]
                part = f" (the latest {len(listed)} of {total})" if total > len(listed) else ""
                table = _table(listed)
                yield from ["", f"{shadow.TITLES[outcome]}{part}:"]
                yield table.pick(table.columns[2:])
        yield ""
        yield from _shadows(report)
        yield shadow.verdict(report["counts"])


def moment(text: str) -> str:
    try:
        return history.moment(text, _now())
    except InvalidRequest as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def _summary(report: ShadowReport) -> Iterator[Block]:
    if not report["requests"]:
        return
    counts = report["counts"]
    yield from [f"{counted(report['requests'], 'request')} since {_short(report['first'])} UTC", ""]
    yield Table(
        ["outcome", "requests"], [[title, counts[key]] for key, title in shadow.TITLES.items()]
    )
    yield ""
    if placed := counts[shadow.SAME_HOST] + counts[shadow.OTHER_HOST]:
        share = counts[shadow.SAME_HOST] / placed
        yield f"Of {counted(placed, 'placement')} that both allow, {share:.0%} had the same host."
    if seconds := report["seconds"]:
        median, p99, most = (f"{seconds[key] * 1000:g} ms" for key in ("median", "p99", "max"))
        yield f"Billet's time to decide: median {median}, 99% within {p99}, at most {most}."


def _table(findings: list[ShadowedRequest]) -> Table:
    columns = [
        "outcome",
        "request_id",
        "time",
        "service",
        "operation",
        "consumer",
        "host",
        "billet_host",
        "reason",
    ]
    rows = [
        [
            finding["outcome"],
            finding["request_id"],
            _short(finding["time"]),
            finding["service"],
            finding["operation"],
            finding["consumers"][0] + (f" +{finding['count'] - 1}" if finding["count"] > 1 else ""),
            list(dict.fromkeys(finding["hosts"])),
            list(dict.fromkeys(finding["billet_hosts"])),
            finding["reason"],
        ]
        for finding in findings
    ]
    return Table(columns, rows)


def _shadows(report: ShadowReport) -> Iterator[str]:
    for status in report["shadows"]:
        name = status["service"].capitalize()
        silent = (_now() - shadow.parse_time(status["last_seen"], "last_seen")).total_seconds()
        if silent > shadow.SILENT_SECONDS:
            yield f"{name}'s shadow stopped {duration(silent)} ago. Later requests are not counted."
        yield from (f"{name}: {note}" for note in status["notes"])


def _short(time: str | None) -> str:
    return str(time)[:19].replace("T", " ")


def _now() -> datetime.datetime:
    return datetime.datetime.now(datetime.timezone.utc)
