"""The rules of placement, stated as plainly as possible, and a search of every assignment."""

import dataclasses
import math
from collections import Counter

STRICT = "aggregate_image_filter_strict_isolation"
CAP = "max_instances_per_host"
TAGS = ("os", "tier")  # the only metadata keys that the generated fleets use as tags


@dataclasses.dataclass
class Host:
    kind: str
    entry: dict  # as reported
    up: bool = True
    listed: bool = True
    enabled: bool = True
    aggregates: list = dataclasses.field(default_factory=list)


@dataclasses.dataclass
class Claim:
    host: str
    item: dict
    confirmed: bool = False
    adopted: bool = False  # so a pool's figures include it
    moving_to: str | None = None

    @property
    def hosts(self):
        return [self.host, self.moving_to] if self.moving_to else [self.host]


@dataclasses.dataclass
class Cloud:
    options: dict = dataclasses.field(default_factory=dict)
    hosts: dict = dataclasses.field(default_factory=dict)
    aggregates: dict = dataclasses.field(default_factory=dict)
    groups: dict = dataclasses.field(default_factory=dict)
    claims: dict = dataclasses.field(default_factory=dict)

    def without(self, consumer):
        others = {name: claim for name, claim in self.claims.items() if name != consumer}
        return dataclasses.replace(self, claims=others)

    def aggregates_of(self, host):
        return self.hosts[host].aggregates

    def values(self, host, key):
        metadata = (self.aggregates[name]["metadata"] for name in self.aggregates_of(host))
        return {value for each in metadata if key in each for value in each[key].split(",")}

    def zone(self, host):
        zones = self.values(host, "availability_zone")
        return zones.pop() if zones else self.hosts[host].entry.get("availability_zone")

    def domains(self, group, host):
        if not group["policy"].startswith("aggregate-"):
            return {host}
        level = group.get("level")
        return {a for a in self.aggregates_of(host) if level in (None, self.aggregates[a]["level"])}

    def sharers(self, pool):
        """The pool, and those whose claims count against it."""
        shared = {
            a
            for a in self.aggregates_of(pool)
            if "shared_capacity" in self.aggregates[a]["metadata"]
        }
        pools = (name for name, host in self.hosts.items() if host.kind == "volume")
        return {pool, *(name for name in pools if shared.intersection(self.aggregates_of(name)))}

    def members(self, group):
        return [claim for claim in self.claims.values() if group in claim.item.get("groups", ())]


def consumers_of(items):
    return {consumer: item for item in items for consumer in item["consumers"]}


def search(cloud, items):
    """Some valid plan, as consumer to host, or None if there is none."""
    wanted = consumers_of(items)
    order = list(wanted)
    choices = {
        consumer: [host for host in cloud.hosts if suits(cloud, item, host)]
        for consumer, item in wanted.items()
    }

    def extend(plan):
        if _crowding(cloud, wanted, plan):  # further picks cannot mend that
            return None
        if len(plan) == len(order):
            return None if _separation(cloud, wanted, plan) else plan
        consumer = order[len(plan)]
        plans = (extend({**plan, consumer: host}) for host in choices[consumer])
        return next(filter(None, plans), None)

    return extend({}) if all(choices.values()) else None


def fault(cloud, items, plan):
    """The first rule that a whole plan breaks, or None."""
    wanted = consumers_of(items)
    if plan.keys() != wanted.keys():
        return "it is not for the request's consumers"
    for consumer, host in plan.items():
        if not suits(cloud, wanted[consumer], host):
            return f"{host} does not suit {consumer}"
    return _crowding(cloud, wanted, plan) or _separation(cloud, wanted, plan)


def hosts_for(cloud, item, consumer):
    """Every host that could take one consumer of an item."""
    alone = [{**item, "consumers": [consumer]}]
    return [host for host in cloud.hosts if not fault(cloud, alone, {consumer: host})]


def destinations(cloud, consumer):
    """Every host that a claim could be moved to by name."""
    claim = cloud.claims[consumer]
    hints = {k: v for k, v in claim.item.get("hints", {}).items() if not k.endswith("_hosts")}
    hosts = hosts_for(cloud.without(consumer), {**claim.item, "hints": hints}, consumer)
    return [host for host in hosts if host not in claim.hosts]


def suits(cloud, item, name):
    """The rules that do not depend on any claim."""
    host, hints = cloud.hosts[name], item.get("hints", {})
    traits = item.get("traits", ())
    tenants = cloud.values(name, "filter_tenant_id")
    protocol = item.get("extra_specs", {}).get("storage_protocol")
    return (
        host.kind == item["kind"]
        and host.up
        and host.listed
        and host.enabled
        and all(cloud.aggregates[a]["enabled"] for a in cloud.aggregates_of(name))
        and name in hints.get("force_hosts", [name])
        and name not in hints.get("ignore_hosts", ())
        and _offers(host, item["resources"])
        and all((t.lstrip("!") in host.entry["traits"]) != t.startswith("!") for t in traits)
        and protocol in (None, host.entry.get("storage_protocol"))
        and in_zone(cloud, item, name)
        and (not tenants or item.get("project_id") in tenants)
        and (host.kind == "volume" or takes_image(cloud, name, item.get("image", {})))
    )


def in_zone(cloud, item, host):
    return cloud.zone(host) in item.get("availability_zone", [cloud.zone(host)])


