"""``billet claim adopt``: recording servers and volumes that already exist."""

import argparse
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import os_resource_classes

from scheduler import files
from scheduler.cli import arguments, base, output, request, words
from scheduler.cli.base import Args, Parser
from scheduler.cli.topology_file import COMMENT_COLUMNS
from scheduler.files.source import fault
from scheduler.model import fields, limits
from scheduler.model.errors import BadInput, BilletError, InvalidRequest
from scheduler.model.host import KINDS
from scheduler.model.request import parse_item
from scheduler.model.text import counted, quoted

_TEXT_COLUMNS = ["consumer", "host", "kind", "owner", "project_id", "availability_zone"]
_LIST_COLUMNS = ["groups", "traits"]
_CLASS_COLUMNS = [name.lower() for name in os_resource_classes.STANDARDS]
_COLUMNS = [*_TEXT_COLUMNS, *_LIST_COLUMNS, "resource_class", "disk_gb", "vcpu", "memory_mb"]


class Entry(NamedTuple):
    claim: dict[str, Any]
    line: int | None = None


class Adopt(base.ClientCommand):
    """Record consumers that already exist as confirmed claims, whatever the rules say."""

    timeout = 60

    def add_arguments(self, parser: Parser) -> None:
        request.add_resources(parser, "claims in CSV, JSON or YAML")
        parser.add_argument("--consumer", metavar="ID", help="the one consumer, without a file")
        parser.add_argument("--host", help="where that consumer is")
        parser.add_argument(
            "--group", metavar="NAME", action="append", help="a group that it is in"
        )
        parser.add_argument("--owner", help="a label for claims that have none")

    def take_action(self, args: Args) -> None:
        if args.file is None:
            claims = [_from_flags(args)]
            # This refuses an unknown host. When a claim has a kind, adopt_claims takes any name.
            self.client.get_hosts(name=args.host)
        else:
            request.refuse_flags_with_file(args, ["consumer", "host", "group"])
            claims = read(args.file)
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


def read(path: str) -> list[dict[str, Any]]:
    """Read a file of claims, and check all of it before any is sent."""
    entries = _from_table(path) if files.is_table(path) else _from_document(path)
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
    return [entry.claim for entry in entries]


def _check(claim: object, field: str) -> None:
    if not isinstance(claim, dict):
        raise fields.wrong(field, "a mapping", claim)
    item = dict(claim)
    for key in ("consumer", "host"):
        if item.get(key) is None:
            raise InvalidRequest(f"{field}.{key} is required")
        fields.name(item.pop(key), f"{field}.{key}")
    fields.optional(fields.name, item.pop("owner", None), f"{field}.owner")
    fields.optional(fields.flag, item.pop("unreported", None), f"{field}.unreported")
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
    return [Entry(claim) for claim in claims]


def _from_table(path: str) -> list[Entry]:
    entries = []
    for line, row in files.read_table(path, _COLUMNS):
        claim: dict[str, Any] = {"resources": {}}
        for column, text in row.items():
            try:
                _read_cell(claim, column, output.unguarded(text))
            except argparse.ArgumentTypeError as error:
                raise fault(path, f"column {quoted(column)}: {error}", line) from None
        if not claim["resources"]:
            raise fault(path, "no resources; fill a column such as DISK_GB or resource_class", line)
        entries.append(Entry(claim, line))
    return entries


def _read_cell(claim: dict[str, Any], column: str, text: str) -> None:
    if not text or column in COMMENT_COLUMNS:
        return
    if column in _TEXT_COLUMNS:
        claim[column] = text.lower() if column == "kind" else text
    elif column in _LIST_COLUMNS:
        claim[column] = [name.strip() for name in text.split(",") if name.strip()]
    elif column == "resource_class":
        claim["resources"][request.node_class(text)] = 1
    elif column in _CLASS_COLUMNS or column.startswith("custom_"):
        # A spreadsheet may write 100 as 100.0. But 1.000 may be a thousand, so it is refused.
        figure = text.upper().removesuffix(words.unit(column.upper())).strip()
        if amount := arguments.natural(re.sub(r"[.,]00?$", "", figure)):
            claim["resources"][column.upper()] = amount
    else:
        raise argparse.ArgumentTypeError(
            f"not a field of a claim or a resource class{fields.guess(column, _COLUMNS)}"
        )
