"""Figures, times and Billet's terms, as a visitor reads them."""

import datetime
from collections.abc import Mapping, Sequence
from typing import Any

from scheduler import summaries
from scheduler.model import sizes
from scheduler.model.shadow import parse_time
from scheduler.model.text import steps
from scheduler.rpc.results import Amounts, Group, Ranked

KINDS = {"compute": "Hypervisors", "baremetal": "Bare metal nodes", "volume": "Storage pools"}
KIND = {"compute": "hypervisor", "baremetal": "node", "volume": "pool"}
CONSUMER = {"compute": "virtual machine", "baremetal": "bare metal server", "volume": "volume"}
RESOURCES = {
    "nodes": "Nodes",
    "volume GB": "Volumes",
    "VCPU": "VCPUs",
    "MEMORY_MB": "Memory",
    "DISK_GB": "Disk",
}
_NOUNS = {"MEMORY_MB": "RAM", "DISK_GB": "disk"}
_UNITS = ["MB", "GB", "TB", "PB"]
PARTS = {
    "allocations": "Providers",
    "mappings": "Request groups",
    "request_groups": "By request group",
    "numa_cells": "NUMA cells",
    "pci": "PCI devices",
    "pci_pools": "PCI devices",
}

# The colour and sign of each state of a host, claim or event. Any other is plain.
TONES = {
    word: tone
    for tone, words in {
        "good": "up confirmed placed enabled moved",
        "warn": "held moving lapsed aborted",
        "bad": "down error refused",
        "planned": "disabled maintenance cleaning unavailable",
    }.items()
    for word in words.split()
}

# Why a filter removes a host. One that is not here, such as a plug-in's, is shown by name alone.
FILTERS = {
    "AffinityFilter": "Not the host of the group's other members",
    "AggregateAffinityFilter": "Not in the rack or aggregate of the group's other members",
    "AggregateAntiAffinityFilter": "Their rack or aggregate has its share of the group",
    "AggregateImagePropertiesIsolation": "Kept for other images",
    "AggregateInstanceExtraSpecsFilter": "Their aggregates do not match the extra specs",
    "AggregateIoOpsFilter": "Too many builds or moves under way",
    "AggregateMultiTenancyIsolation": "Kept for other projects",
    "AggregateNumInstancesFilter": "At their limit of servers",
    "AggregateRequiredTraitsFilter": "Kept for requests with certain traits",
    "AggregateTypeAffinityFilter": "Kept for other flavors",
    "AntiAffinityFilter": "Already have their share of the group",
    "AvailabilityZoneFilter": "In another zone",
    "CapabilitiesFilter": "Do not match the extra specs",
    "CapacityFilter": "Not enough free room",
    "ComputeCapabilitiesFilter": "Do not match the extra specs",
    "DifferentHostFilter": "Have a consumer that the request avoids",
    "DriverFilter": "Refused by their own filter function",
    "EnabledFilter": "Disabled",
    "ForceHostsFilter": "Not among the hosts that the request names",
    "IgnoreHostsFilter": "Among the hosts that the request rules out",
    "ImageFenceFilter": "Kept for other images",
    "ImagePropertiesFilter": "Cannot run the image",
    "IoOpsFilter": "Too many builds or moves under way",
    "IsolatedHostsFilter": "On the other side of image isolation",
    "JsonFilter": "Do not match the request's query",
    "MetricsFilter": "Do not report a required metric",
    "NumInstancesFilter": "At their limit of consumers",
    "PartsFilter": "Lack the NUMA cells or devices",
    "PlacementFilter": "Ruled out by Placement",
    "ResourceClassFilter": "Do not offer the resource class",
    "SameHostFilter": "Lack the consumer that the request joins",
    "SimpleCIDRAffinityFilter": "In another subnet",
    "TraitsFilter": "Do not match the traits",
    "UpFilter": "Down",
}

# What a weigher prefers.
WEIGHERS = {
    "AllocatedCapacityWeigher": "allocated space",
    "BuildFailureWeigher": "failed builds",
    "CPUWeigher": "free VCPUs",
    "CapacityWeigher": "free space",
    "DiskWeigher": "free disk",
    "FreeResourcesWeigher": "free resources",
    "GoodnessWeigher": "the pool's goodness function",
    "IoOpsWeigher": "builds and moves under way",
    "NumInstancesWeigher": "the number of servers",
    "RAMWeigher": "free memory",
    "VolumeNumberWeigher": "the number of volumes",
}


