"""``billet cinder check``: what would work differently if Billet scheduled for this Cinder."""

import datetime
import importlib.metadata
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from oslo_config import cfg

from scheduler.cinder import items, options
from scheduler.cinder.records import Backend, backend_of
from scheduler.cinder.reports import Completer, ServiceReport
from scheduler.common.conf_check import safe_message
from scheduler.common.faults import NeedsOperator
from scheduler.engine.expressions import extra_specs
from scheduler.model.errors import InvalidRequest, Unavailable
from scheduler.model.journal import Document
from scheduler.model.text import some
from scheduler.rest import auth
from scheduler.shadow.incompatibility import Incompatibility, Permissions, WrittenOptions

if TYPE_CHECKING:
    from keystoneauth1.adapter import Adapter

# This calls one of Billet's RPC methods, given its name and arguments.
CallScheduler = Callable[[str, Document], Any]

GROUP = "cinder"  # This section of billet.conf has the credentials.
VERSION = "3.7"  # This is the first version that shows a service's cluster.
_DEFAULTS = {
    "scheduler_default_filters": "AvailabilityZoneFilter,CapacityFilter,CapabilitiesFilter",
    "scheduler_default_weighers": "CapacityWeigher",
    "capacity_weight_multiplier": "1",
    "allocated_capacity_weight_multiplier": "-1",
    "volume_number_multiplier": "-1",
    "max_over_subscription_ratio": "20",
}
_MULTIPLIERS = {
    "CapacityWeigher": "capacity_weight_multiplier",
    "AllocatedCapacityWeigher": "allocated_capacity_weight_multiplier",
    "VolumeNumberWeigher": "volume_number_multiplier",
}
# Billet stands in for these classes, and for no others that the options might name.
_CLASSES = {
    "scheduler_driver": (
        "cinder.scheduler.filter_scheduler.FilterScheduler",
        "scheduler.cinder.driver.BilletScheduler",
    ),
    "scheduler_host_manager": ("cinder.scheduler.host_manager.HostManager",),
    "scheduler_weight_handler": ("cinder.scheduler.weights.OrderedHostWeightHandler",),
}
_ALWAYS = {"CapacityFilter", "IgnoreAttemptedHostsFilter", *items.VOLUME_HINTS.values()}
# No trial of a volume type shows these rules, since it names no zone and needs no room.
_UNTRIED_RULES = {
    "AvailabilityZoneFilter": "keep each volume to the pools of its zone",
    "CapacityFilter": "refuse a volume for which no pool reports room",
}
_REMOVE = "Remove it from cinder.conf, if the cloud can do without it."
_AS_ADMIN = "Give [cinder] the credentials of an admin. Only this command uses them."
_OWN_RULE = (
    "Lift the rule that only Billet has, in its [filter_scheduler] options, its aggregates or its "
    "disabled hosts, or accept that those pools will not be used."
)


def list_opts() -> list[tuple[str, list[cfg.Opt]]]:
    return [(GROUP, auth.OPTS)]


def value_of(written: WrittenOptions, name: str) -> str:
    return written.get("default", {}).get(name, _DEFAULTS.get(name, ""))


def option_differences(
    written: WrittenOptions, billets: Mapping[str, Any]
) -> Iterator[Incompatibility]:
    """``billets`` are Billet's ``[filter_scheduler]`` options."""
    for role in ("filter", "weigher"):
        yield from _plugins(written, role, billets[f"volume_{role}s"])
    only_billets = _ALWAYS.union(billets["volume_filters"]).difference(_listed(written, "filter"))
    for name in sorted(only_billets & _UNTRIED_RULES.keys()):
        problem = f"is off in Cinder, but Billet would {_UNTRIED_RULES[name]}"
        cure = "Add it to scheduler_default_filters, and see that the cloud works with it."
        yield Incompatibility("filter", name, problem, cure)
    for weigher, name in _MULTIPLIERS.items():
        if weigher in _listed(written, "weigher") and _differs(written, billets, name):
            problem = f"is {value_of(written, name)} in Cinder, but {billets[name]:g} in Billet"
            cure = "Give Billet's [filter_scheduler] the same value."
            yield Incompatibility("option", name, problem, cure)
    for name, covered in _CLASSES.items():
        if (value := value_of(written, name)) and value not in covered:
            problem = f"is {value}, which Billet would not use"
            yield Incompatibility("option", name, problem, _REMOVE)
    known = {opt.dest for opt in options.OPTS}
    for name in sorted(written.get(options.GROUP, {}).keys() - known):
        problem, cure = "is not an option of the driver", "Correct its name, or remove it."
        yield Incompatibility("option", f"[{options.GROUP}] {name}", problem, cure)


