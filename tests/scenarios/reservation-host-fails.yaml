name: "A slot leaves a host that is disabled or down, and the audit shows one that cannot"
steps:
  - update_service_capabilities: {service_name: compute, host: cmp, capabilities: {hosts: [{name: h1, inventories: {VCPU: {total: 4}}}, {name: h2, inventories: {VCPU: {total: 4}}}]}}
  - set_reservation: {name: r, request: {items: [{consumers: [slot], kind: compute, resources: {VCPU: 4}, hints: {force_hosts: [h1]}}]}, project_id: lab}
  - set_host: {name: h1, enabled: false}
  - select_destinations: {request: {items: [{consumers: [x], kind: compute, resources: {VCPU: 1}}]}}
    expect: {error: NoValidHost}
  - audit: {}
    expect: {count: 0}
  - update_service_capabilities: {service_name: compute, host: cmp, capabilities: {hosts: [{name: h1, inventories: {VCPU: {total: 4}}}, {name: h2, inventories: {VCPU: {total: 4}}, down: true}]}}
  - audit: {}
    expect: {count: 1}
  - set_host: {name: h1, enabled: true}
  - select_destinations: {request: {items: [{consumers: [x], kind: compute, resources: {VCPU: 1}}]}}
    expect: {error: NoValidHost}
  - select_destinations: {request: {items: [{consumers: [a], kind: compute, resources: {VCPU: 4}, project_id: lab}]}}
    expect: {hosts: [h1]}
