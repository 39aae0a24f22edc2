"""Builds the profiles from the ``[filter_scheduler]`` options and whatever overrides them."""

import dataclasses
import logging
import math
import random
from collections.abc import Mapping
from typing import Any

from oslo_config import cfg

from scheduler import files
from scheduler.common.plugins import load_class
from scheduler.common.profile_options import FILTER_SCHEDULER_OPTS
from scheduler.engine.context import Profile
from scheduler.engine.filters import Filter, hints, status
from scheduler.engine.filters.capacity import CapacityFilter
from scheduler.engine.filters.compute_capabilities import ComputeCapabilitiesFilter
from scheduler.engine.filters.num_instances import AggregateNumInstancesFilter
from scheduler.engine.filters.placement import PlacementFilter
from scheduler.engine.filters.resource_class import ResourceClassFilter
from scheduler.engine.weights import Weigher, resources, soft_groups
from scheduler.engine.weights.best_fit import BestFitWeigher
from scheduler.model import fields
from scheduler.model.errors import BadInput
from scheduler.model.host import KINDS
from scheduler.model.text import printable, quoted

LOG = logging.getLogger(__name__)

# No configuration can turn these off: without them Billet could double-book, or ignore a request.
_FIRST = (
    status.UpFilter,
    status.EnabledFilter,
    hints.ForceHostsFilter,
    hints.IgnoreHostsFilter,
    ResourceClassFilter,
)
_LAST = (hints.SameHostFilter, hints.DifferentHostFilter, CapacityFilter, PlacementFilter)
# Nova's and Cinder's configurations use these names for checks that Billet always makes.
_BUILT_IN = {
    *(built_in.__name__ for built_in in (*_FIRST, *_LAST)),
    *("AllHostsFilter", "ComputeFilter", "SameBackendFilter", "DifferentBackendFilter"),
    *("NUMATopologyFilter", "PciPassthroughFilter"),
    *("ServerGroupAffinityFilter", "ServerGroupAntiAffinityFilter"),
    *("ServerGroupSoftAffinityWeigher", "ServerGroupSoftAntiAffinityWeigher"),
}
# With ``nova_semantics``, these take the place of what their names otherwise stand for.
_AS_NOVA: dict[str, type] = {
    plugin.__name__: plugin
    for plugin in (
        AggregateNumInstancesFilter,
        ComputeCapabilitiesFilter,
        soft_groups.ServerGroupSoftAffinityWeigher,
        soft_groups.ServerGroupSoftAntiAffinityWeigher,
    )
}
# ``compute_strategy = pack`` replaces these, but not a plug-in that subclasses one.
_RESOURCE_WEIGHERS = (
    resources.RAMWeigher,
    resources.CPUWeigher,
    resources.DiskWeigher,
    resources.FreeResourcesWeigher,
)
_OPTS = {opt.dest: opt for opt in FILTER_SCHEDULER_OPTS}


class ProfileSource:
    """Follows the options and ``scheduler_json_config_location``, keeping the last good values.

    ``named`` has, by name, the options in which each further profile differs from the first.
    """

    def __init__(
        self,
        conf: cfg.ConfigOpts,
        chance: random.Random | None = None,
        named: Mapping[str, Mapping[str, Any]] | None = None,
    ) -> None:
        self._conf = conf
        self._named = named or {}
        self._chance = chance or random.Random()
        self.overrides: dict[str, Any] = {}
        self.problem: str | None = None  # This says why the file cannot be used, while it cannot.
        self.profile = self._build({}, self._named)
        self.refresh()

    def refresh(self) -> None:
        """Read the file again. Raises BadInput only if the options themselves are bad."""
        path = self._conf.scheduler_json_config_location
        try:
            overrides = _read_overrides(path) if path else {}
            self._use(overrides)
            self.problem = None
        except BadInput as error:
            if str(error) != self.problem:
                self.problem = str(error)
                LOG.error("Keeping the last good options: %s", printable(error))
            self._use(self.overrides)

    def set_named(self, named: Mapping[str, Mapping[str, Any]]) -> None:
        """Replace the further profiles. If one is bad this raises BadInput, and changes nothing."""
        if named != self._named:
            self.profile, self._named = self._build(self.overrides, named), named

    def _use(self, overrides: dict[str, Any]) -> None:
        if {**self._conf.filter_scheduler, **overrides} != self.profile.options:
            self.profile = self._build(overrides, self._named)
            LOG.info("The [filter_scheduler] options have changed; overridden: %s", overrides)
        self.overrides = overrides

    def _build(
        self, overrides: Mapping[str, Any], named: Mapping[str, Mapping[str, Any]]
    ) -> Profile:
        options = {**self._conf.filter_scheduler, **overrides}
        others = {name: _make({**options, **own}, self._chance) for name, own in named.items()}
        profile = dataclasses.replace(_make(options, self._chance), named=others)
        return _with_second_instances(profile)


