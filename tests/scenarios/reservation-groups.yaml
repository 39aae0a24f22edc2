name: "A group of the consumer may refuse the host of a slot"
steps:
  - update_service_capabilities: {service_name: compute, host: cmp, capabilities: {hosts: [{name: h1, inventories: {VCPU: {total: 4}}}, {name: h2, inventories: {VCPU: {total: 4}}}]}}
  - set_group: {name: apart, policy: anti-affinity}
  - set_reservation: {name: r, request: {items: [{consumers: [s1, s2], kind: compute, resources: {VCPU: 2}, hints: {force_hosts: [h2]}}]}, project_id: lab}
  - select_destinations: {request: {items: [{consumers: [a], kind: compute, resources: {VCPU: 2}, project_id: lab, groups: [apart]}]}}
    expect: {hosts: [h2]}
  - select_destinations: {request: {items: [{consumers: [b], kind: compute, resources: {VCPU: 2}, project_id: lab, groups: [apart]}]}}
    expect: {hosts: [h1]}
  - select_destinations: {request: {items: [{consumers: [c], kind: compute, resources: {VCPU: 2}, project_id: lab}]}}
    expect: {hosts: [h2]}
