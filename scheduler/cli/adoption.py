"""``billet claim adopt``: recording servers and volumes that already exist."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from scheduler import files
from scheduler.cli import arguments, base, claims_sheet, columns, output, request
from scheduler.cli.base import Args, Parser
from scheduler.files.source import fault
from scheduler.model import fields, limits
from scheduler.model.errors import BadInput, BilletError, InvalidRequest
from scheduler.model.host import KINDS
from scheduler.model.request import parse_item
from scheduler.model.text import counted, quoted, some
from scheduler.rpc.results import Host


class Entry(NamedTuple):
    claim: dict[str, Any]
    line: int | None = None


class Adopt(base.ClientCommand):
    """Record consumers that already exist as confirmed claims, whatever the rules say."""

    timeout = 60

    def add_arguments(self, parser: Parser) -> None:
        source = request.add_resources(parser, "claims in CSV, JSON or YAML")
        source.add_argument(
            "--unclaimed", action="store_true", help="those that 'billet audit' lists as unclaimed"
        )
        parser.add_argument("--consumer", metavar="ID", help="the one consumer, without a file")
        parser.add_argument("--host", help="where that consumer is")
        parser.add_argument(
            "--group", metavar="NAME", action="append", help="a group that it is in"
        )
        parser.add_argument("--owner", help="a label for claims that have none")
        columns.add_map_argument(parser, "Name=consumer or RAM=MEMORY_GB")
        parser.add_argument(
            "--thousands",
            metavar="MARK",
            choices=[",", "."],
            help="the CSV's thousands mark: , or .",
        )

    def take_action(self, args: Args) -> None:
        if (args.map or args.thousands) and not files.is_table(args.file or ""):
            raise BadInput("--map and --thousands describe the columns of a CSV file")
        if args.unclaimed:
            claims = self._unclaimed(args)
        elif args.file is None:
            claims = [_from_flags(args)]
            # This refuses an unknown host. When a claim has a kind, adopt_claims takes any name.
            self.client.get_hosts(name=args.host)
        else:
            request.refuse_flags_with_file(args, ["consumer", "host", "group"])
            claims, warnings = read(args.file, arguments.mapping(args.map, "--map"), args.thousands)
            for warning in warnings:
                self.warn(f"warning: {warning}")
        if args.owner is not None:
            claims = [claim | {"owner": claim.get("owner") or args.owner} for claim in claims]
        self._count = len(claims)
        for done in range(0, len(claims), limits.CONSUMERS_PER_REQUEST):
            self.progress.text = f"Adopted {done} of {len(claims)}"
            try:
                self.client.adopt_claims(claims[done : done + limits.CONSUMERS_PER_REQUEST])
            except BilletError:
                if done:
                    self.warn(f"the first {done} claims were adopted; it is safe to run this again")
                raise

    def present(self, result: None, args: Args) -> Iterator[output.Block]:
        yield f"Adopted {counted(self._count, 'claim')}."

    def _unclaimed(self, args: Args) -> list[dict[str, Any]]:
        if args.consumer or args.host or args.group:
            raise BadInput("--unclaimed cannot be used with --consumer, --host or --group")
        findings = [each for each in self.client.audit() if each["type"] == "unclaimed"]
        if len(findings) >= limits.FINDINGS_OF_A_TYPE:
            self.warn(f"the audit lists {len(findings)} at a time; run this again for the rest")
        hosts = {host["name"]: host for host in self.collect(self.client.iter_hosts(), "hosts")}
        claims = [
            _listed_claim(str(finding["consumer"]), hosts[finding["host"]])
            for finding in findings
            if finding["host"] in hosts
        ]
        if unsized := [claim["consumer"] for claim in claims if "size_unknown" in claim]:
            self.warn(
                f"warning: hosts list no sizes, so these cannot move until they are adopted again "
                f"with theirs, from a file or flags: {some(unsized)}"
            )
        return claims


def read(
    path: str, column_map: columns.ColumnMap | None = None, thousands: str | None = None
) -> tuple[list[dict[str, Any]], list[str]]:
    """Read a file of claims, and check all of it before any is sent. Also returns warnings."""
    if files.is_table(path):
        rows, warnings = claims_sheet.read(path, column_map or {}, thousands)
        entries = [Entry(*row) for row in rows]
    else:
        entries, warnings = _from_document(path), []
    if not entries:
        raise fault(path, "there are no claims in it")
    seen = set()
    for index, (claim, line) in enumerate(entries):
        try:
            _check(claim, "the row" if line else f"claims[{index}]")
        except InvalidRequest as error:
            raise fault(path, str(error).removeprefix("the row."), line) from None
        if claim["consumer"] in seen:
            raise fault(path, f"the consumer {quoted(claim['consumer'])} is given twice", line)
        seen.add(claim["consumer"])
    return [entry.claim for entry in entries], warnings


def _check(claim: object, field: str) -> None:
    if not isinstance(claim, dict):
        raise fields.wrong(field, "a mapping", claim)
    item = dict(claim)
    for key in ("consumer", "host"):
        if item.get(key) is None:
            raise InvalidRequest(f"{field}.{key} is required")
        fields.name(item.pop(key), f"{field}.{key}")
    fields.optional(fields.name, item.pop("owner", None), f"{field}.owner")
    for key in ("unreported", "size_unknown"):
        fields.optional(fields.flag, item.pop(key, None), f"{field}.{key}")
    # The scheduler takes a missing kind from the host.
    parse_item(item, field, {"consumers": [claim["consumer"]], "kind": KINDS[0]})


def _from_flags(args: Args) -> dict[str, Any]:
    if args.consumer is None or args.host is None:
        raise BadInput("without a file, --consumer and --host are required")
    kind, resources = request.resources(args)
    claim = {"consumer": args.consumer, "host": args.host, "kind": kind, "resources": resources}
    if args.group:
        claim["groups"] = args.group
    return claim


def _from_document(path: str) -> list[Entry]:
    document = files.read_document(path)
    wrapped = isinstance(document, dict) and list(document) == ["claims"]
    claims = document["claims"] if wrapped else document
    if not isinstance(claims, list):
        raise fault(path, "expected a list of claims, each with consumer, host and resources")
    for claim in claims:
        request.restore_types(claim)
    return [Entry(claim) for claim in claims]


def _listed_claim(consumer: str, host: Host) -> dict[str, Any]:
    """A claim for a consumer that a host lists. Lists give no sizes, but a node is taken whole."""
    classes = list(host["total"])
    resource_class = "VCPU" if "VCPU" in classes or not classes else classes[0]
    claim = {"consumer": consumer, "host": host["name"], "resources": {resource_class: 1}}
    return claim if host["kind"] == "baremetal" else claim | {"size_unknown": True}
