# All but one of these tests look inside nova-scheduler, so no other scheduler can pass them.
# Each id is without its "nova.tests.functional.".

- reason: >-
    It mocks Nova's group filter to pass every host, so that nova-compute sees a violation.
  tests:
    - test_server_group.ServerGroupTestV21.test_failed_count_with_affinity_violation
    - test_server_group.ServerGroupTestV21.test_failed_count_with_anti_affinity_violation
    - test_server_group.ServerGroupTestV215.test_failed_count_with_affinity_violation
    - test_server_group.ServerGroupTestV215.test_failed_count_with_anti_affinity_violation
    - test_server_group.ServerGroupTestV264.test_failed_count_with_affinity_violation
    - test_server_group.ServerGroupTestV264.test_failed_count_with_anti_affinity_violation
    - test_server_group.ServerGroupTestV295.test_failed_count_with_affinity_violation
    - test_server_group.ServerGroupTestV295.test_failed_count_with_anti_affinity_violation

- reason: >-
    It reads the arguments with which Nova's NUMA filter was called.
  tests:
    - libvirt.test_numa_servers.NUMAServerTestWithCountingQuotaFromPlacement.test_resize_revert_server_with_numa
    - libvirt.test_numa_servers.NUMAServerTestWithCountingQuotaFromPlacement.test_resize_vcpu_to_pcpu
    - libvirt.test_numa_servers.NUMAServersTest.test_resize_revert_server_with_numa
    - libvirt.test_numa_servers.NUMAServersTest.test_resize_vcpu_to_pcpu
    - libvirt.test_numa_servers.NUMAServersWithNetworksTest.test_cold_migrate_with_physnet

- reason: >-
    It counts the hosts that Nova's HostManager.get_filtered_hosts returns.
  tests:
    - test_aggregates.TestAggregateMultiTenancyIsolationFilter.test_aggregate_multitenancy_isolation_filter

- reason: >-
    It reads the raw weights in the debug log of Nova's weight handler.
  tests:
    - regressions.test_bug_2125935.TestImagePropsWeigher.test_boot

- reason: >-
    It mocks the PUT with which nova-scheduler allocates, to make it fail. Billet sends a POST.
  tests:
    - test_servers.ConsumerGenerationConflictTest.test_create_server_fails_as_placement_reports_consumer_conflict
    - test_servers.ConsumerGenerationConflictTest.test_migrate_claim_on_dest_fails
    - test_servers.ConsumerGenerationConflictTest.test_evacuate_fails_allocating_on_dest_host

- reason: >-
    It mocks claim_resources, and counts on nova-scheduler to make the first call of it.
  tests:
    - test_servers.ServerRescheduleTests.test_allocation_fails_during_reschedule
    - test_servers.ServerRescheduleTestsWithNestedResourcesRequest.test_allocation_fails_during_reschedule

- reason: >-
    It makes SchedulerManager._ensure_sufficient_hosts raise, to stop the build after the
    allocation.
  tests:
    - test_servers.ServerDeleteBuildTests.test_delete_stuck_build_instance_after_claim

- reason: >-
    It expects Nova's bug 1874664, by which two servers that each fit on a GPU of one host are
    refused. Billet places them.
  tests:
    - libvirt.test_vgpu.VGPUTests.test_multiple_instance_create_filling_up_capacity

