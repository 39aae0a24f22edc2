"""Figures and states, as an operator reads them."""

from collections.abc import Mapping
from typing import Any

_UNITS = {"DISK_GB": "GB", "MEMORY_MB": "MB"}


def number(amount: float | None) -> str:
    """An amount of a resource. Rounded down, so that what is shown as free does fit."""
    return "?" if amount is None else f"{amount // 1:.0f}"


def unit(resource_class: str) -> str:
    return _UNITS.get(resource_class, resource_class)


def amounts(resources: Mapping[str, float | None]) -> str:
    """``100 GB``, ``4 VCPU, 8192 MB``."""
    return ", ".join(f"{number(amount)} {unit(name)}" for name, amount in resources.items())


def free_of_total(free: Mapping[str, float | None], total: Mapping[str, float | None]) -> str:
    """``410/500 GB``."""
    return ", ".join(f"{number(free.get(n))}/{number(total[n])} {unit(n)}" for n in total)


def host_state(host: Mapping[str, Any]) -> str:
    """``up``, ``down``, ``retired``, ``disabled``, ``down,disabled`` or ``retired,disabled``."""
    if host["enabled"]:
        return str(host["status"])
    return "disabled" if host["up"] else f"{host['status']},disabled"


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
