"""Runs Nova's own filters and weighers on the cases in a file, with no server and no database.

    python -m nova_verdicts CASES ANSWERS

Each answer also has what Nova would send and store for its case, so that Billet reads the same
request and the same rows. Placement is stood in for by arithmetic on the hosts' own providers.
"""

import contextlib
import json
import sys
import types
from unittest import mock

import nova.conf
from nova import context, objects, rpc
from nova.notifications.objects import request_spec as spec_payloads
from nova.pci import request as pci_request
from nova.scheduler import host_manager, manager
from nova.scheduler import utils as scheduler_utils
from nova.virt import hardware
from oslo_serialization import jsonutils
from oslo_utils import timeutils

CONF = nova.conf.CONF


def main(cases_path, answers_path):
    objects.register_all()
    with contextlib.ExitStack() as stack:
        for target in (
            "nova.scheduler.host_manager.HostManager.refresh_cells_caches",
            "nova.scheduler.host_manager.HostManager._init_aggregates",
            "nova.scheduler.host_manager.HostManager._init_instance_info",
            "nova.objects.CellMapping.get_by_uuid",
            "nova.objects.InstanceList.fill_metadata",
            "nova.context.target_cell",
            "nova.context.get_admin_context",
            "nova.rpc.NOTIFIER",
        ):
            stack.enter_context(mock.patch(target))
        stack.enter_context(mock.patch.object(hardware, "numa_fit_instance_to_host", mended_fit()))
        with open(cases_path) as cases, open(answers_path, "w") as answers:
            for line in cases:
                print(jsonutils.dumps(answer(json.loads(line))), file=answers)


class Forgetful(set):
    def add(self, entry):
        pass


def mended_fit():
    """Nova's NUMA fit, less two defects that now and then refuse a guest that fits.

    The fit overwrites a guest cell as it goes. So its two caches, which are the only sets that it
    makes, get wrong keys. And "large" or "any" pages become the size of the first host cell tried.
    """
    fit, fit_cell = hardware.numa_fit_instance_to_host, hardware._numa_fit_instance_cell

    def fit_copy(host_cell, guest_cell, *arguments):
        return fit_cell(host_cell, guest_cell.obj_clone(), *arguments)

    names = vars(hardware) | {"set": Forgetful, "_numa_fit_instance_cell": fit_copy}
    return types.FunctionType(fit.__code__, names, None, fit.__defaults__)


def answer(case):
    CONF([], default_config_files=[case["conf_path"]], default_config_dirs=[])
    CONF.set_override("notification_format", "both", "notifications")
    nodes = {host["name"]: compute_node(host) for host in case["hosts"]}
    request = case["request"]
    spec = request_spec(case, request["servers"])
    found = {
        "spec": spec.obj_to_primitive(),
        "rows": {name: row(node) for name, node in nodes.items()},
        "notifications": notifications(spec.obj_clone()),
        "weights": weigh(host_manager.HostManager(), candidates(case, nodes, spec), spec),
    }
    if "batch" in request:
        spec = request_spec(case, request["batch"])
        found["batch_spec"] = spec.obj_to_primitive()
        found["batch"] = place_in_turn(candidates(case, nodes, spec), spec, request["batch"])
    return json.loads(jsonutils.dumps(found))


def weigh(hosts, states, spec, index=0):
    """The weight of each host that passes, best first."""
    passed = list(hosts.get_filtered_hosts(states, spec, index) or ())
    return {each.obj.nodename: each.weight for each in hosts.get_weighed_hosts(passed, spec)}


def place_in_turn(states, spec, servers):
    """The weights for each server of a batch, once those before it have taken the best host."""
    hosts, turns = host_manager.HostManager(), []
    for index, server in enumerate(servers):
        spec.instance_uuid = server
        states = [state for state in states if state.room > 0]
        turns.append(weigh(hosts, states, spec, index))
        states = [state for state in states if state.nodename in turns[-1]]
        if not states:
            break
        best = next(state for state in states if state.nodename == next(iter(turns[-1])))
        best.room -= 1
        manager.SchedulerManager._consume_selected_host(best, spec, server)
        # ImagePropertiesWeigher would otherwise ask the database about the new server.
        if server in best.instances:
            best.instances[server] = instance({"uuid": server, "image": {}})
    return turns


