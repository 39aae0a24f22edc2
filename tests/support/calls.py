"""A small running cloud, a valid call of each method on it, and ways to spoil such calls."""

import copy
import json

from tests.support.recording import Scheduler

UUID = "0f5c3f0e-6a52-4c0b-9d53-2f1f3c0a7e11"
CONFIG = {
    "filter_scheduler": {
        "volume_filters": [
            *("AvailabilityZoneFilter", "TraitsFilter", "CapabilitiesFilter", "DriverFilter"),
            *("AggregateInstanceExtraSpecsFilter", "NumInstancesFilter"),
        ],
        "volume_weighers": [
            *("CapacityWeigher", "AllocatedCapacityWeigher"),
            *("GoodnessWeigher", "VolumeNumberWeigher"),
        ],
    }
}
ODD_VALUES = [
    *(None, True, False, 0, -1, 1, 2, 1.5, -0.0, 1e-320, 2**31, 10**15, -(10**15), 10**400),
    *(1e308, float("inf"), float("-inf"), float("nan")),
    *("", " ", "0", "-1", "1e999", "nan", "inf", "٣", "auto", "unknown", "infinite", "down", "#"),
    *("@", "!", ":", ",", "%s", "{0}", "a\0b", "a\nb", "\ud800", "x" * 255, "x" * 5000, "9" * 5000),
    *("0001-01-01T00:00:00+23:59", "9999-12-31T23:59:59-23:59"),
    *(
        [],
        {},
        [None],
        [[]],
        [{}],
        [""],
        ["a", "a"],
        [0, 1],
        {"": ""},
        {"a": None},
        {"a": {"b": []}},
    ),
]
# Values that are right somewhere else.
KNOWN_NAMES = [
    *("volume", "baremetal", "compute", "DISK_GB", "VCPU", "CUSTOM_GOLD", "rack", "zone", "east"),
    *("good@lvm#p", "good@lvm", "good", "n1", "n2", UUID, "h1", "h2", "r1", "array", "spread"),
    *("held", "built", "moving", "node", "new", "affinity", "aggregate-soft-affinity"),
]
_COMMON = {"traits": ["CUSTOM_A"], "availability_zone": "east", "consumers": [], "down": False}
_REPORT = {"availability_zone": "east", "report_interval": 10, "part": [0, 1], "fallback": False}


def pool(name):
    return {
        **_COMMON,
        "pool_name": name,
        "total_capacity_gb": 1000,
        "free_capacity_gb": 900,
        "allocated_capacity_gb": 100,
        "provisioned_capacity_gb": 100,
        "reserved_percentage": 5,
        "thin_provisioning_support": True,
        "max_over_subscription_ratio": 2,
        "storage_protocol": "FC",
        "backend_state": "up",
        "disabled_reason": None,
        "filter_function": "volume.size < stats.free_capacity_gb",
        "goodness_function": "capabilities.total_volumes + stats.allocated_capacity_gb / 100",
        "total_volumes": 3,
        "disk": {"speed": 7200},
    }


def node(name, uuid=None):
    return {
        **_COMMON,
        "uuid": uuid,
        "name": name,
        "resource_class": "gold",
        "provision_state": "available",
        "power_state": "power off",
        "maintenance": False,
        "instance_uuid": None,
        "properties": {"capabilities": "boot_mode:uefi", "disk": {"speed": 7200}},
        "aggregates": {"row": "a"},
    }


def hypervisor(name):
    units = {"min_unit": 1, "max_unit": 64, "step_size": 1}
    vcpu = {"total": 64, "reserved": 2, "allocation_ratio": 2.0, "used": 0, **units}
    inventories = {"VCPU": vcpu, "MEMORY_MB": {"total": 4096}}
    return {
        **_COMMON,
        "name": name,
        "inventories": inventories,
        "capabilities": {"disk": {"speed": 7200}},
    }


def report(kind, agent, *entries):
    key = {"volume": "pools", "baremetal": "nodes", "compute": "hosts"}[kind]
    return {
        "service_name": kind,
        "host": agent,
        "capabilities": {**_REPORT, key: list(entries)},
        "timestamp": None,
        "cluster_name": None,
    }


def item(kind, *consumers, **rules):
    resources = {"volume": "DISK_GB", "baremetal": "CUSTOM_GOLD", "compute": "VCPU"}[kind]
    return {"consumers": list(consumers), "kind": kind, "resources": {resources: 1}, **rules}


