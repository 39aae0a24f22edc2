name: "A reservation ends after its ttl or when deleted, and its claims stay"
steps:
  - update_service_capabilities: {service_name: compute, host: cmp, capabilities: {hosts: [{name: h1, inventories: {VCPU: {total: 4}}}, {name: h2, inventories: {VCPU: {total: 4}}}]}}
  - set_reservation: {name: brief, request: {items: [{consumers: [slot], kind: compute, resources: {VCPU: 4}, hints: {force_hosts: [h1]}}]}, project_id: lab, ttl: 30}
  - set_reservation: {name: lasting, request: {items: [{consumers: [slot], kind: compute, resources: {VCPU: 4}, hints: {force_hosts: [h2]}}]}, project_id: shop}
  - select_destinations: {request: {items: [{consumers: [a], kind: compute, resources: {VCPU: 1}, project_id: lab}]}}
    expect: {hosts: [h1]}
  - select_destinations: {request: {items: [{consumers: [b], kind: compute, resources: {VCPU: 1}, project_id: shop}]}}
    expect: {hosts: [h2]}
  - confirm_claims: {consumers: [a, b]}
  - wait: {seconds: 29}
  - select_destinations: {request: {items: [{consumers: [x], kind: compute, resources: {VCPU: 3}}]}}
    expect: {error: NoValidHost}
  - wait: {seconds: 1}
  - select_destinations: {request: {items: [{consumers: [x], kind: compute, resources: {VCPU: 3}}]}}
    expect: {hosts: [h1]}
  - select_destinations: {request: {items: [{consumers: [y], kind: compute, resources: {VCPU: 3}}]}}
    expect: {error: NoValidHost}
  - delete_reservation: {name: lasting}
  - select_destinations: {request: {items: [{consumers: [y], kind: compute, resources: {VCPU: 3}}]}}
    expect: {hosts: [h2]}
  - get_claims: {}
    expect: {count: 4}
  - delete_reservation: {name: brief}
    expect: {error: NotFound}
