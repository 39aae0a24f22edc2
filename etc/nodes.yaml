# Nodes for the bare metal agent's file source. Edits show in the next report.
nodes:
  - name: node-1
    resource_class: gold
    traits: [CUSTOM_RAID]
    properties: {cpus: 64, memory_mb: 524288}
  - name: node-2
    resource_class: gold
    traits: [CUSTOM_RAID]
  - name: node-3
    resource_class: gold
  - name: node-4
    resource_class: silver
  - name: node-5
    resource_class: silver
    maintenance: true