def takes_image(cloud, host, image):
    fence = cloud.values(host, "exclusive_image:licence")
    fenced = {a["metadata"].get("exclusive_image:licence") for a in cloud.aggregates.values()}
    licence = image.get("licence")
    if (fence or (licence and licence in fenced)) and licence not in fence:
        return False
    settings = cloud.values(host, STRICT)
    strict = "true" in settings if settings else cloud.options.get(STRICT, False)
    for key in TAGS:
        if not any(key in aggregate["metadata"] for aggregate in cloud.aggregates.values()):
            continue
        wanted, offered = image.get(key), cloud.values(host, key)
        if wanted and offered:
            if wanted not in offered:
                return False
        elif (wanted or offered) and strict:
            return False
    return True


def _offers(host, resources):
    if host.kind == "baremetal":
        return resources == {f"CUSTOM_{host.entry['resource_class'].upper()}": 1}
    if host.kind == "volume":
        return True
    inventories = host.entry["inventories"]
    return all(
        name in inventories
        and inventories[name].get("min_unit", 1) <= n <= inventories[name].get("max_unit", n)
        and n % inventories[name].get("step_size", 1) == 0
        for name, n in resources.items()
    )


def _crowding(cloud, wanted, plan):
    """The rules that are broken by too many consumers being together."""
    picks = {consumer: Claim(host, wanted[consumer]) for consumer, host in plan.items()}
    after = dataclasses.replace(cloud, claims={**cloud.claims, **picks})
    for consumer, host in plan.items():
        item = wanted[consumer]
        there = {c for c, claim in after.claims.items() if host in claim.hosts}
        caps = [int(value) for value in cloud.values(host, CAP)] or [cloud.options.get(CAP)]
        if len(there) > (min(caps) or math.inf):
            return f"{host} is over its cap"
        if (there - {consumer}).intersection(item.get("hints", {}).get("different_host", ())):
            return f"{consumer} breaks different_host"
        for name in item.get("groups", ()):
            if _too_many(after, name, host):
                return f"{consumer} breaks group {name}"
    # Picks are made one at a time, in any order. The last must fit beside all the others.
    while picks:
        last = next((c for c in picks if _fits(after, picks[c])), None)
        if last is None:
            return f"no room for {sorted(picks)}"
        del picks[last], after.claims[last]
    return None


def _too_many(cloud, name, host):
    group = cloud.groups[name]
    if "anti" not in group["policy"] or "soft" in group["policy"]:
        return False
    domains = cloud.domains(group, host)
    if not domains:
        return bool(group.get("level"))
    counts = Counter(
        domain
        for member in cloud.members(name)
        for domain in set().union(*(cloud.domains(group, h) for h in member.hosts))
    )
    return any(counts[domain] > group.get("max_per_domain", 1) for domain in domains)


def _fits(cloud, claim):
    """Whether a claim that ``cloud`` already has is within its host's capacity."""
    host = cloud.hosts[claim.host]
    there = [other for other in cloud.claims.values() if claim.host in other.hosts]
    if host.kind == "baremetal":
        return len(there) == 1 and not host.entry["maintenance"]
    if host.kind == "compute":
        return all(
            sum(other.item["resources"].get(name, 0) for other in there)
            <= (stock["total"] - stock["reserved"]) * stock["allocation_ratio"]
            for name, stock in host.entry["inventories"].items()
            if name in claim.item["resources"]
        )
    sharers = cloud.sharers(claim.host)
    unreported = sum(
        other.item["resources"]["DISK_GB"]
        for other in cloud.claims.values()
        for pool in other.hosts[other.adopted :]
        if pool in sharers
    )
    return unreported <= _pool_room(host.entry, claim.item)


def _pool_room(pool, item):
    total = pool["total_capacity_gb"]
    usable = total - math.floor(total * (pool["reserved_percentage"] / 100))
    thick = item.get("extra_specs", {}).get("provisioning:type") == "thick"
    if pool["thin_provisioning_support"] and not thick:
        return usable * pool["max_over_subscription_ratio"] - pool["provisioned_capacity_gb"]
    return min(pool["free_capacity_gb"], usable - pool["provisioned_capacity_gb"])


def _separation(cloud, wanted, plan):
    """The rules that are broken by consumers being apart."""
    for consumer, item in wanted.items():
        others = set(item.get("hints", {}).get("same_host", ())) - {consumer}
        hosts = [plan[c] for c in others if c in plan]
        hosts += [host for c in others if c in cloud.claims for host in cloud.claims[c].hosts]
        if others and plan[consumer] not in hosts:
            return f"{consumer} breaks same_host"
    for name, group in cloud.groups.items():
        joining = [plan[c] for c, item in wanted.items() if name in item.get("groups", ())]
        hard_affinity = group["policy"] in ("affinity", "aggregate-affinity")
        if joining and hard_affinity and not _together(cloud, name, joining):
            return f"group {name} is split"
    return None


def _together(cloud, name, joining):
    group, members = cloud.groups[name], cloud.members(name)
    chosen = [cloud.domains(group, host) for host in joining]
    homes = chosen
    if members:
        # A newcomer must be with the others whether their moves are confirmed or aborted.
        now, then = (
            set().union(*(cloud.domains(group, m.hosts[end]) for m in members)) for end in (0, -1)
        )
        homes = [now & then]
    return all(chosen) and any(all(domains <= home for domains in chosen) for home in homes)
