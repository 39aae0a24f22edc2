"""Options that both agents have."""

import os
from typing import Any

from oslo_config import cfg, types

from scheduler.model import limits
from scheduler.model.errors import BadInput
from scheduler.model.text import quoted

AGENT_OPTS = [
    cfg.Opt(
        "availability_zone",
        type=types.String(quotes=True, max_length=limits.NAME_LENGTH),
        help="The zone of the hosts that this agent reports. An aggregate may override it.",
    ),
]


def name_part(value: str, option: str) -> str:
    """Check a value that goes into names such as ``host@backend#pool``."""
    if not value or not value.isprintable() or "@" in value or "#" in value:
        raise BadInput(f"{option} must be a name without @ or #, not {quoted(value)}")
    if len(value) > limits.NAME_LENGTH:
        raise BadInput(f"{option} is longer than {limits.NAME_LENGTH} characters")
    return value


def required(conf: cfg.ConfigOpts, section: str, name: str) -> Any:
    """The value of an option that only some drivers or sources need."""
    if not (value := conf[section][name]):
        raise BadInput(f"[{section}] {name} must be set")
    return value


def located(conf: cfg.ConfigOpts, section: str, name: str, path: str) -> str:
    """Make an option's path absolute, starting from the file that sets the option."""
    origin = conf.get_location(name, section)
    in_file = origin is not None and origin.location is cfg.Locations.user
    base = os.path.dirname(origin.detail) if origin and in_file else ""
    return os.path.abspath(os.path.join(base, os.path.expanduser(path)))
