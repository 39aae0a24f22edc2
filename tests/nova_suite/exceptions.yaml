# These tests look inside nova-scheduler, so no other scheduler can pass them as they are.
# Each id is without its "nova.tests.functional.".

- reason: It mocks Nova's group filter to pass every host, so that nova-compute sees a violation.
  tests:
    - test_server_group.ServerGroupTestV264.test_failed_count_with_anti_affinity_violation
    - test_server_group.ServerGroupTestV295.test_failed_count_with_affinity_violation

- reason: It reads the raw weights in the debug log of Nova's weight handler.
  tests:
    - regressions.test_bug_2125935.TestImagePropsWeigher.test_boot

- reason: >-
    It asserts whether Nova's NUMA or PCI filter was called. That assertion is left out, and the
    test must pass all its others.
  spies_on_filter: true
  tests:
    - regressions.test_bug_1995153.Bug1995153RegressionTest.test_socket_policy_bug_1995153
