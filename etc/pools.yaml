# Figures for the volume agent's static driver. Edits show in the next report.
storage_protocol: FC
pools:
  - pool_name: fast
    total_capacity_gb: 2000
    free_capacity_gb: 1500
    QoS_support: true
  - pool_name: bulk
    storage_protocol: iSCSI
    total_capacity_gb: 10000
    free_capacity_gb: 8000
    provisioned_capacity_gb: 6000
    thin_provisioning_support: true
    max_over_subscription_ratio: 2.0