def _listed(written: WrittenOptions, role: str) -> list[str]:
    names = value_of(written, f"scheduler_default_{role}s").split(",")
    return [name for name in map(str.strip, names) if name]


def _plugins(written: WrittenOptions, role: str, own: Sequence[str]) -> Iterator[Incompatibility]:
    """``role`` is "filter" or "weigher", and ``own`` lists Billet's."""
    names, option = _listed(written, role), f"Billet's [filter_scheduler] volume_{role}s"
    for name in names:
        if name in items.UNSUPPORTED_HINTS.values():
            problem = "is on, and Billet would refuse every request with its hint"
            yield Incompatibility(role, name, problem, _REMOVE)
        elif name not in own and name not in _ALWAYS:
            cure = f"Add it to {option}."
            if not importlib.metadata.entry_points(group=f"billet.{role}s", name=name):
                cure = f"Port it as a plug-in and add it to {option}, or remove it."
            yield Incompatibility(role, name, "is on only in Cinder", cure)
    # The filters that only Billet has are left to _UNTRIED_RULES and to the volume types.
    for name in own:
        if role == "weigher" and name and name not in names:
            yield Incompatibility(role, name, "is on only in Billet", f"Remove it from {option}.")


def _differs(written: WrittenOptions, billets: Mapping[str, Any], name: str) -> bool:
    try:
        return bool(float(value_of(written, name)) != billets[name])
    except ValueError:
        return True


def _suits(capabilities: Document, specs: Mapping[str, str]) -> bool:
    """The rule of Cinder's CapabilitiesFilter. A key with any other scope is for the driver."""
    for key, spec in specs.items():
        scope, *path = key.split(":")
        if path and scope != "capabilities":
            continue
        value: Any = capabilities
        for name in path or [scope]:
            if not isinstance(value, dict) or name not in value:
                return False
            value = value[name]
        if not extra_specs.matches(value, spec):
            return False
    return True