def _make(options: Mapping[str, Any], chance: random.Random) -> Profile:
    for name, value in {**options, **options["weight_multipliers"]}.items():
        if isinstance(value, float) and math.isnan(value):  # NaN passes oslo.config's bounds.
            raise BadInput(f"[filter_scheduler] {printable(name)} must be a number")
    filters, weighers = {}, {}
    for kind in KINDS:
        chosen = _plugins(options, kind, "filters", Filter)
        first = [built_in(options) for built_in in _FIRST]
        last = [built_in(options) for built_in in _LAST]
        filters[kind] = [*first, *chosen, *last]
        weighers[kind] = _plugins(options, kind, "weighers", Weigher)
    if options["compute_strategy"] == "pack":
        others = [each for each in weighers["compute"] if type(each) not in _RESOURCE_WEIGHERS]
        weighers["compute"] = [BestFitWeigher(options), *others]
    elif not options["nova_semantics"]:
        _warn_of_mixed_signs(weighers["compute"], options)
    shuffler = chance if options["shuffle_best_same_weighed_hosts"] else None
    subset, seconds = options["host_subset_size"], options["search_time_limit"]
    return Profile(filters, weighers, subset, seconds, options, chance, shuffler)


def _with_second_instances(profile: Profile) -> Profile:
    """Make the slow questions' plug-ins now, since a constructor may read a file that changes."""
    if not profile.has_third_party_plugins:
        return profile
    try:
        profile.for_snapshots()
    except Exception as error:
        LOG.warning(
            "Placements will wait for audits and other slow questions, because a second instance "
            "of a filter or weigher cannot be made: %s",
            printable(repr(error)),
        )
        return dataclasses.replace(profile, may_use_snapshots=False)
    return profile


def _warn_of_mixed_signs(weighers: list[Weigher], options: Mapping[str, Any]) -> None:
    """Nova has no multiplier for other classes, so its way to stack still spreads GPUs here."""
    names = [each.multiplier_name for each in weighers if type(each) in _RESOURCE_WEIGHERS]
    stacking = [name for name in names if options[name] < 0]
    spreading = [name for name in names if options[name] > 0]
    if stacking and spreading:
        LOG.warning(
            "The signs of the [filter_scheduler] multipliers disagree: servers are stacked by %s, "
            "but spread by %s. To stack by every resource class, set compute_strategy = pack",
            ", ".join(stacking),
            ", ".join(spreading),
        )


def _read_overrides(path: str) -> dict[str, Any]:
    document = files.read_document(path)
    if not isinstance(document, dict):
        raise BadInput(f"{path} must hold a mapping of [filter_scheduler] options")
    overrides = {}
    for name, value in document.items():
        if name not in _OPTS:
            raise BadInput(f"{path}: there is no option {quoted(name)}{fields.guess(name, _OPTS)}")
        if value is not None:
            overrides[name] = typed(_OPTS[name], value, f"{path}: {name}")
    return overrides


def typed_options(value: object, field: str) -> dict[str, Any]:
    """Check and convert a JSON mapping of ``[filter_scheduler]`` options."""
    given = fields.record(value, field, _OPTS)
    return {name: typed(_OPTS[name], entry, f"{field}.{name}") for name, entry in given.items()}


def typed(opt: cfg.Opt, value: Any, field: str) -> Any:
    """Convert a JSON value to an option's type, as if it were text in a configuration file."""
    if isinstance(value, list):
        value = ",".join(map(str, value))
    elif isinstance(value, dict):
        value = ",".join(f"{key}:{entry}" for key, entry in value.items())
    try:
        return opt.type(str(value))
    except ValueError as error:
        raise BadInput(f"{field} is not valid: {printable(error)}") from None


def _plugins(options: Mapping[str, Any], kind: str, role: str, base: type) -> list[Any]:
    made = {}
    option = f"{kind}_{role}"
    as_nova = _AS_NOVA if options["nova_semantics"] and kind != "volume" else {}
    field = f"[filter_scheduler] {option}"
    for name in options[option]:
        plugin = as_nova.get(name)
        if plugin and not issubclass(plugin, base):
            continue
        if plugin or (name and name not in _BUILT_IN):
            plugin = plugin or load_class(f"billet.{role}", name, field, base)
            try:
                made[plugin] = plugin(options)
            except Exception as error:
                problem = error if isinstance(error, BadInput) else f"{name} failed: {error!r}"
                raise BadInput(f"{field}: {printable(problem)}") from None
    return list(made.values())
