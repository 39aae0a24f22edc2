"""A placement request, from a command's flags or from a file."""

import argparse
import contextlib
import secrets
from typing import Any

import os_resource_classes

from scheduler import files
from scheduler.cli import arguments, parts
from scheduler.cli.base import Args, Parser
from scheduler.files.source import fault
from scheduler.model import limits, sizes
from scheduler.model.errors import BadInput, InvalidRequest
from scheduler.model.request import parse_request

Document = dict[str, Any]

_HINTS = [
    ("--force-host", "force_hosts", "HOST", "choose only among these; filters still apply"),
    ("--ignore-host", "ignore_hosts", "HOST", "do not choose this host"),
    ("--same-host", "same_host", "CONSUMER", "share a host with one of these"),
    ("--different-host", "different_host", "CONSUMER", "share a host with none of these"),
]
# These flags describe the request's one item. A file has its own items, so they cannot be mixed.
_ITEM_FLAGS = ["consumer", "count", "spec", "trait", "forbid-trait", "image", "zone", "project"]
_ITEM_FLAGS += ["shared", *parts.FLAGS] + [flag.removeprefix("--") for flag, *_ in _HINTS]
_NAME_KEYS = ["consumer", "consumers", "host", "groups", "project_id", "availability_zone"]


def add_resources(parser: Parser, file_help: str) -> "argparse._MutuallyExclusiveGroup":
    """Add the choice between a file and the three kinds of consumer, and return it."""
    what = parser.add_mutually_exclusive_group(required=True)
    what.add_argument("file", metavar="FILE", nargs="?", help=file_help)
    what.add_argument(
        "--volume",
        metavar="SIZE",
        type=arguments.gigabytes,
        help="a volume, such as 100 (GB) or 2TB",
    )
    what.add_argument("--baremetal", metavar="CLASS", help="a node of this class, such as gold")
    what.add_argument(
        "--compute",
        metavar="CLASS=N,...",
        type=arguments.amounts,
        action="extend",
        help="a virtual machine, such as VCPU=4,MEMORY_MB=8192",
    )
    return what


def add_arguments(parser: Parser) -> None:
    """Add the flags from which ``build`` makes a request."""
    add_resources(parser, "a request in JSON or YAML, or - for standard input")
    group = parser.add_argument_group("the request (a flag that adds to a list may be repeated)")

    def repeatable(flag: str, metavar: str, text: str, **options: Any) -> None:
        group.add_argument(flag, metavar=metavar, help=text, action="append", **options)

    group.add_argument("--count", metavar="N", type=arguments.whole, help="how many (default: 1)")
    repeatable("--consumer", "ID", "an id for each (default: made up)")
    repeatable("--group", "NAME", "join this group")
    repeatable(
        "--spec", "KEY=VALUE", "an extra spec, such as storage_protocol=FC", type=arguments.pair
    )
    repeatable("--trait", "TRAIT", "require this trait")
    repeatable("--forbid-trait", "TRAIT", "refuse hosts with this trait")
    repeatable("--image", "KEY=VALUE", "an image property", type=arguments.pair)
    repeatable("--zone", "ZONE", "an availability zone to choose from")
    group.add_argument(
        "--shared",
        metavar="CLASS=N,...",
        type=arguments.amounts,
        action="extend",
        help="resources that a node takes from a sharing provider in Placement",
    )
    parts.add_arguments(group)
    group.add_argument("--project", metavar="ID", help="the tenant")
    for flag, _, metavar, text in _HINTS:
        repeatable(flag, metavar, text)


def build(args: Args, question: bool = True, **overrides: object) -> Document:
    """The request that the arguments describe, checked before it is sent."""
    request = _from_flags(args) if args.file is None else _from_file(args)
    request |= {key: value for key, value in overrides.items() if value is not None}
    parse_request(request, question=question)
    if args.group:
        for item in request["items"]:
            item["groups"] = list(dict.fromkeys([*(item.get("groups") or ()), *args.group]))
    return request


