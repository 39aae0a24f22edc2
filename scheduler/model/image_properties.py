"""The names of the image properties that Nova has a field for. Any other one is custom."""

# A prefix proves nothing, since Nova drops whatever it has no field for. Lists are left out,
# as they make no tags.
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
_NEWER = (
    "hw_ephemeral_encryption_secret_uuid hw_firmware_stateless hw_maxphysaddr_bits "
    "hw_maxphysaddr_mode hw_mem_encryption_model hw_redirected_usb_ports hw_sound_model "
    "hw_usb_model hw_virtio_packed_ring"
)

IN_EVERY_RELEASE = frozenset(
    prefix + name for prefix, text in _BY_PREFIX.items() for name in text.split()
)
STANDARD = IN_EVERY_RELEASE.union(_NEWER.split())