def running_cloud(chance=None):
    scheduler = Scheduler(CONFIG)
    for arguments in (
        report("volume", "good@lvm", pool("p"), pool("q")),
        report("baremetal", "ironic", node("n1", UUID), node("n2"), node("n3")),
        report("compute", "nova", hypervisor("h1"), hypervisor("h2")),
    ):
        scheduler.update_service_capabilities(**arguments)
    scheduler.set_aggregate(name="r1", hosts=["good", "n1", "h1"], level="rack")
    scheduler.set_aggregate(name="array", hosts=["good", "odd"], metadata={"shared_capacity": True})
    scheduler.set_group(name="spread", policy="anti-affinity", max_per_domain=9, projects=["p1"])
    scheduler.set_group(name="empty", policy="affinity")
    items = [item("volume", "held", "built"), item("compute", "moving"), item("baremetal", "node")]
    scheduler.select_destinations(request={"items": items, "group": "spread", "owner": "me"})
    scheduler.confirm_claims(consumers=["built", "moving"])
    scheduler.move_claim(consumer="moving")
    scheduler.set_reservation(name="spare", request={"items": [item("volume", "slot")]})
    return scheduler


RULES = {
    "traits": ["CUSTOM_A", "!CUSTOM_B"],
    "extra_specs": {"capabilities:disk:speed": ">= 5400", "provisioning:type": "thin"},
    "image": {"os": "linux"},
    "availability_zone": ["east"],
    "project_id": "p1",
    "groups": ["spread"],
    "qos_specs": {"iops": 100},
    "volume": {"size": 1},
    "shared_resources": {},
    "hints": {
        "ignore_hosts": ["h9"],
        "force_hosts": [],
        "same_host": [],
        "different_host": ["node"],
    },
}
REQUEST = {
    "items": [
        item("volume", "new", "new2", **RULES, tenant_groups=["spread"]),
        item("compute", "new3", hints={"same_host": ["moving"]}),
        item("baremetal", "new4"),
    ],
    "group": "spread",
    "alternates": 2,
    "ttl": 60,
    "owner": "me",
}
METADATA = {
    "os": "linux",
    "availability_zone": "east",
    "max_instances_per_host": 5,
    "capacity_weight_multiplier": 2,
    "ram_weight_multiplier": 2,
    "shared_capacity": False,
    "aggregate_image_filter_strict_isolation": False,
    "filter_tenant_id": "p1",
    "trait:CUSTOM_A": "required",
}
_AGGREGATE = {"name": "r2", "hosts": ["n2", "h2"], "level": "rack", "metadata": METADATA}
_PAGE = {"limit": 5, "marker": "a"}
CALLS = {
    "update_service_capabilities": report("volume", "odd@lvm", pool("p")),
    "select_destinations": {"request": REQUEST},
    "explain": {"request": {**REQUEST, "ignore_capacity": False}},
    "explain_host": {"request": REQUEST, "host": "h1"},
    "get_capacity": {"request": {"items": [item("compute", "new", **RULES)]}, "by": "rack"},
    "get_decisions": {"consumer": "held", "limit": 2},
    "record_shadowed_requests": {
        "service": "nova",
        "requests": [
            {
                "id": "1",
                "time": "2026-03-01T12:00:00Z",
                "operation": "boot",
                "request_id": "req-1",
                "consumers": ["new"],
                "outcome": "ruled_out",
                "hosts": ["h1"],
                "billet_hosts": ["h2"],
                "reason": "h1 is disabled",
                "seconds": 0.01,
            }
        ],
        "notes": ["a note"],
    },
    "get_shadow_report": {
        "since": "2026-03-01",
        "until": "2026-03-02T00:00:00+01:00",
        "service": "nova",
        "limit": 2,
    },
    "get_history": {
        "project_id": None,
        "request_id": None,
        "consumer": "held",
        "host": "good@lvm#p",
        "aggregate": None,
        "group": None,
        "outcomes": ["placed"],
        "since": "2020-01-01T00:00Z",
        "until": "2200-01-01",
        "limit": 2,
        "marker": "9999999999999-1",
    },
    "get_event": {"event_id": 1},
    "get_host": {"name": "n1"},
    "find_claims": {
        "consumers": ["held"],
        "host": "good@lvm#p",
        "group": "spread",
        "state": "held",
        "owner": "me",
        "project_id": None,
        "aggregate": "r1",
        **_PAGE,
    },
    "confirm_claims": {"consumers": ["held", "node"], "hosts": {"node": "n1"}},
    "renew_claims": {"consumers": ["held", "moving"], "ttl": 5},
    "release_claims": {"consumers": ["held"], "owner": "me"},
    "move_claim": {
        "consumer": "built",
        "host": "good@lvm#q",
        "from_host": None,
        "force": True,
        "item": item("volume", "built", **RULES),
        "ttl": 5,
        "alternates": 1,
    },
    "move_claims": {
        "moves": [
            {"consumer": "built", "from_host": None, "host": "good@lvm#q"},
            {"consumer": "node", "from_host": "n1", "host": "n3"},
        ],
        "ttl": 5,
    },
    "get_survival": {"level": "rack", "marker": "r0"},
    "plan_moves": {"goal": {"drain": ["r1", "h2"]}, "max_moves": 5},
    "abort_move": {"consumer": "moving"},
    "resize_claim": {"consumer": "built", "resources": {"DISK_GB": 5}},
    "adopt_claims": {
        "claims": [
            {"consumer": "old", "host": "h1", "resources": {"VCPU": 1}, "owner": "me"}
            | {"kind": "compute", "unreported": True, **RULES}
        ]
    },
    "amend_claims": {
        "claims": [
            {"consumer": "moving", "host": "h1", "resources": {"VCPU": 2}}
            | {"groups": ["empty"], "image": {"os": "linux"}}
        ],
        "owner": "me",
    },
    "get_claims": {
        "project_id": "p1",
        "aggregate": "rack1",
        "consumers": ["held"],
        "host": "good@lvm#p",
        "group": "spread",
        "state": "held",
        "owner": "me",
        **_PAGE,
    },
    "get_hosts": {"kind": "volume", "name": None, **_PAGE},
    "get_agents": _PAGE,
    "get_status": {},
    "set_host": {"name": "n2", "enabled": False, "reason": "a fan"},
    "delete_host": {"name": "n3"},
    "set_aggregate": _AGGREGATE,
    "update_aggregate": {
        "name": "r1",
        "add_hosts": ["n2"],
        "remove_hosts": ["n1"],
        "metadata": METADATA,
        "enabled": True,
        "reason": "rewiring",
        "level": "rack",
    },
    "get_aggregates": {"name": "r1", **_PAGE},
    "delete_aggregate": {"name": "r1"},
    "apply_topology": {"aggregates": [_AGGREGATE], "prune": True, "dry_run": False, "add": False},
    "set_reservation": {
        "name": "kept",
        "request": REQUEST,
        "project_id": "p1",
        "ttl": 60,
        "slots": [
            {"name": "new", "host": "good@lvm#p"},
            {"name": "new2", "host": "good@lvm#q"},
            {"name": "new3", "host": "h1", "consumer": "moving"},
            {"name": "new4", "host": "n3"},
        ],
    },
    "get_reservations": {"name": None, **_PAGE},
    "delete_reservation": {"name": "spare"},
    "set_group": {
        "name": "empty",
        "policy": "aggregate-anti-affinity",
        "level": "rack",
        "max_per_domain": 2,
        "projects": ["p1"],
    },
    "get_groups": {"name": "spread", **_PAGE},
    "delete_group": {"name": "empty"},
    "get_summary": {"level": "rack", "group": "spread"},
    "get_node_names": {"hosts": ["n1", "h1"]},
    "check_request": {"request": REQUEST},
    "get_options": {},
    "audit": {},
    "get_snapshot": {"compressed": False},
}


def paths(value):
    """The way to each value inside a document."""
    if isinstance(value, dict | list):
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            yield (key,)
            yield from ((key, *rest) for rest in paths(value[key]))


def spoiled(chance, document, path=None):
    """A copy with one value replaced, dropped or put under another key."""
    document = json.loads(json.dumps(document))
    *way, last = path or chance.choice([*paths(document)] or [("extra",)])
    holder = document
    for key in way:
        holder = holder[key]
    value = copy.deepcopy(chance.choice(chance.choice([ODD_VALUES] * 3 + [KNOWN_NAMES])))
    how = chance.random()
    if how < 0.85 or (isinstance(holder, dict) and last not in holder):
        holder[last] = value
    elif how < 0.92 or isinstance(holder, list):
        del holder[last]
    else:
        holder[str(value)] = holder.pop(last)
    return document
