"""Writes the running test's options as the ``nova.conf`` that Billet follows."""

import nova.conf
from oslo_config import cfg

CONF = nova.conf.CONF

_SECTIONS = ("scheduler", "filter_scheduler", "metrics", "workarounds", "notifications", "pci")
_DEFAULTS = ("default_availability_zone", "service_down_time", "servicegroup_driver")
# nova-scheduler reads these as it starts, and the others at each request.
_READ_ONCE = ("available_filters", "enabled_filters", "weight_classes")


def read_at_start():
    return {name: CONF.filter_scheduler[name] for name in _READ_ONCE}


def text(at_start, api_database):
    sections = {name: dict(CONF[name]) for name in _SECTIONS}
    sections["filter_scheduler"] |= at_start
    sections["DEFAULT"] = {name: CONF[name] for name in _DEFAULTS}
    sections["api_database"] = {"connection": api_database}
    lines = []
    for section, values in sections.items():
        lines.append(f"[{section}]")
        for name, value in values.items():
            if isinstance(value, list) and _is_repeated(section, name):
                lines += [f"{name} = {each}" for each in value]
            elif isinstance(value, list):
                lines.append(f"{name} = {','.join(map(str, value))}")
            elif value is not None:
                lines.append(f"{name} = {value}")
    return "\n".join(lines).replace("$", "$$")


def _is_repeated(section, name):
    return isinstance(CONF._get_opt_info(name, section)["opt"], cfg.MultiOpt)