- reason: >-
    It asserts whether Nova's NUMA or PCI filter was called. That assertion is left out, and the
    test must pass all its others.
  spies_on_filter: true
  tests:
    - libvirt.test_numa_servers.NUMAServerTestWithCountingQuotaFromPlacement.test_create_server_with_dedicated_policy
    - libvirt.test_numa_servers.NUMAServerTestWithCountingQuotaFromPlacement.test_create_server_with_dedicated_policy_fails
    - libvirt.test_numa_servers.NUMAServerTestWithCountingQuotaFromPlacement.test_create_server_with_dedicated_policy_old_configuration
    - libvirt.test_numa_servers.NUMAServerTestWithCountingQuotaFromPlacement.test_create_server_with_hugepages
    - libvirt.test_numa_servers.NUMAServerTestWithCountingQuotaFromPlacement.test_create_server_with_hugepages_fails
    - libvirt.test_numa_servers.NUMAServerTestWithCountingQuotaFromPlacement.test_create_server_with_isolate_thread_policy_fails
    - libvirt.test_numa_servers.NUMAServerTestWithCountingQuotaFromPlacement.test_create_server_with_isolate_thread_policy_old_configuration
    - libvirt.test_numa_servers.NUMAServerTestWithCountingQuotaFromPlacement.test_create_server_with_mixed_policy
    - libvirt.test_numa_servers.NUMAServerTestWithCountingQuotaFromPlacement.test_create_server_with_mixed_policy_asymmetric_multi_numa
    - libvirt.test_numa_servers.NUMAServerTestWithCountingQuotaFromPlacement.test_create_server_with_mixed_policy_fails
    - libvirt.test_numa_servers.NUMAServerTestWithCountingQuotaFromPlacement.test_create_server_with_numa_fails
    - libvirt.test_numa_servers.NUMAServerTestWithCountingQuotaFromPlacement.test_create_server_with_numa_topology
    - libvirt.test_numa_servers.NUMAServerTestWithCountingQuotaFromPlacement.test_create_server_with_numa_topology_and_cpu_topology_and_pinning
    - libvirt.test_numa_servers.NUMAServerTestWithCountingQuotaFromPlacement.test_create_server_with_pcpu
    - libvirt.test_numa_servers.NUMAServerTestWithCountingQuotaFromPlacement.test_create_server_with_pcpu_fails
    - libvirt.test_numa_servers.NUMAServerTestWithCountingQuotaFromPlacement.test_resize_dedicated_policy_race_on_dest_bug_1953359
    - libvirt.test_numa_servers.NUMAServersTest.test_create_server_with_dedicated_policy
    - libvirt.test_numa_servers.NUMAServersTest.test_create_server_with_dedicated_policy_fails
    - libvirt.test_numa_servers.NUMAServersTest.test_create_server_with_dedicated_policy_old_configuration
    - libvirt.test_numa_servers.NUMAServersTest.test_create_server_with_hugepages
    - libvirt.test_numa_servers.NUMAServersTest.test_create_server_with_hugepages_fails
    - libvirt.test_numa_servers.NUMAServersTest.test_create_server_with_isolate_thread_policy_fails
    - libvirt.test_numa_servers.NUMAServersTest.test_create_server_with_isolate_thread_policy_old_configuration
    - libvirt.test_numa_servers.NUMAServersTest.test_create_server_with_mixed_policy
    - libvirt.test_numa_servers.NUMAServersTest.test_create_server_with_mixed_policy_asymmetric_multi_numa
    - libvirt.test_numa_servers.NUMAServersTest.test_create_server_with_mixed_policy_fails
    - libvirt.test_numa_servers.NUMAServersTest.test_create_server_with_numa_fails
    - libvirt.test_numa_servers.NUMAServersTest.test_create_server_with_numa_topology
    - libvirt.test_numa_servers.NUMAServersTest.test_create_server_with_numa_topology_and_cpu_topology_and_pinning
    - libvirt.test_numa_servers.NUMAServersTest.test_create_server_with_pcpu
    - libvirt.test_numa_servers.NUMAServersTest.test_create_server_with_pcpu_fails
    - libvirt.test_numa_servers.NUMAServersTest.test_resize_dedicated_policy_race_on_dest_bug_1953359
    - libvirt.test_numa_servers.NUMAServersWithNetworksTest.test_create_server_with_multiple_physnets
    - libvirt.test_numa_servers.NUMAServersWithNetworksTest.test_create_server_with_multiple_physnets_fail
    - libvirt.test_numa_servers.NUMAServersWithNetworksTest.test_create_server_with_physnet_and_tunneled_net
    - libvirt.test_numa_servers.NUMAServersWithNetworksTest.test_create_server_with_single_physnet
    - libvirt.test_pci_sriov_servers.PCIServersWithPortNUMAPoliciesTest.test_create_server_with_sriov_numa_affinity_policy_legacy_1___1___ACTIVE__
    - libvirt.test_pci_sriov_servers.PCIServersWithPortNUMAPoliciesTest.test_create_server_with_sriov_numa_affinity_policy_legacy_2__0___ERROR__
    - libvirt.test_pci_sriov_servers.PCIServersWithPortNUMAPoliciesTest.test_create_server_with_sriov_numa_affinity_policy_legacy_3__1___ACTIVE__
    - libvirt.test_pci_sriov_servers.PCIServersWithPortNUMAPoliciesTest.test_create_server_with_sriov_numa_affinity_policy_preferred_1___1___ACTIVE__
    - libvirt.test_pci_sriov_servers.PCIServersWithPortNUMAPoliciesTest.test_create_server_with_sriov_numa_affinity_policy_preferred_2__0___ACTIVE__
    - libvirt.test_pci_sriov_servers.PCIServersWithPortNUMAPoliciesTest.test_create_server_with_sriov_numa_affinity_policy_preferred_3__1___ACTIVE__
    - libvirt.test_pci_sriov_servers.PCIServersWithPortNUMAPoliciesTest.test_create_server_with_sriov_numa_affinity_policy_required_1___1___ERROR__
    - libvirt.test_pci_sriov_servers.PCIServersWithPortNUMAPoliciesTest.test_create_server_with_sriov_numa_affinity_policy_required_2__0___ERROR__
    - libvirt.test_pci_sriov_servers.PCIServersWithPortNUMAPoliciesTest.test_create_server_with_sriov_numa_affinity_policy_required_3__1___ACTIVE__
    - libvirt.test_pci_sriov_servers.PCIServersWithPortNUMAPoliciesTest.test_socket_policy_fail
    - libvirt.test_pci_sriov_servers.PCIServersWithPortNUMAPoliciesTest.test_socket_policy_multi_numa_pass
    - libvirt.test_pci_sriov_servers.PCIServersWithPortNUMAPoliciesTest.test_socket_policy_pass
    - libvirt.test_pci_sriov_servers.PCIServersWithSRIOVAffinityPoliciesTest.test_create_server_with_sriov_numa_affinity_policy_legacy_1___1___ACTIVE__
    - libvirt.test_pci_sriov_servers.PCIServersWithSRIOVAffinityPoliciesTest.test_create_server_with_sriov_numa_affinity_policy_legacy_2__0___ERROR__
    - libvirt.test_pci_sriov_servers.PCIServersWithSRIOVAffinityPoliciesTest.test_create_server_with_sriov_numa_affinity_policy_legacy_3__1___ACTIVE__
    - libvirt.test_pci_sriov_servers.PCIServersWithSRIOVAffinityPoliciesTest.test_create_server_with_sriov_numa_affinity_policy_preferred_1___1___ACTIVE__
    - libvirt.test_pci_sriov_servers.PCIServersWithSRIOVAffinityPoliciesTest.test_create_server_with_sriov_numa_affinity_policy_preferred_2__0___ACTIVE__
    - libvirt.test_pci_sriov_servers.PCIServersWithSRIOVAffinityPoliciesTest.test_create_server_with_sriov_numa_affinity_policy_preferred_3__1___ACTIVE__
    - libvirt.test_pci_sriov_servers.PCIServersWithSRIOVAffinityPoliciesTest.test_create_server_with_sriov_numa_affinity_policy_required_1___1___ERROR__
    - libvirt.test_pci_sriov_servers.PCIServersWithSRIOVAffinityPoliciesTest.test_create_server_with_sriov_numa_affinity_policy_required_2__0___ERROR__
    - libvirt.test_pci_sriov_servers.PCIServersWithSRIOVAffinityPoliciesTest.test_create_server_with_sriov_numa_affinity_policy_required_3__1___ACTIVE__
    - libvirt.test_pci_sriov_servers.PCIServersWithSRIOVAffinityPoliciesTest.test_socket_policy_multi_numa_pass
    - libvirt.test_pci_sriov_servers.PCIServersWithSRIOVAffinityPoliciesTest.test_socket_policy_pass
    - libvirt.test_pci_sriov_servers.SRIOVServersTest.test_create_server_with_PF
    - libvirt.test_pci_sriov_servers.SRIOVServersTest.test_create_server_with_VF
    - libvirt.test_pci_sriov_servers.SRIOVServersTest.test_create_server_with_VF_and_managed_not_set
    - libvirt.test_pci_sriov_servers.SRIOVServersTest.test_create_server_with_VF_and_managed_set_to_no
    - libvirt.test_pci_sriov_servers.SRIOVServersTest.test_create_server_with_VF_and_managed_set_to_yes
    - regressions.test_bug_1995153.Bug1995153RegressionTest.test_socket_policy_bug_1995153
