# The group db keeps the servers apart. Each of db-1 to db-3 keeps a server with its volume.
items:
  - consumers: [db-1]
    kind: baremetal
    resources: {CUSTOM_GOLD: 1}
    groups: [db, db-1]
  - consumers: [db-1-data]
    kind: volume
    resources: {DISK_GB: 200}
    extra_specs: {storage_protocol: FC}
    groups: [db-1]
  - consumers: [db-2]
    kind: baremetal
    resources: {CUSTOM_GOLD: 1}
    groups: [db, db-2]
  - consumers: [db-2-data]
    kind: volume
    resources: {DISK_GB: 200}
    extra_specs: {storage_protocol: FC}
    groups: [db-2]
  - consumers: [db-3]
    kind: baremetal
    resources: {CUSTOM_GOLD: 1}
    groups: [db, db-3]
  - consumers: [db-3-data]
    kind: volume
    resources: {DISK_GB: 200}
    extra_specs: {storage_protocol: FC}
    groups: [db-3]
