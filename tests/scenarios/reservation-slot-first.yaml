name: "A consumer takes a slot first, if it is no larger and accepts the host; the slot is free again after it"
steps:
  - update_service_capabilities: {service_name: compute, host: cmp, capabilities: {hosts: [{name: big, inventories: {VCPU: {total: 16}}, traits: [CUSTOM_SSD]}, {name: small, inventories: {VCPU: {total: 4}}}]}}
  - set_reservation: {name: r, request: {items: [{consumers: [slot], kind: compute, resources: {VCPU: 4}, hints: {force_hosts: [small]}}]}, project_id: lab}
  - select_destinations: {request: {items: [{consumers: [larger], kind: compute, resources: {VCPU: 5}, project_id: lab}]}}
    expect: {hosts: [big]}
  - select_destinations: {request: {items: [{consumers: [choosy], kind: compute, resources: {VCPU: 1}, project_id: lab, traits: [CUSTOM_SSD]}]}}
    expect: {hosts: [big]}
  - select_destinations: {request: {items: [{consumers: [first], kind: compute, resources: {VCPU: 2}, project_id: lab}]}}
    expect: {hosts: [small]}
  - select_destinations: {request: {items: [{consumers: [second], kind: compute, resources: {VCPU: 2}, project_id: lab}]}}
    expect: {hosts: [big]}
  - select_destinations: {request: {items: [{consumers: [outsider], kind: compute, resources: {VCPU: 1}, project_id: shop, hints: {force_hosts: [small]}}]}}
    expect: {error: NoValidHost}
  - release_claims: {consumers: [first]}
  - select_destinations: {request: {items: [{consumers: [outsider], kind: compute, resources: {VCPU: 1}, project_id: shop, hints: {force_hosts: [small]}}]}}
    expect: {error: NoValidHost}
  - select_destinations: {request: {items: [{consumers: [third], kind: compute, resources: {VCPU: 4}, project_id: lab}]}}
    expect: {hosts: [small]}
