"""What a flavor and an image ask of a host, read as Nova's scheduler reads them."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from scheduler.model.errors import NoValidHost
from scheduler.model.journal import Document
from scheduler.model.text import printable
from scheduler.model.topology import is_true

NUMA = "a NUMA topology"
PCI = "PCI devices"
NODE_CAPABILITIES = "capabilities of Ironic nodes"

_AGGREGATE_SCOPE = "aggregate_instance_extra_specs:"
# These features need what only the cells' databases have. Each entry is a pattern for the key, a
# pattern for the value, and the feature.
_SPECS_NEEDING_ROWS = [
    (r"hw:numa_.*|hw:mem_page_size", ".+", NUMA),
    (r"hw:cpu_policy", "dedicated|mixed", "pinned CPUs"),
    (r"resources[\w-]*:PCPU", "0*[1-9].*", "pinned CPUs"),
    (r"hw:pmem", ".+", "persistent memory"),
    (r"pci_passthrough:alias", ".+", PCI),
]
# Nova's API shows these attributes of its HostState, and they do not change with usage.
_HYPERVISOR_FACTS = (
    "cpu_info",
    "host",
    "hypervisor_hostname",
    "hypervisor_type",
    "hypervisor_version",
)
# These are its other attributes, which ComputeCapabilitiesFilter matches even without a scope.
_HIDDEN_FACTS = re.compile(
    "(cpu|disk|ram)_allocation_ratio|free_(disk|ram)_mb|total_usable_(disk_gb|ram_mb)|"
    "vcpus_(total|used)|num_(instances|io_ops)|disk_mb_used|failed_builds|host_ip|nodename|uuid|"
    "cell_uuid|supported_instances"
)
# Each entry is a setting, its value and a trait. "hw:x" in a flavor is "hw_x" in an image.
_IMPLIED_TRAITS = [
    ("os:secure_boot", "required", "COMPUTE_SECURITY_UEFI_SECURE_BOOT"),
    ("hw:maxphysaddr_mode", "passthrough", "COMPUTE_ADDRESS_SPACE_PASSTHROUGH"),
    ("hw:maxphysaddr_mode", "emulate", "COMPUTE_ADDRESS_SPACE_EMULATED"),
    ("hw:sound_model", "virtio", "COMPUTE_SOUND_MODEL_VIRTIO"),
    ("hw:pci_numa_affinity_policy", "socket", "COMPUTE_SOCKET_PCI_NUMA_AFFINITY"),
]


class Unsupported(NoValidHost):
    """The tenant is told which feature, since that comes from their request, not the fleet."""

    def __init__(self, feature: str) -> None:
        super().__init__("unsupported", f"the request asks for {printable(feature)}")
        self.feature = printable(feature)

    @property
    def public_message(self) -> str:
        return f"{super().public_message} It asks for {self.feature}."


class Flavor(NamedTuple):
    vcpus: int
    memory_mb: int
    root_gb: int
    ephemeral_gb: int
    swap: int  # The unit is MB.
    specs: Mapping[str, str]

    @classmethod
    def from_rpc(cls, fields: Document) -> "Flavor":
        sizes = [fields.get(key) or 0 for key in cls._fields[:-1]]
        return cls._make([*sizes, fields.get("extra_specs") or {}])

    @classmethod
    def from_api(cls, fields: Document) -> "Flavor":
        keys = ("vcpus", "ram", "disk", "OS-FLV-EXT-DATA:ephemeral", "swap")
        return cls._make([*(fields.get(key) or 0 for key in keys), fields.get("extra_specs") or {}])


def capabilities(flavor: Flavor, properties: Mapping[str, Any], kind: str) -> dict[str, str]:
    """The conditions of ComputeCapabilitiesFilter and ImagePropertiesFilter, as extra specs."""
    unscoped = _HYPERVISOR_FACTS if kind == "compute" else ("cpu_arch", "hypervisor_type")
    wanted = {key: flavor.specs[key] for key in unscoped if key in flavor.specs}
    wanted |= _scoped(flavor.specs, "capabilities:")
    specs = {f"capabilities:{key}": value for key, value in wanted.items()}
    if kind == "compute":
        specs |= image_capabilities(properties)
        if bits := setting("hw:maxphysaddr_bits", flavor, properties):
            specs["capabilities:cpu_info:maxphysaddr:bits"] = f">= {bits}"
    return specs


def needs_node_stats(specs: Mapping[str, str]) -> bool:
    """Whether these capabilities go beyond what Nova's API shows of an Ironic node."""
    return any(key.split(":")[1] not in _HYPERVISOR_FACTS for key in specs)


