name: A partly known image keeps clear of fences and strict hosts, unless they are like its own
steps:
  - update_service_capabilities: {service_name: compute, host: cmp, capabilities: {hosts: [{name: a, inventories: {VCPU: {total: 4}}}, {name: b, inventories: {VCPU: {total: 4}}}, {name: plain, inventories: {VCPU: {total: 9}}}]}}
  - set_aggregate: {name: tagged, hosts: [a, b], metadata: {licence: oracle}}
  - explain: {request: {items: [{consumers: [i], kind: compute, resources: {VCPU: 1}, image: {'billet:known_keys': 'hw_*'}}]}}
    expect: {passing: [a, b, plain]}
  - set_aggregate: {name: tagged, hosts: [a, b], metadata: {'exclusive_image:licence': oracle}}
  - explain: {request: {items: [{consumers: [i], kind: compute, resources: {VCPU: 1}, image: {'billet:known_keys': 'hw_*'}}]}}
    expect: {passing: []}
  - explain: {request: {items: [{consumers: [i], kind: compute, resources: {VCPU: 1}, image: {'billet:known_keys': 'hw_*,lic*'}}]}}
    expect: {passing: [plain]}
  - adopt_claims: {claims: [{consumer: old, host: a, resources: {VCPU: 1}, image: {'billet:known_keys': ''}}]}
  - move_claim: {consumer: old}
    expect: {hosts: [b]}
  - set_aggregate: {name: tagged, hosts: [plain], metadata: {aggregate_image_filter_strict_isolation: 'true'}}
  - set_aggregate: {name: other, hosts: [a], metadata: {licence: oracle}}
  - explain: {request: {items: [{consumers: [i], kind: compute, resources: {VCPU: 1}, image: {'billet:known_keys': ''}}]}}
    expect: {passing: [a, b]}
