"""Reports storage back ends to the scheduler."""