def image_capabilities(properties: Mapping[str, Any]) -> dict[str, str]:
    """The hypervisors that can run an image."""
    keys = ("hw_architecture", "img_hv_type")
    return {f"capabilities:{key}": properties[key] for key in keys if properties.get(key)}


def aggregate_conditions(flavor: Flavor) -> dict[str, str]:
    """The extra specs that AggregateInstanceExtraSpecsFilter reads, here as in Nova."""
    return {key: value for key, value in flavor.specs.items() if key.startswith(_AGGREGATE_SCOPE)}


def specs_needing_rows(flavor: Flavor) -> Iterator[tuple[str, str]]:
    """Each extra spec that needs the cells' databases, with the feature that it asks for."""
    for key, value in flavor.specs.items():
        for key_pattern, value_pattern, feature in _SPECS_NEEDING_ROWS:
            if re.fullmatch(key_pattern, key) and re.fullmatch(value_pattern, value.strip()):
                yield key, feature


def unread_specs(flavor: Flavor, kind: str) -> Iterator[tuple[str, str]]:
    """The same, for the specs that only the filters in ``nova.conf`` can read."""
    for key in flavor.specs:
        scope, _, path = key.partition(":")
        fact = path.partition(":")[0]
        unknown = kind == "compute" and scope == "capabilities" and fact not in _HYPERVISOR_FACTS
        if unknown or _HIDDEN_FACTS.fullmatch(key):
            yield key, "a host attribute that Nova's API does not show"


def unread_properties(properties: Mapping[str, Any]) -> Iterator[str]:
    """The features that only the filters in ``nova.conf`` can check."""
    if properties.get("img_hv_requested_version"):
        yield "a hypervisor version"
    if properties.get("hw_vm_mode") not in (None, "hvm"):
        yield "a virtual machine mode other than hvm"


def implied_traits(flavor: Flavor, properties: Mapping[str, Any]) -> Iterator[str]:
    """The traits that the host itself must have, for what the settings ask of its driver."""

    def asked(key: str) -> Any:
        return setting(key, flavor, properties)

    yield from (trait for key, value, trait in _IMPLIED_TRAITS if asked(key) == value)
    if is_true(asked("hw:virtio_packed_ring")):
        yield "COMPUTE_NET_VIRTIO_PACKED"
    if properties.get("hw_firmware_stateless") and properties.get("hw_firmware_type") == "uefi":
        yield "COMPUTE_SECURITY_STATELESS_FIRMWARE"
    if is_true(asked("hw:ephemeral_encryption")):
        yield "COMPUTE_EPHEMERAL_ENCRYPTION"
        if form := asked("hw:ephemeral_encryption_format"):
            yield f"COMPUTE_EPHEMERAL_ENCRYPTION_{form.upper()}"
    if version := asked("hw:tpm_version"):
        security = flavor.specs.get("hw:tpm_secret_security") or "user"
        yield f"COMPUTE_SECURITY_TPM_{version.replace('.', '_')}"
        yield f"COMPUTE_SECURITY_TPM_{'CRB' if asked('hw:tpm_model') == 'tpm-crb' else 'TIS'}"
        yield f"COMPUTE_SECURITY_TPM_SECRET_SECURITY_{security.upper()}"


def setting(key: str, flavor: Flavor, properties: Mapping[str, Any]) -> Any:
    """The flavor's value or else the image's. nova-api has refused any two that disagree."""
    return flavor.specs.get(key) or properties.get(key.replace(":", "_"))


def _scoped(specs: Mapping[str, str], scope: str) -> dict[str, str]:
    return {key.removeprefix(scope): value for key, value in specs.items() if key.startswith(scope)}
