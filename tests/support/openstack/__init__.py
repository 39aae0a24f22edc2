"""Real OpenStack services on loopback, for tests/openstack and benchmarks/peers."""
