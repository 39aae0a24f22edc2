"""Reports bare metal nodes to the scheduler."""