def notifications(spec):
    legacy = {"request_spec": spec.to_legacy_request_spec_dict()}
    payload = spec_payloads.RequestSpecPayload(spec.obj_clone())
    payload.obj_reset_changes(recursive=True)
    serializer = rpc.JsonPayloadSerializer()
    return [
        serializer.serialize_entity(None, each) for each in (legacy, payload.obj_to_primitive())
    ]


def candidates(case, nodes, spec):
    """The hosts that nova-scheduler would give its filters."""
    request, states = case["request"], []
    rebuild = scheduler_utils.request_is_rebuild(spec)
    for host in case["hosts"]:
        aggregates = [entry for entry in case["aggregates"] if host["service"] in entry["hosts"]]
        zones = [entry["metadata"].get("availability_zone") for entry in aggregates]
        room = 1 if rebuild else times_it_fits(host, spec)
        in_zone = rebuild or spec.availability_zone in (None, *zones)
        in_cell = request.get("allow_cross_cell_move") or request.get("cell") in (
            None,
            host["cell"],
        )
        if room < 1 or not in_zone or not in_cell:
            continue
        state = host_manager.HostState(host["service"], host["name"], host["cell"])
        service = {
            "host": host["service"],
            "disabled": host["disabled"],
            "forced_down": not host["up"],
            "last_seen_up": timeutils.utcnow(),
            "created_at": timeutils.utcnow(),
            "binary": "nova-compute",
        }
        state.update(
            nodes[host["name"]].obj_clone(),
            service,
            [objects.Aggregate(metadata=entry["metadata"]) for entry in aggregates],
            {server["uuid"]: instance(server) for server in host["servers"]},
        )
        state.allocation_candidates, state.room = [{"mappings": {}}], room
        states.append(state)
    return states


