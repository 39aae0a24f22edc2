"""The standard image properties, which are all that Nova's request says of an image."""

from collections.abc import Mapping
from typing import Any

from oslo_utils import strutils

from scheduler.model.image_properties import IN_EVERY_RELEASE, STANDARD

# Nova fills these from older names too, as hw_architecture from architecture.
_OLD_NAMES = {
    "hw_architecture": "architecture",
    "hw_auto_disk_config": "auto_disk_config",
    "hw_device_id": "xenapi_device_id",
    "hw_disk_bus": "vmware_adaptertype",
    "hw_disk_type": "vmware_disktype",
    "hw_ipxe_boot": "ipxe_boot",
    "hw_scsi_model": "vmware_adaptertype",
    "hw_vm_mode": "vm_mode",
    "img_bdm_v2": "bdm_v2",
    "img_bittorrent": "bittorrent",
    "img_cache_in_nova": "cache_in_nova",
    "img_compression_level": "xenapi_image_compression_level",
    "img_hv_requested_version": "hypervisor_version_requires",
    "img_hv_type": "hypervisor_type",
    "img_linked_clone": "vmware_linked_clone",
    "img_owner_id": "owner_id",
    "img_root_device_name": "root_device_name",
    "img_use_agent": "xenapi_use_agent",
    "img_version": "vmware_image_version",
    "os_distro": "vmware_ostype",
    "os_skip_agent_inject_files_at_boot": "xenapi_skip_agent_inject_files_at_boot",
    "os_skip_agent_inject_ssh": "xenapi_skip_agent_inject_ssh",
}
# Nova has synonyms for the values of these properties, such as amd64 for x86_64.
_RESPELLED = ("hw_architecture", "hw_scsi_model", "hw_vif_model", "hw_vm_mode", "img_hv_type")
_SYNONYMS = {
    "hw_architecture": {"amd64": "x86_64", "i386": "i686", "i486": "i686", "i586": "i686"},
    "hw_vm_mode": {"hv": "hvm", "pv": "xen", "baremetal": "hvm"},
}
_BOOLEANS = (
    "hw_boot_menu hw_ephemeral_encryption hw_firmware_stateless hw_ipxe_boot hw_locked_memory "
    "hw_mem_encryption hw_pmu hw_qemu_guest_agent hw_time_hpet hw_vif_multiqueue_enabled "
    "hw_virtio_packed_ring img_bdm_v2 img_bittorrent img_cache_in_nova img_hide_hypervisor_id "
    "img_linked_clone img_use_agent os_require_quiesce os_skip_agent_inject_files_at_boot "
    "os_skip_agent_inject_ssh"
)


def spelled_as_nova(tags: Mapping[str, str]) -> dict[str, str]:
    """An image's tags with each standard boolean as ``True`` or ``False``, as a request has it."""
    booleans = tags.keys() & _BOOLEANS.split()
    return {**tags, **{key: str(strutils.bool_from_string(tags[key])) for key in booleans}}


def as_nova_passes(stored: Mapping[str, Any]) -> dict[str, Any]:
    """The properties that Nova's request would have for an image with these in Glance."""
    passed: dict[str, Any] = {}
    for key in STANDARD:
        if text := str(stored.get(key) or stored.get(_OLD_NAMES.get(key, key)) or ""):
            text = text.lower() if key in _RESPELLED else text
            passed[key] = _SYNONYMS.get(key, {}).get(text, text)
    passed |= {
        key: strutils.bool_from_string(passed[key]) for key in passed.keys() & _BOOLEANS.split()
    }
    traits = [key for key in stored if key.startswith("trait:") and stored[key] == "required"]
    return passed | {"traits_required": [key.removeprefix("trait:") for key in traits]}


def could_give(stored: Mapping[str, Any], passed: Mapping[str, Any]) -> bool:
    """Whether Nova may have made the properties that it ``passed`` out of the ``stored`` ones."""
    return all(_could_give(stored, key, passed.get(key)) for key in IN_EVERY_RELEASE)


def _could_give(stored: Mapping[str, Any], key: str, value: Any) -> bool:
    if key not in stored:
        return value is None or _OLD_NAMES.get(key) in stored
    if isinstance(value, bool):
        return bool(strutils.bool_from_string(stored[key]) == value)
    same = str(stored[key]).lower() == str(value).lower()
    return value is not None and (same or key in _RESPELLED)
