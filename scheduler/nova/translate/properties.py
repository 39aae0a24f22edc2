"""The standard image properties, which are all that Nova's request says of an image."""

from collections.abc import Mapping
from typing import Any

from oslo_utils import strutils

# A prefix proves nothing, since Nova drops whatever it has no field for. Lists are left out,
# as they make no tags, and so are the fields that only its latest releases have.
_BY_PREFIX = {
    "hw_": "architecture auto_disk_config boot_menu cdrom_bus device_id disk_bus disk_type "
    "emulation_architecture ephemeral_encryption ephemeral_encryption_format firmware_type "
    "floppy_bus input_bus ipxe_boot locked_memory machine_type mem_encryption mem_page_size "
    "numa_nodes pci_numa_affinity_policy pmu pointer_model qemu_guest_agent rescue_bus "
    "rescue_device rng_model scsi_model serial_port_count time_hpet tpm_model tpm_version "
    "video_model video_ram vif_model vif_multiqueue_enabled viommu_model vm_mode watchdog_action",
    "hw_cpu_": "cores max_cores max_sockets max_threads policy realtime_mask sockets "
    "thread_policy threads",
    "img_": "bdm_v2 bittorrent cache_in_nova compression_level config_drive hide_hypervisor_id "
    "hv_requested_version hv_type linked_clone owner_id root_device_name signature "
    "signature_certificate_uuid signature_hash_method signature_key_type use_agent version",
    "os_": "admin_user command_line distro require_quiesce secure_boot "
    "skip_agent_inject_files_at_boot skip_agent_inject_ssh type",
}
STANDARD = frozenset(prefix + name for prefix, text in _BY_PREFIX.items() for name in text.split())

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


def could_give(stored: Mapping[str, Any], passed: Mapping[str, Any]) -> bool:
    """Whether Nova may have made the properties that it ``passed`` out of the ``stored`` ones."""
    return all(_could_give(stored, key, passed.get(key)) for key in STANDARD)


def _could_give(stored: Mapping[str, Any], key: str, value: Any) -> bool:
    if key not in stored:
        return value is None or _OLD_NAMES.get(key) in stored
    if isinstance(value, bool):
        return bool(strutils.bool_from_string(stored[key]) == value)
    same = str(stored[key]).lower() == str(value).lower()
    return value is not None and (same or key in _RESPELLED)
