"""Figures and states, as an operator reads them."""

from collections.abc import Mapping
from typing import Any

from scheduler.cli.output import Figures
from scheduler.model.host import DISK_GB
from scheduler.model.text import duration

_UNITS = {"DISK_GB": "GB", "MEMORY_MB": "MB"}


def number(amount: float | None) -> str:
    """An amount of a resource. Rounded down, so that what is shown as free does fit."""
    return "?" if amount is None else f"{amount // 1:.0f}"


def unit(resource_class: str) -> str:
    return _UNITS.get(resource_class, resource_class)


def amounts(resources: Mapping[str, float | None]) -> str:
    """``100 GB``, ``4 VCPU, 8192 MB``."""
    text = ", ".join(f"{number(amount)} {unit(name)}" for name, amount in resources.items())
    return Figures(text, resources)


def free_of_total(free: Mapping[str, float | None], total: Mapping[str, float | None]) -> str:
    """``410/500 GB``."""
    text = ", ".join(f"{number(free.get(n))}/{number(total[n])} {unit(n)}" for n in total)
    pairs = (((name, free.get(name)), (f"of {name}", total[name])) for name in total)
    return Figures(text, dict(entry for pair in pairs for entry in pair))


def seconds(amount: float | None) -> str | None:
    """``8s``, ``5m``."""
    text = duration(amount)
    return None if text is None else Figures(text, {"seconds": amount})


def written(host: Mapping[str, Any]) -> str | None:
    """``388000/400000 GB (97%)``, for a pool."""
    size = host["total"].get(DISK_GB)
    if "written" not in host or not size:
        return None
    text = f"{number(host['written'])}/{number(size)} GB ({host['written'] / size:.0%})"
    return Figures(text, {DISK_GB: host["written"], f"of {DISK_GB}": size})


def host_state(host: Mapping[str, Any]) -> str:
    """All that applies, such as ``up``, ``disabled``, ``down,disabled`` or ``maintenance``."""
    status = None if host["up"] else host["status"]
    states = (status, None if host["enabled"] else "disabled", host.get("condition"))
    return ",".join(filter(None, states)) or "up"


def room(count: int | None, exact: bool) -> str:
    """How many fit. None is for pools that report no limit."""
    if count is None:
        return "any number"
    return str(count) if exact else f"at least {count}"


def label(answer: Mapping[str, Any], host: str | None) -> str | None:
    """A host as a person knows it, if the claim or event has it among its ``node_names``."""
    return answer.get("node_names", {}).get(host) or host


def moment(time: str | None) -> str | None:
    """An event's time, to the second: ``2026-05-04T22:15:07Z``."""
    return time and f"{time[:19]}Z"


def counts(by_state: Mapping[str, int]) -> str:
    """``3 up, 1 down``."""
    return ", ".join(f"{count} {state}" for state, count in by_state.items() if count)