def resources(args: Args) -> tuple[str, dict[str, int]]:
    """The kind and the resources that ``--volume``, ``--baremetal`` or ``--compute`` ask for."""
    if args.volume is not None:
        return "volume", {"DISK_GB": args.volume}
    if args.baremetal is not None:
        return "baremetal", {node_class(args.baremetal): 1}
    return "compute", arguments.mapping(args.compute, "--compute")


def node_class(name: str) -> str:
    """``gold`` and ``CUSTOM_GOLD`` are both ``CUSTOM_GOLD``."""
    if name.upper().startswith("CUSTOM_"):
        return name.upper()
    return str(os_resource_classes.normalize_name(name))


def refuse_flags_with_file(args: Args, flags: list[str]) -> None:
    """Refuse flags that a file would leave without effect."""
    for flag in flags:
        if getattr(args, flag.replace("-", "_")) is not None:
            raise BadInput(f"--{flag} cannot be used with a file; put it in the file")


def restore_types(item: object) -> None:
    """Undo what templates do to an item: numbers in quotes, 4096.0, and ids that look like numbers.

    Anything else is left for the parser to refuse.
    """
    if not isinstance(item, dict):
        return
    for key in ("resources", "shared_resources"):
        if isinstance(item.get(key), dict):
            item[key] = {name: _amount(value, name) for name, value in item[key].items()}
    for key in _NAME_KEYS:
        value = item.get(key)
        if isinstance(value, list):
            item[key] = [str(name) if type(name) is int else name for name in value]
        elif type(value) is int:
            item[key] = str(value)
    if isinstance(item.get("extra_specs"), dict):
        specs = item["extra_specs"].items()
        item["extra_specs"] = {k: str(v) if isinstance(v, int | float) else v for k, v in specs}


def _amount(value: object, resource_class: str = "") -> object:
    if isinstance(value, str | float):
        with contextlib.suppress(ValueError):
            return sizes.amount(str(value), resource_class)
    return value


def _from_file(args: Args) -> Document:
    refuse_flags_with_file(args, _ITEM_FLAGS)
    request: Document = files.read_document(args.file)
    if isinstance(request, dict):
        request |= {key: _amount(request[key]) for key in ("alternates", "ttl") if key in request}
        if isinstance(request.get("items"), list):
            for item in request["items"]:
                restore_types(item)
    try:
        parse_request(request, question=True)
    except InvalidRequest as error:
        raise fault(args.file, str(error)) from None
    return request


def _from_flags(args: Args) -> Document:
    kind, amounts = resources(args)
    hints = {key: getattr(args, flag[2:].replace("-", "_")) for flag, key, *_ in _HINTS}
    item = {
        "consumers": _consumers(args, kind),
        "kind": kind,
        "resources": amounts,
        "traits": [*(args.trait or ()), *(f"!{trait}" for trait in args.forbid_trait or ())],
        "extra_specs": arguments.mapping(args.spec, "--spec"),
        "image": arguments.mapping(args.image, "--image"),
        "availability_zone": args.zone,
        "project_id": args.project,
        "shared_resources": arguments.mapping(args.shared, "--shared"),
        "parts": parts.from_flags(args, amounts),
        "hints": {key: names for key, names in hints.items() if names},
    }
    return {"items": [{key: v for key, v in item.items() if v not in (None, [], {})}]}


def _consumers(args: Args, kind: str) -> list[str]:
    if args.consumer:
        if args.count not in (None, len(args.consumer)):
            raise BadInput(f"--count is {args.count}, but --consumer names {len(args.consumer)}")
        return list(args.consumer)
    count = args.count or 1
    if count > limits.CONSUMERS_PER_REQUEST:
        raise BadInput(f"--count must be at most {limits.CONSUMERS_PER_REQUEST}")
    stem = f"{'volume' if kind == 'volume' else 'server'}-{secrets.token_hex(5)}"
    return [stem] if count == 1 else [f"{stem}-{n}" for n in range(1, count + 1)]
