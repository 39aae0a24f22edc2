"""One of Nova's requests as the payload of its notifications, in their two formats."""

from collections.abc import Callable
from typing import Any

from scheduler.model.journal import Document
from scheduler.nova.translate import wire

_TIMES = ("created_at", "updated_at", "deleted_at")
_LEGACY_OF_REQUEST = "numa_topology pci_requests project_id user_id availability_zone"
_LEGACY_OF_FLAVOR = "root_gb ephemeral_gb memory_mb vcpus"

# Each payload has a version, and these fields as they are in the request. An unset one is null.
_PAYLOADS = {
    "RequestSpec": (
        "1.1",
        "availability_zone ignore_hosts instance_uuid num_instances project_id scheduler_hints "
        "user_id",
    ),
    "Flavor": (
        "1.4",
        "description disabled ephemeral_gb extra_specs flavorid is_public memory_mb name projects "
        "root_gb rxtx_factor swap vcpu_weight vcpus",
    ),
    "ImageMeta": (
        "1.0",
        "checksum container_format created_at direct_url disk_format id min_disk min_ram name "
        "owner protected size status tags updated_at virtual_size visibility",
    ),
    "InstanceNUMATopology": ("1.0", "emulator_threads_policy"),
    "InstanceNUMACell": (
        "1.2",
        "cpu_pinning_raw cpu_policy cpu_thread_policy cpuset cpuset_reserved id memory pagesize "
        "pcpuset",
    ),
    "VirtCPUTopology": ("1.0", "cores sockets threads"),
    "InstancePCIRequests": ("1.0", ""),
    "InstancePCIRequest": ("1.1", "alias_name count numa_policy request_id spec"),
    "Destination": ("1.0", "aggregates"),
    "CellMapping": ("2.0", "disabled name uuid"),
    "SchedulerRetries": ("1.0", "num_attempts"),
    "ServerGroup": ("1.1", "hosts members name policies policy project_id user_id uuid"),
}
# The payload of an image's properties gains a version with each one of their object, except that
# it stayed at 1.13 while that went from 1.35 to 1.37.
_PROPERTIES_PAYLOAD_BEHIND_BY = 24
_OLDEST_PROPERTIES_PAYLOAD = 13


def legacy(spec_obj: Document) -> Document:
    spec = wire.plain(spec_obj)
    flavor = spec.get("flavor") or {}
    server = {key: spec[key] for key in _LEGACY_OF_REQUEST.split() if key in spec}
    server |= {key: flavor[key] for key in _LEGACY_OF_FLAVOR.split() if key in flavor}
    if "instance_uuid" in spec:
        server["uuid"] = spec["instance_uuid"]
    request = {
        "num_instances": spec.get("num_instances", 1),
        "image": _with_legacy_times(spec.get("image") or {}),
        "instance_properties": server,
        "instance_type": _with_legacy_times(flavor),
    }
    return {"request_spec": request}


def _with_legacy_times(fields: Document) -> Document:
    times = (key for key in _TIMES if fields.get(key))
    return fields | {key: fields[key].removesuffix("Z") + ".000000" for key in times}


def versioned(spec_obj: Document) -> Document:
    spec = wire.plain(spec_obj)
    server = spec.get("instance_uuid")

    def part(key: str, convert: Callable[[Document], Document]) -> Document | None:
        return convert(spec[key]) if spec.get(key) else None

    groups = (spec.get("security_groups") or {}).get("objects", ())
    return _payload(
        "RequestSpec",
        spec,
        flavor=part("flavor", lambda flavor: _payload("Flavor", flavor)),
        image=part("image", lambda image: _image(image, _properties_version(spec_obj))),
        numa_topology=part("numa_topology", lambda topology: _numa(topology, server)),
        pci_requests=part("pci_requests", lambda requests: _pci(requests, server)),
        requested_destination=part("requested_destination", _destination),
        retry=part("retry", _retries),
        instance_group=part("instance_group", _group),
        security_groups=[group.get("uuid") or group["name"] for group in groups],
        force_hosts=next(iter(spec.get("force_hosts") or ()), None),
        force_nodes=next(iter(spec.get("force_nodes") or ()), None),
    )


def _payload(name: str, source: Document, **further: Any) -> Document:
    version, copied = _PAYLOADS[name]
    return _object(name, version, {key: source.get(key) for key in copied.split()} | further)


def _object(name: str, version: str, fields: Document) -> Document:
    return {
        "nova_object.name": f"{name}Payload",
        "nova_object.namespace": "nova",
        "nova_object.version": version,
        "nova_object.data": fields,
    }


def _properties_version(spec_obj: Document) -> str:
    image = spec_obj["nova_object.data"]["image"]["nova_object.data"]
    minor = int(image.get("properties", {}).get("nova_object.version", "1.0").partition(".")[2])
    return f"1.{max(minor - _PROPERTIES_PAYLOAD_BEHIND_BY, _OLDEST_PROPERTIES_PAYLOAD)}"


def _image(image: Document, version: str) -> Document:
    properties = dict(image.get("properties") or {})
    properties.pop("hw_ephemeral_encryption_secret_uuid", None)
    return _payload("ImageMeta", image, properties=_object("ImageMetaProps", version, properties))


def _numa(topology: Document, server: str | None) -> Document:
    cells = []
    for cell in topology["cells"]:
        layout = cell.get("cpu_topology")
        layout = layout and _payload("VirtCPUTopology", layout)
        cells.append(_payload("InstanceNUMACell", cell, cpu_topology=layout))
    owner = topology.get("instance_uuid", server)
    return _payload("InstanceNUMATopology", topology, cells=cells, instance_uuid=owner)


def _pci(requests: Document, server: str | None) -> Document:
    listed = [_payload("InstancePCIRequest", request) for request in requests["requests"]]
    owner = requests.get("instance_uuid", server)
    return _payload("InstancePCIRequests", requests, requests=listed, instance_uuid=owner)


def _destination(destination: Document) -> Document:
    named = {key: destination[key] for key in ("host", "node") if destination.get(key)}
    # A cell's URLs hold passwords, and are not among the fields of its payload.
    if cell := destination.get("cell"):
        named["cell"] = _payload("CellMapping", cell)
    return _payload("Destination", destination, **named)


def _retries(retry: Document) -> Document:
    nodes = (retry.get("hosts") or {}).get("objects", ())
    return _payload("SchedulerRetries", retry, hosts=[n["hypervisor_hostname"] for n in nodes])


def _group(group: Document) -> Document:
    # The request has the rules as text, and so does the payload.
    return _payload("ServerGroup", group, rules=group.get("_rules") or {})