class CinderCheck:
    """Reports Cinder's pools to a private scheduler, and asks it about each volume type.

    Cinder cannot be asked which pools suit a type: its CapacityFilter fails on that question. So
    its side is worked out here, from the capabilities as it lists them.
    """

    def __init__(
        self,
        adapter: "Adapter",
        call: CallScheduler,
        written: WrittenOptions,
        billets: Mapping[str, Any],
        show: Callable[[str], None],
    ) -> None:
        self._billets_filters = set(billets["volume_filters"])
        self._adapter, self._call, self._show = adapter, call, show
        self._ratio = value_of(written, "max_over_subscription_ratio")
        self._cinders_filters = set(_listed(written, "filter"))

    def findings(self) -> Iterator[Incompatibility]:
        needed = Permissions(_AS_ADMIN)
        pools = needed.attempt("Cinder: list pools", self._pools)
        services = needed.attempt("Cinder: list services", self._zones)
        types = needed.attempt("Cinder: list volume types", lambda: list(self._types()))
        if any("qos_specs_id" not in each for each in types or ()):
            needed.lack("Cinder: show all of a volume type", "Cinder leaves out its specs")
        if pools is None or services is None or types is None or needed.missing:
            yield from needed.missing
            return
        if not pools:
            cure = "Start cinder-scheduler and cinder-volume, and check again."
            yield Incompatibility("pool", "all", "Cinder lists none, so no type was tried", cure)
        self._report(pools, services)
        unusable = list(self._unusable(pools))
        yield from unusable
        usable = {pool["name"]: pool["capabilities"] for pool in pools}
        for finding in unusable:
            del usable[finding.name]
        yield from self._newly_heeded_functions(usable)
        for number, volume_type in enumerate(types, 1):
            self._show(f"Trying volume type {number} of {len(types)}")
            yield from self._try(volume_type, usable)

    def _report(self, pools: list[Document], zones: Mapping[str, str]) -> None:
        """Cinder lists each pool as it was reported, with what it inherits from its back end."""
        by_backend = defaultdict(list)
        for pool in pools:
            backend, _, name = pool["name"].partition("#")
            by_backend[backend].append({**pool["capabilities"], "pool_name": name})
        completer = Completer(60, {"max_over_subscription_ratio": self._ratio}, False)
        now = datetime.datetime.now(datetime.timezone.utc)
        for backend, listed in by_backend.items():
            report = ServiceReport(backend, None, now, {"pools": listed})
            completer.complete(report, Backend(backend, None, zones.get(backend, "nova")), [])
            arguments = {"service_name": "volume", "host": backend}
            self._call(
                "update_service_capabilities", {**arguments, "capabilities": report.capabilities}
            )

    def _unusable(self, pools: list[Document]) -> Iterator[Incompatibility]:
        hosts = {host["name"]: host for host in self._call("get_hosts", {"kind": "volume"})}
        reasons = {
            entry["host"] or agent["host"]: entry["reason"]
            for agent in self._call("get_agents", {})
            for entry in agent["rejected"]
        }
        for name in sorted(pool["name"] for pool in pools):
            if name not in hosts:
                reason = reasons.get(name) or reasons.get(backend_of(name), "it is malformed")
                problem = f"would be left out: {reason}"
                yield Incompatibility("pool", name, problem, "Mend what its driver reports.")
            elif not hosts[name]["up"]:
                problem = "has the backend_state down, which only Billet heeds"
                yield Incompatibility("pool", name, problem, "Mend the back end, or disable it.")

    def _newly_heeded_functions(self, pools: Mapping[str, Document]) -> Iterator[Incompatibility]:
        """A pool's function may refuse other volumes than the small one that is tried."""
        names = sorted(name for name, listed in pools.items() if listed.get("filter_function"))
        if names and "DriverFilter" in self._billets_filters - self._cinders_filters:
            problem = f"is on only in Billet, and would heed the filter_function of {some(names)}"
            yield Incompatibility("filter", "DriverFilter", problem, _OWN_RULE)

    def _try(
        self, volume_type: Document, pools: Mapping[str, Document]
    ) -> Iterator[Incompatibility]:
        matched = "CapabilitiesFilter" in self._cinders_filters
        specs = (volume_type.get("extra_specs") or {}) if matched else {}
        names = sorted(name for name, capabilities in pools.items() if _suits(capabilities, specs))
        volume = {"size": 1, "project_id": "billet-check", "qos_specs": self._qos(volume_type)}
        volume |= {"status": "creating", "bootable": False, "multiattach": False}
        spec = {"volume_type": volume_type, "volume_properties": volume}
        item = items.from_spec(spec, "billet-check", 1, volume)
        try:
            lost = self._refusing(item, names) if names else {}
        except InvalidRequest as error:
            problem, cure = f"would be refused: {error}", "Change its extra specs."
            yield Incompatibility("volume type", volume_type["name"], problem, cure)
            return
        if lost:
            first, share = next(iter(lost)), f"{len(lost)} of its {len(names)} pools"
            problem = f"would lose {share} ({some(list(lost))}): {first} {lost[first]}"
            yield Incompatibility("volume type", volume_type["name"], problem, _OWN_RULE)

    def _refusing(self, item: items.Item, pools: list[str]) -> dict[str, str]:
        """Those of the pools that would not take an item even if empty, each with a reason."""
        request = {"items": [item | {"hints": {"force_hosts": pools}}], "ignore_capacity": True}
        (counts,) = self._call("explain", {"request": request})["items"]
        if counts["passed"] == len(pools):
            return {}
        request["items"], found = [item], {}
        for name in pools:
            (answer,) = self._call("explain_host", {"request": request, "host": name})["items"]
            by_filter = {entry["filter"]: entry["reason"] for entry in answer["reasons"]}
            refused_by_both = "DriverFilter" in self._cinders_filters.intersection(by_filter)
            if by_filter and not refused_by_both:
                found[name] = next(iter(by_filter.values()))
        return found

    def _pools(self) -> list[Document]:
        return list(self._get("/scheduler-stats/get_pools", "pools", detail=True))

    def _zones(self) -> dict[str, str]:
        services = self._get("/os-services", "services", binary="cinder-volume")
        return {service.get("cluster") or service["host"]: service["zone"] for service in services}

    def _types(self) -> Iterator[Document]:
        query = {"is_public": "None"}
        while page := self._get("/types", "volume_types", **query):
            yield from page
            query["marker"] = page[-1]["id"]

    def _qos(self, volume_type: Document) -> Document:
        qos_id = volume_type["qos_specs_id"]
        return dict(self._get(f"/qos-specs/{qos_id}", "qos_specs")["specs"]) if qos_id else {}

    def _get(self, path: str, key: str, **query: Any) -> Any:
        from keystoneauth1.exceptions import ClientException

        headers = {"OpenStack-API-Version": f"volume {VERSION}"}
        try:
            response = self._adapter.get(path, params=query, headers=headers, raise_exc=False)
        except (ClientException, OSError) as error:
            raise Unavailable(f"Cinder is unavailable: {safe_message(error)}") from None
        if response.status_code != 200:
            cure = auth.POLICY_CURE if response.status_code == 403 else ""
            raise NeedsOperator(f"Cinder answered {response.status_code} to GET {path}", cure)
        try:
            return response.json()[key]
        except (ValueError, LookupError, TypeError):
            raise Unavailable("Cinder's endpoint does not answer as Cinder") from None
