"""A back end whose figures are in a file, kept by hand or by another program."""

import contextlib
import math
from collections.abc import Callable
from typing import Any

from oslo_config import cfg

from scheduler import files
from scheduler.agent import fields
from scheduler.agent.options import located, required
from scheduler.common import concurrency
from scheduler.files.source import fault
from scheduler.model.text import quoted, some
from volume_agent.drivers import VolumeDriver


def _number(*words: str) -> Callable[[Any], Any]:
    def read(value: Any) -> Any:
        if type(value) in (int, float):
            return value
        if isinstance(value, str):
            if (word := value.strip().lower()) in words:
                return word
            with contextlib.suppress(ValueError):
                if math.isfinite(number := float(value)):
                    return int(number) if number.is_integer() else number
        raise ValueError(f"must be {' or '.join(['a plain number', *words])}")

    return read


def _flags(value: Any) -> bool | list[bool]:
    """Turn text into booleans, because the scheduler, like Cinder, would take "no" for true."""
    return [fields.flag(each) for each in value] if isinstance(value, list) else fields.flag(value)


def _protocols(value: Any) -> str | list[str]:
    return fields.names(value) if isinstance(value, list) else fields.text(value)


def _state(value: Any) -> str:
    if (state := fields.text(value).lower()) not in ("up", "down"):
        raise ValueError("must be up or down")
    return state


# Any other key is a capability, and is sent as it stands.
_READERS: dict[str, Callable[[Any], Any]] = {
    "pool_name": fields.text,
    "volume_backend_name": fields.text,
    "vendor_name": fields.text,
    "driver_version": fields.text,
    "storage_protocol": _protocols,
    "total_capacity_gb": _number("infinite", "unknown"),
    "free_capacity_gb": _number("infinite", "unknown"),
    "provisioned_capacity_gb": _number(),
    "allocated_capacity_gb": _number(),
    "reserved_percentage": _number(),
    "max_over_subscription_ratio": _number("auto"),
    "thin_provisioning_support": _flags,
    "thick_provisioning_support": _flags,
    "QoS_support": _flags,
    "multiattach": _flags,
    "backend_state": _state,
    "consumers": fields.names,
}
_SPELLINGS = {field: field for field in [*_READERS, "pools"]}


class StaticDriver(VolumeDriver):
    OPTS = (
        cfg.StrOpt(
            "stats_file",
            help="For the static driver: a YAML or JSON file of the back end's figures, reread for "
            "each report. A relative path starts from the configuration file's directory.",
        ),
    )

    def __init__(self, conf: cfg.ConfigOpts, backend: str) -> None:
        super().__init__(conf, backend)
        self._path = located(conf, backend, "stats_file", required(conf, backend, "stats_file"))

    def get_volume_stats(self) -> dict[str, Any]:
        document = concurrency.run_native(lambda: files.read_document(self._path))
        if isinstance(document, list):
            document = {"pools": document}
        stats = self.common_stats() | self._read(document, "")
        if "pools" in stats:
            if not isinstance(stats["pools"], list):
                raise fault(self._path, f"pools must be a list, not {quoted(stats['pools'])}")
            # The scheduler would not pass the reserve down to the pools.
            reserve = {"reserved_percentage": stats["reserved_percentage"]}
            stats["pools"] = [
                reserve | self._read(pool, f"pool {number}: ")
                for number, pool in enumerate(self._own_pools(stats["pools"]), 1)
            ]
        return stats

    def _own_pools(self, pools: list[Any]) -> list[Any]:
        """The list as it is, or this back end's part of a listing from Cinder's ``get_pools``."""
        by_backend: dict[str, list[Any]] = {}
        for pool in pools:
            entry = {k.lower(): v for k, v in pool.items()} if isinstance(pool, dict) else {}
            if entry.keys() != {"name", "capabilities"} or type(entry["capabilities"]) is not dict:
                return pools
            backend, mark, name = str(entry["name"]).partition("#")
            named = entry["capabilities"] | {"pool_name": name if mark else backend}
            by_backend.setdefault(backend if mark else "", []).append(named)
        found = list(by_backend)
        if len(found) > 1:
            found = [name for name in found if name.partition("@")[2] == self.backend]
            if len(found) != 1:
                problem = f"it lists the pools of several back ends ({some(list(by_backend))})"
                raise fault(self._path, f"{problem}; keep one, or name this section after one")
        return by_backend[found[0]] if found else []

    def _read(self, entry: Any, where: str) -> dict[str, Any]:
        if not isinstance(entry, dict):
            raise fault(self._path, f"{where}expected a mapping of fields, not {quoted(entry)}")
        try:
            stats = fields.respell(entry, _SPELLINGS)
            fields.check_spelling(stats, _READERS)
        except ValueError as error:
            raise fault(self._path, f"{where}{error}") from None
        for field, read in _READERS.items():
            value = stats.pop(field, None)
            if value is not None:
                try:
                    stats[field] = read(value)
                except ValueError as error:
                    raise fault(
                        self._path, f"{where}{field} {error}, not {quoted(value)}"
                    ) from None
        return stats
