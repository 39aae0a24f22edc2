"""OpenStack Placement: a client, the agents' resource tracker, and the scheduler's extra step.

``options`` is always safe to import. The other modules may need the ``openstack`` extra.
"""
