- Allocation UUID: ''
  Automated Clean: ''
  BIOS Interface: ''
  Boot Interface: ''
  Chassis UUID: ''
  Clean Step: ''
  Conductor: ''
  Conductor Group: ''
  Console Enabled: ''
  Console Interface: ''
  Created At: '2024-01-02T03:04:05+00:00'
  Current RAID configuration: ''
  Deploy Interface: ''
  Deploy Step: ''
  Description: ''
  Driver: ipmi
  Driver Info:
    ipmi_password: '******'
  Driver Internal Info: ''
  Extra: {}
  Fault: ''
  Inspect Interface: ''
  Inspection Finished At: ''
  Inspection Started At: ''
  Instance Info: ''
  Instance UUID: null
  Last Error: null
  Maintenance: false
  Maintenance Reason: ''
  Management Interface: ''
  Name: n1
  Network Interface: ''
  Owner: ''
  Power Interface: ''
  Power State: power off
  Properties:
    capabilities: boot_mode:uefi,x:y
    cpus: 8
    memory_mb: '16384'
    root_device:
      rotational: false
      size: <= 60
    vendor: "O'Neil \xE9"
  Protected: ''
  Protected Reason: ''
  Provision Updated At: ''
  Provisioning State: available
  RAID Interface: ''
  Rescue Interface: ''
  Reservation: ''
  Resource Class: gold
  Storage Interface: ''
  Target Power State: ''
  Target Provision State: ''
  Target RAID configuration: ''
  Traits:
  - CUSTOM_RAID
  - HW_CPU_X86_VMX
  UUID: 1be26c0b-03f2-4d2e-ae87-c02d7f33c121
  Updated At: ''
  Vendor Interface: ''
- Allocation UUID: ''
  Automated Clean: ''
  BIOS Interface: ''
  Boot Interface: ''
  Chassis UUID: ''
  Clean Step: ''
  Conductor: ''
  Conductor Group: ''
  Console Enabled: ''
  Console Interface: ''
  Created At: '2024-01-02T03:04:05+00:00'
  Current RAID configuration: ''
  Deploy Interface: ''
  Deploy Step: ''
  Description: ''
  Driver: ipmi
  Driver Info:
    ipmi_password: '******'
  Driver Internal Info: ''
  Extra: {}
  Fault: ''
  Inspect Interface: ''
  Inspection Finished At: ''
  Inspection Started At: ''
  Instance Info: ''
  Instance UUID: null
  Last Error: 'bad, "x"

    line'
  Maintenance: false
  Maintenance Reason: ''
  Management Interface: ''
  Name: null
  Network Interface: ''
  Owner: ''
  Power Interface: ''
  Power State: null
  Properties: {}
  Protected: ''
  Protected Reason: ''
  Provision Updated At: ''
  Provisioning State: enroll
  RAID Interface: ''
  Rescue Interface: ''
  Reservation: ''
  Resource Class: null
  Storage Interface: ''
  Target Power State: ''
  Target Provision State: ''
  Target RAID configuration: ''
  Traits: []
  UUID: 1be26c0b-03f2-4d2e-ae87-c02d7f33c122
  Updated At: ''
  Vendor Interface: ''
- Allocation UUID: ''
  Automated Clean: ''
  BIOS Interface: ''
  Boot Interface: ''
  Chassis UUID: ''
  Clean Step: ''
  Conductor: ''
  Conductor Group: ''
  Console Enabled: ''
  Console Interface: ''
  Created At: '2024-01-02T03:04:05+00:00'
  Current RAID configuration: ''
  Deploy Interface: ''
  Deploy Step: ''
  Description: ''
  Driver: ipmi
  Driver Info:
    ipmi_password: '******'
  Driver Internal Info: ''
  Extra: {}
  Fault: ''
  Inspect Interface: ''
  Inspection Finished At: ''
  Inspection Started At: ''
  Instance Info: ''
  Instance UUID: 5344a3e2-978a-444e-990a-cbf47c62ef88
  Last Error: null
  Maintenance: true
  Maintenance Reason: ''
  Management Interface: ''
  Name: '0123'
  Network Interface: ''
  Owner: ''
  Power Interface: ''
  Power State: power off
  Properties:
    capabilities: boot_mode:uefi,x:y
    cpus: 8
    memory_mb: '16384'
    root_device:
      rotational: false
      size: <= 60
    vendor: "O'Neil \xE9"
  Protected: ''
  Protected Reason: ''
  Provision Updated At: ''
  Provisioning State: active
  RAID Interface: ''
  Rescue Interface: ''
  Reservation: ''
  Resource Class: gold
  Storage Interface: ''
  Target Power State: ''
  Target Provision State: ''
  Target RAID configuration: ''
  Traits:
  - CUSTOM_RAID
  - HW_CPU_X86_VMX
  UUID: 1be26c0b-03f2-4d2e-ae87-c02d7f33c123
  Updated At: ''
  Vendor Interface: ''
