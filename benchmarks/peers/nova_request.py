"""A fleet's request for one node, as nova-conductor would send it."""

from benchmarks.peers.nova_rows import PROJECT
from tests.support.openstack.nova_stubs import IMAGE

CONTEXT = {"user_id": PROJECT, "project_id": PROJECT, "is_admin": True, "roles": ["admin"]}
_UNSET = (
    *("numa_topology", "availability_zone", "instance_group", "requested_destination"),
    *("ignore_hosts", "force_hosts", "force_nodes", "retry"),
)


def select_arguments(item, server, image_id):
    properties = _object("ImageMetaProps", "1.44", **item["image"])
    image = {key: IMAGE[key] for key in ("disk_format", "updated_at")}
    no_limits = dict.fromkeys(("numa_topology", "vcpu", "disk_gb", "memory_mb"))
    spec = _object(
        "RequestSpec",
        "1.15",
        **dict.fromkeys(_UNSET),
        instance_uuid=server,
        num_instances=1,
        project_id=PROJECT,
        user_id=PROJECT,
        flavor=_flavor(item),
        image=_object("ImageMeta", "1.8", id=image_id, **image, properties=properties),
        is_bfv=False,
        scheduler_hints={},
        requested_resources=[],
        limits=_object("SchedulerLimits", "1.0", **no_limits),
        pci_requests=_object("InstancePCIRequests", "1.1", requests=[]),
        request_level_params=_object("RequestLevelParams", "1.1"),
    )
    wanted = {"return_objects": True, "return_alternates": True}
    return {"spec_obj": spec, "instance_uuids": [server], **wanted}


def _flavor(item):
    resources = {"VCPU": 0, "MEMORY_MB": 0, "DISK_GB": 0, **item["resources"]}
    specs = {f"resources:{name}": str(amount) for name, amount in resources.items()}
    specs |= {f"trait:{name}": "required" for name in item["traits"]}
    sizes = {"vcpus": 64, "memory_mb": 262144, "root_gb": 900, "ephemeral_gb": 0, "swap": 0}
    return _object("Flavor", "1.2", id=1, name="metal", flavorid="1", extra_specs=specs, **sizes)


def _object(kind, version, /, **fields):
    parts = {"name": kind, "namespace": "nova", "version": version, "data": fields}
    return {f"nova_object.{key}": value for key, value in parts.items()}
