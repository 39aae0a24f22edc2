name: "Spare room serves only a move that would otherwise be refused"
steps:
  - update_service_capabilities: {service_name: compute, host: cmp, capabilities: {hosts: [{name: h1, inventories: {VCPU: {total: 4}}}, {name: h2, inventories: {VCPU: {total: 4}}}, {name: h3, inventories: {VCPU: {total: 4}}}]}}
  - set_reservation: {name: spare, request: {items: [{consumers: [slot], kind: compute, resources: {VCPU: 4}, hints: {force_hosts: [h3]}}]}}
  - select_destinations: {request: {items: [{consumers: [a], kind: compute, resources: {VCPU: 4}, hints: {force_hosts: [h1]}}]}}
  - confirm_claims: {consumers: [a]}
  - move_claim: {consumer: a}
    expect: {hosts: [h2]}
  - abort_move: {consumer: a}
  - select_destinations: {request: {items: [{consumers: [b], kind: compute, resources: {VCPU: 4}}]}}
    expect: {hosts: [h2]}
  - select_destinations: {request: {items: [{consumers: [c], kind: compute, resources: {VCPU: 1}}]}}
    expect: {error: NoValidHost}
  - select_destinations: {request: {items: [{consumers: [c], kind: compute, resources: {VCPU: 1}, project_id: lab}]}}
    expect: {error: NoValidHost}
  - set_host: {name: h1, enabled: false}
  - move_claim: {consumer: a}
    expect: {hosts: [h3]}
