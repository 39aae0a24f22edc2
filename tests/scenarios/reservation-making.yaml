name: "A reservation holds what a selection would place, or nothing, and its slots are not claims"
steps:
  - update_service_capabilities: {service_name: compute, host: cmp, capabilities: {hosts: [{name: h1, inventories: {VCPU: {total: 4}}}, {name: h2, inventories: {VCPU: {total: 4}}}]}}
  - set_reservation: {name: r, request: {items: [{consumers: [a, b, c], kind: compute, resources: {VCPU: 3}}]}, project_id: lab}
    expect: {error: NoValidHost}
  - get_reservations: {}
    expect: {count: 0}
  - set_reservation: {name: r, request: {items: [{consumers: [a, b], kind: compute, resources: {VCPU: 3}}]}, project_id: lab}
  - get_claims: {}
    expect: {count: 0}
  - select_destinations: {request: {items: [{consumers: [x], kind: compute, resources: {VCPU: 2}}]}}
    expect: {error: NoValidHost}
  - select_destinations: {request: {items: [{consumers: [a, b], kind: compute, resources: {VCPU: 1}, project_id: shop}]}}
    expect: {one_of: [[h1, h2]]}
  - get_reservations: {name: r}
    expect: {count: 1}
  - get_reservations: {name: other}
    expect: {error: NotFound}
