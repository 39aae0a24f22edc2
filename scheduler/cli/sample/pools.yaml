storage_protocol: FC
pools:
  - {pool_name: fc-1, total_capacity_gb: 1000, free_capacity_gb: 820}
  - {pool_name: fc-2, total_capacity_gb: 1000, free_capacity_gb: 640}
  - {pool_name: fc-3, total_capacity_gb: 1000, free_capacity_gb: 410}
