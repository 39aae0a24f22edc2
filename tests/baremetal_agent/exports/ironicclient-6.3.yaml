- allocation_uuid: ''
  automated_clean: ''
  bios_interface: ''
  boot_interface: ''
  boot_mode: ''
  chassis_uuid: ''
  clean_step: ''
  conductor: ''
  conductor_group: ''
  console_enabled: ''
  console_interface: ''
  created_at: '2024-01-02T03:04:05+00:00'
  deploy_interface: ''
  deploy_step: ''
  description: ''
  disable_power_off: ''
  driver: ipmi
  driver_info:
    ipmi_password: '******'
  driver_internal_info: ''
  extra: {}
  fault: ''
  firmware_interface: ''
  health: ''
  inspect_interface: ''
  inspection_finished_at: ''
  inspection_started_at: ''
  instance_info: ''
  instance_name: ''
  instance_uuid: null
  last_error: null
  lessee: ''
  maintenance: false
  maintenance_reason: ''
  management_interface: ''
  name: n1
  network_data: ''
  network_interface: ''
  owner: ''
  parent_node: ''
  power_interface: ''
  power_state: power off
  properties:
    capabilities: boot_mode:uefi,x:y
    cpus: 8
    memory_mb: '16384'
    root_device:
      rotational: false
      size: <= 60
    vendor: "O'Neil \xE9"
  protected: ''
  protected_reason: ''
  provision_state: available
  provision_updated_at: ''
  raid_config: ''
  raid_interface: ''
  rescue_interface: ''
  reservation: ''
  resource_class: gold
  retired: false
  retired_reason: ''
  secure_boot: ''
  storage_interface: ''
  target_power_state: ''
  target_provision_state: ''
  target_raid_config: ''
  traits:
  - CUSTOM_RAID
  - HW_CPU_X86_VMX
  updated_at: ''
  uuid: 1be26c0b-03f2-4d2e-ae87-c02d7f33c121
  vendor_interface: ''
- allocation_uuid: ''
  automated_clean: ''
  bios_interface: ''
  boot_interface: ''
  boot_mode: ''
  chassis_uuid: ''
  clean_step: ''
  conductor: ''
  conductor_group: ''
  console_enabled: ''
  console_interface: ''
  created_at: '2024-01-02T03:04:05+00:00'
  deploy_interface: ''
  deploy_step: ''
  description: ''
  disable_power_off: ''
  driver: ipmi
  driver_info:
    ipmi_password: '******'
  driver_internal_info: ''
  extra: {}
  fault: ''
  firmware_interface: ''
  health: ''
  inspect_interface: ''
  inspection_finished_at: ''
  inspection_started_at: ''
  instance_info: ''
  instance_name: ''
  instance_uuid: null
  last_error: 'bad, "x"

    line'
  lessee: ''
  maintenance: false
  maintenance_reason: ''
  management_interface: ''
  name: null
  network_data: ''
  network_interface: ''
  owner: ''
  parent_node: ''
  power_interface: ''
  power_state: null
  properties: {}
  protected: ''
  protected_reason: ''
  provision_state: enroll
  provision_updated_at: ''
  raid_config: ''
  raid_interface: ''
  rescue_interface: ''
  reservation: ''
  resource_class: null
  retired: false
  retired_reason: ''
  secure_boot: ''
  storage_interface: ''
  target_power_state: ''
  target_provision_state: ''
  target_raid_config: ''
  traits: []
  updated_at: ''
  uuid: 1be26c0b-03f2-4d2e-ae87-c02d7f33c122
  vendor_interface: ''
- allocation_uuid: ''
  automated_clean: ''
  bios_interface: ''
  boot_interface: ''
  boot_mode: ''
  chassis_uuid: ''
  clean_step: ''
  conductor: ''
  conductor_group: ''
  console_enabled: ''
  console_interface: ''
  created_at: '2024-01-02T03:04:05+00:00'
  deploy_interface: ''
  deploy_step: ''
  description: ''
  disable_power_off: ''
  driver: ipmi
  driver_info:
    ipmi_password: '******'
  driver_internal_info: ''
  extra: {}
  fault: ''
  firmware_interface: ''
  health: ''
  inspect_interface: ''
  inspection_finished_at: ''
  inspection_started_at: ''
  instance_info: ''
  instance_name: ''
  instance_uuid: 5344a3e2-978a-444e-990a-cbf47c62ef88
  last_error: null
  lessee: ''
  maintenance: true
  maintenance_reason: ''
  management_interface: ''
  name: '0123'
  network_data: ''
  network_interface: ''
  owner: ''
  parent_node: ''
  power_interface: ''
  power_state: power off
  properties:
    capabilities: boot_mode:uefi,x:y
    cpus: 8
    memory_mb: '16384'
    root_device:
      rotational: false
      size: <= 60
    vendor: "O'Neil \xE9"
  protected: ''
  protected_reason: ''
  provision_state: active
  provision_updated_at: ''
  raid_config: ''
  raid_interface: ''
  rescue_interface: ''
  reservation: ''
  resource_class: gold
  retired: false
  retired_reason: ''
  secure_boot: ''
  storage_interface: ''
  target_power_state: ''
  target_provision_state: ''
  target_raid_config: ''
  traits:
  - CUSTOM_RAID
  - HW_CPU_X86_VMX
  updated_at: ''
  uuid: 1be26c0b-03f2-4d2e-ae87-c02d7f33c123
  vendor_interface: ''
