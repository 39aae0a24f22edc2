"""A fleet's request for one server, as nova-conductor would send it."""

from benchmarks.peers.nova_fleets import nova_object
from benchmarks.peers.nova_rows import PROJECT
from tests.support.openstack.nova_stubs import IMAGE

CONTEXT = {"user_id": PROJECT, "project_id": PROJECT, "is_admin": True, "roles": ["admin"]}
_UNSET = (
    *("availability_zone", "instance_group", "requested_destination"),
    *("ignore_hosts", "force_hosts", "force_nodes", "retry"),
)


def select_arguments(fleet, item, server, image_id):
    properties = nova_object("ImageMetaProps", "1.44", **item["image"])
    image = {key: IMAGE[key] for key in ("disk_format", "updated_at")}
    no_limits = dict.fromkeys(("numa_topology", "vcpu", "disk_gb", "memory_mb"))
    spec = nova_object(
        "RequestSpec",
        "1.15",
        **dict.fromkeys(_UNSET),
        instance_uuid=server,
        num_instances=1,
        project_id=PROJECT,
        user_id=PROJECT,
        flavor=_flavor(fleet, item),
        numa_topology=fleet.numa_topology(item),
        image=nova_object("ImageMeta", "1.8", id=image_id, **image, properties=properties),
        is_bfv=False,
        scheduler_hints={},
        requested_resources=[],
        limits=nova_object("SchedulerLimits", "1.0", **no_limits),
        pci_requests=nova_object("InstancePCIRequests", "1.1", requests=[]),
        request_level_params=nova_object("RequestLevelParams", "1.1"),
    )
    wanted = {"return_objects": True, "return_alternates": True}
    return {"spec_obj": spec, "instance_uuids": [server], **wanted}


def _flavor(fleet, item):
    given = fleet.flavor(item)
    given["extra_specs"] |= {f"trait:{name}": "required" for name in item["traits"]}
    names = {"id": 1, "name": "timed", "flavorid": "1"}
    return nova_object("Flavor", "1.2", **names, ephemeral_gb=0, swap=0, **given)
