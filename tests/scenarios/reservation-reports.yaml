name: "Reports never settle a slot, and a volume in one is counted once"
steps:
  - update_service_capabilities: {service_name: volume, host: a@x, capabilities: {total_capacity_gb: 100, free_capacity_gb: 100, consumers: []}}
  - set_reservation: {name: r, request: {items: [{consumers: [slot], kind: volume, resources: {DISK_GB: 70}}]}, project_id: lab}
  - wait: {seconds: 20}
  - update_service_capabilities: {service_name: volume, host: a@x, capabilities: {total_capacity_gb: 100, free_capacity_gb: 100, consumers: []}}
  - wait: {seconds: 20}
  - update_service_capabilities: {service_name: volume, host: a@x, capabilities: {total_capacity_gb: 100, free_capacity_gb: 100, consumers: [slot]}}
  - select_destinations: {request: {items: [{consumers: [x], kind: volume, resources: {DISK_GB: 31}, project_id: shop}]}}
    expect: {error: NoValidHost}
  - select_destinations: {request: {items: [{consumers: [v], kind: volume, resources: {DISK_GB: 70}, project_id: lab}]}}
  - update_service_capabilities: {service_name: volume, host: a@x, capabilities: {total_capacity_gb: 100, free_capacity_gb: 30, consumers: [v]}}
  - select_destinations: {request: {items: [{consumers: [x], kind: volume, resources: {DISK_GB: 30}, project_id: shop}]}}
  - update_service_capabilities: {service_name: volume, host: a@x, capabilities: {total_capacity_gb: 100, free_capacity_gb: 0, consumers: [v, x]}}
  - release_claims: {consumers: [v]}
  - update_service_capabilities: {service_name: volume, host: a@x, capabilities: {total_capacity_gb: 100, free_capacity_gb: 70, consumers: [x]}}
  - select_destinations: {request: {items: [{consumers: [y], kind: volume, resources: {DISK_GB: 1}, project_id: shop}]}}
    expect: {error: NoValidHost}
  - select_destinations: {request: {items: [{consumers: [w], kind: volume, resources: {DISK_GB: 70}, project_id: lab}]}}