def number(amount: float | None) -> str:
    """Rounded down, so that what is shown as free does fit."""
    return "unknown" if amount is None else f"{amount // 1:,.0f}"


def count_of(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def size(amount: float | None, resource: str) -> str:
    """An amount, in a unit that keeps it short: ``8 GB`` for 8192 of MEMORY_MB."""
    unit = "GB" if resource == summaries.VOLUME_GB else sizes.unit_of(resource)
    if amount is None or unit is None:
        return number(amount)
    for larger in _UNITS[_UNITS.index(unit) + 1 :]:
        if amount < 1024 or (amount < 10_000 and amount % 1024):
            break
        amount, unit = amount / 1024, larger
    shown = f"{amount * 10 // 1 / 10:.1f}".removesuffix(".0") if amount < 100 else number(amount)
    return f"{shown}\u00a0{unit}"


def amounts(resources: Mapping[str, float | None] | None) -> str:
    """``4 VCPU, 8 GB RAM, 40 GB disk``."""
    return ", ".join(
        f"{size(amount, name)}\u00a0{_NOUNS.get(name, name)}"
        for name, amount in (resources or {}).items()
    )


def seconds_since(time: str) -> float:
    return (datetime.datetime.now(datetime.timezone.utc) - parse_time(time, "time")).total_seconds()


def why_it_won(ranking: Sequence[Ranked], labels: Sequence[str]) -> str:
    """Compare a decision's winner with the runner-up. ``labels`` name the ranking's hosts."""
    if len(ranking) == 1:
        return f"No other host was weighed against {labels[0]}."
    winner, second = ranking[:2]
    if winner["weight"] == second["weight"]:
        return f"{labels[0]} and {labels[1]} weighed the same, so either would have done."
    if winner["weight"] < second["weight"]:
        return (
            f"{labels[0]} weighed less than {labels[1]}. Weight is not all: a scheduler may pick "
            "at random among the best, and a host's place in a group or a batch can come first."
        )
    own, other = winner.get("shares", {}), second.get("shares", {})
    leads = {name: own.get(name, 0) - other.get(name, 0) for name in {**own, **other}}
    sentence = f"{labels[0]} outweighed {labels[1]}"
    if not leads:
        return f"{sentence}."
    weigher = max(leads, key=leads.__getitem__)
    what = f"{WEIGHERS[weigher]} ({weigher})" if weigher in WEIGHERS else weigher
    return f"{sentence}. What counted most for it was {what}."


def group_rule(group: Group) -> str:
    """``At most 1 member in each rack``."""
    policy = group["policy"]
    place = (group["level"] or "aggregate") if policy.startswith("aggregate-") else "host"
    within = "on" if place == "host" else "in"
    return {
        "affinity": f"All members {within} one {place}",
        "anti-affinity": (
            f"At most {count_of(group['max_per_domain'], 'member')} {within} each {place}"
        ),
        "soft-affinity": f"Members {within} one {place} where there is room",
        "soft-anti-affinity": f"Members each {within} a different {place} where there is room",
    }[policy.removeprefix("aggregate-")]


def percent(share: float | None) -> str:
    return "unknown" if share is None else f"{steps(share, 100)}%"


def is_nearly_full(host: Mapping[str, Any]) -> bool:
    """A node that is in use is full, which is as it should be."""
    return host["kind"] != "baremetal" and (host["fullness"] or 0) > summaries.NEARLY_FULL


def cell_classes(host: Mapping[str, Any]) -> str:
    """The stylesheet's classes for a host's square: its state, or if it is up, its fullness."""
    if host["state"] != "up":
        return TONES.get(host["state"], "plain")
    if host["fullness"] is None:
        return "plain"
    return f"f{steps(host['fullness'], 10)}{' nearly-full' if is_nearly_full(host) else ''}"


def host_status(host: Mapping[str, Any]) -> str:
    """The same in words."""
    if host["state"] != "up":
        return str(host["state"])
    if host["kind"] == "baremetal":
        return "reserved" if host.get("reserved") else "in use" if host["fullness"] else "free"
    return "size unknown" if host["fullness"] is None else f"{percent(host['fullness'])} full"


def fullest_resource(capacity: Mapping[str, Amounts]) -> tuple[str, float | None]:
    """The resource that will run out first, and its used share."""
    shares = {name: summaries.used_share(amounts) for name, amounts in capacity.items()}
    name = max(shares, key=lambda name: shares[name] or 0, default="")
    return RESOURCES.get(name, name), shares.get(name)