def times_it_fits(host, spec):
    wanted = scheduler_utils.ResourceRequest.from_request_spec(spec)
    group = wanted.get_request_group(None)
    traits = set(host["traits"])
    required = group.required_traits | wanted._root_required
    if host["disabled"] or required - traits or group.forbidden_traits & traits:
        return 0
    times = []
    for name, amount in group.resources.items():
        inventory = host["inventories"].get(
            name, {"total": 0, "reserved": 0, "allocation_ratio": 1}
        )
        capacity = int((inventory["total"] - inventory["reserved"]) * inventory["allocation_ratio"])
        times.append((capacity - used(host, name)) // amount)
    return min(times)


def used(host, *resource_classes):
    return sum(s["resources"].get(name, 0) for s in host["servers"] for name in resource_classes)


def instance(server):
    metadata = {f"image_{key}": value for key, value in server["image"].items()}
    return objects.Instance(uuid=server["uuid"], system_metadata=metadata, image_ref="")


def compute_node(host):
    """The row as Nova's resource tracker would have counted it."""
    none = {"total": 0, "reserved": 0, "allocation_ratio": 1.0}
    cpu, ram, disk = (host["inventories"].get(n, none) for n in ("VCPU", "MEMORY_MB", "DISK_GB"))
    disk_used = disk["reserved"] + used(host, "DISK_GB")
    metrics = [
        objects.MonitorMetric(name=name, value=value, timestamp=timeutils.utcnow(), source="test")
        for name, value in host["metrics"].items()
    ]
    pools = [
        {key.replace("device_", "dev_"): value for key, value in pool.items()}
        for pool in host["pci_pools"]
    ]
    cells = [numa_cell(cell) for cell in host["numa_cells"]]
    return objects.ComputeNode(
        uuid=host["uuid"],
        host=host["service"],
        hypervisor_hostname=host["name"],
        hypervisor_type=host["hypervisor_type"],
        hypervisor_version=host["hypervisor_version"],
        updated_at=None,
        host_ip=host["host_ip"],
        vcpus=cpu["total"],
        vcpus_used=cpu["reserved"] + used(host, "VCPU", "PCPU"),
        memory_mb=ram["total"],
        free_ram_mb=ram["total"] - ram["reserved"] - used(host, "MEMORY_MB"),
        local_gb=disk["total"],
        local_gb_used=disk_used,
        free_disk_gb=disk["total"] - disk_used,
        disk_available_least=host["disk_available_least"],
        cpu_allocation_ratio=cpu["allocation_ratio"],
        ram_allocation_ratio=ram["allocation_ratio"],
        disk_allocation_ratio=disk["allocation_ratio"],
        cpu_info=json.dumps(host["cpu_info"]),
        stats=host["stats"] | {"num_instances": len(host["servers"])},
        metrics=jsonutils.dumps(objects.MonitorMetricList(objects=metrics).to_list()),
        supported_hv_specs=[objects.HVSpec.from_list(each) for each in host["supported_instances"]],
        numa_topology=objects.NUMATopology(cells=cells)._to_json() if cells else None,
        pci_device_pools=objects.PciDevicePoolList(
            objects=[objects.PciDevicePool.from_dict(pool) for pool in pools]
        ),
    )


def numa_cell(cell):
    return objects.NUMACell(
        id=cell["id"],
        socket=cell["socket"],
        cpuset=set(cell["shared"]),
        pcpuset=set(cell["dedicated"]),
        pinned_cpus=set(cell["pinned"]),
        siblings=[set(threads) for threads in cell["siblings"]],
        cpu_usage=cell["cpu_usage"],
        memory=cell["memory"],
        memory_usage=cell["memory_usage"],
        mempages=[objects.NUMAPagesTopology(**page) for page in cell["pages"]],
        network_metadata=objects.NetworkMetadata(physnets=set(cell["physnets"]), tunneled=False),
    )


def row(node):
    """The columns of compute_nodes, as Nova writes them."""
    columns = {name: getattr(node, name) for name in node.fields if name in node}
    node._convert_stats_to_db_format(columns)
    node._convert_host_ip_to_db_format(columns)
    node._convert_supported_instances_to_db_format(columns)
    node._convert_pci_stats_to_db_format(columns)
    return columns


def request_spec(case, servers):
    request = case["request"]
    flavor = objects.Flavor(
        id=1,
        flavorid="1",
        ephemeral_gb=0,
        swap=0,
        disabled=False,
        is_public=True,
        created_at=timeutils.utcnow().replace(microsecond=0),
        **request["flavor"],
    )
    image = objects.ImageMeta.from_dict({"disk_format": "raw", **request["image"]})
    policy = hardware.get_pci_numa_policy_constraint(flavor, image)
    spec = objects.RequestSpec(
        context.RequestContext("user", request["project_id"]),
        instance_uuid=servers[0],
        num_instances=len(servers),
        project_id=request["project_id"],
        user_id="user",
        flavor=flavor,
        image=image,
        is_bfv=False,
        availability_zone=request["availability_zone"],
        numa_topology=hardware.numa_get_constraints(flavor, image),
        pci_requests=pci_request.get_pci_requests_from_flavor(flavor, affinity_policy=policy),
        network_metadata=objects.NetworkMetadata(physnets=set(request["physnets"]), tunneled=False),
        requested_resources=[],
        request_level_params=objects.RequestLevelParams(),
        scheduler_hints=request["hints"],
        security_groups=objects.SecurityGroupList(objects=[objects.SecurityGroup(name="default")]),
        instance_group=server_group(case, servers),
        requested_destination=None,
        retry=None,
        **{key: request.get(key) for key in ("ignore_hosts", "force_hosts", "force_nodes")},
    )
    if "cell" in request:
        urls = {"transport_url": "rabbit://u:secret@h/", "database_connection": "sqlite://"}
        spec.requested_destination = objects.Destination(
            cell=objects.CellMapping(uuid=request["cell"], name="cell", disabled=False, **urls),
            allow_cross_cell_move=request["allow_cross_cell_move"],
        )
    return spec


def server_group(case, servers):
    group = case["request"].get("group")
    if group is None:
        return None
    hosts = [
        host["service"]
        for host in case["hosts"]
        if any(server["uuid"] in group["members"] for server in host["servers"])
    ]
    return objects.InstanceGroup(
        uuid=group["uuid"],
        name="group",
        user_id="user",
        project_id=case["request"]["project_id"],
        policy=group["policy"],
        policies=[group["policy"]],
        _rules={"max_server_per_host": group["most"]} if group["most"] else {},
        members=[*group["members"], *servers],
        hosts=hosts,
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
