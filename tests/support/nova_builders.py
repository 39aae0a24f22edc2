"""Nova's messages and API answers, cut down to the fields that matter."""

from oslo_config import cfg

from scheduler.nova import options
from scheduler.nova.fleet import NovaFleet, assemble
from scheduler.nova.provider_trees import ProviderTree
from scheduler.nova.translate.request import RequestSpec
from scheduler.options import register_rule_opts
from scheduler.rest.provider_cache import CachedProvider

GOLD = {"resources:CUSTOM_GOLD": "1", "resources:VCPU": "0", "resources:MEMORY_MB": "0"}
GOLD["resources:DISK_GB"] = "0"


def settings(**values):
    return configured(**values)[options.GROUP]


def configured(**values):
    """The options that decisions depend on, with these values in ``[nova]``."""
    conf = cfg.ConfigOpts()
    register_rule_opts(conf)
    options.register_opts(conf)
    for name, value in values.items():
        conf.set_override(name, value, options.GROUP)
    return conf


def versioned(**fields):
    return {"nova_object.name": "Any", "nova_object.version": "1.0", "nova_object.data": fields}


def spec(*arguments, **fields):
    return RequestSpec(spec_obj(*arguments, **fields), ["server"])


def spec_obj(extra_specs=None, properties=None, **fields):
    sizes = {"vcpus": 2, "memory_mb": 2048, "root_gb": 20, "ephemeral_gb": 0, "swap": 0}
    defaults = {
        "project_id": "blue",
        "flavor": versioned(**sizes, extra_specs=extra_specs or {}),
        "image": versioned(disk_format="qcow2", properties=versioned(**properties or {})),
    }
    return versioned(**defaults | fields)


def guest(dedicated=0, shared=2, memory=2048, pagesize=None):
    """A request's ``numa_topology``, with one cell."""
    cpus = range(dedicated + shared)
    sets = {"pcpuset": list(cpus[:dedicated]), "cpuset": list(cpus[dedicated:])}
    cell = versioned(id=0, memory=memory, pagesize=pagesize, **sets)
    return versioned(cells=[cell | {"nova_object.name": "InstanceNUMACell"}])


def pci_requests(tags, count=1, **fields):
    return versioned(requests=[versioned(count=count, spec=[tags], **fields)])


def hypervisor(name, service=None, **fields):
    return {
        "id": f"uuid-{name}",
        "hypervisor_hostname": name,
        "hypervisor_type": "QEMU",
        "hypervisor_version": 8002000,
        "state": "up",
        "status": "enabled",
        "service": {"host": service or name},
        "cpu_info": {"arch": "x86_64"},
        **fields,
    }


def provider(allocations=None, traits=(), reserved=0, **totals):
    totals = totals or {"VCPU": 8, "MEMORY_MB": 8192, "DISK_GB": 100}
    inventories = {name: {"total": total, "reserved": reserved} for name, total in totals.items()}
    return CachedProvider(1, inventories, traits, allocations or {})


def fleet(*aggregates, cells=None, **providers):
    """Hypervisors a to d, and gold nodes n1 and n2 of the service host ``metal``."""
    hypervisors = [hypervisor(name) for name in "abcd"]
    hypervisors += [hypervisor(name, "metal", hypervisor_type="ironic") for name in ("n1", "n2")]
    given = dict.fromkeys("abcd", provider()) | dict.fromkeys(("n1", "n2"), provider(CUSTOM_GOLD=1))
    by_uuid = {f"uuid-{name}": ProviderTree(entry) for name, entry in (given | providers).items()}
    nodes = assemble(hypervisors, by_uuid, aggregates, cells or {}, "nova")
    return NovaFleet(nodes, aggregates)
