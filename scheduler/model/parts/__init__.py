"""The parts of a hypervisor: NUMA cells, pools of PCI devices, and providers other than its own.

``host``     What a host has, as its report says.
``request``  What one consumer needs of them.
``taken``    What one consumer was given.

All of these values can be hashed, so that hosts in the same state can share one answer.
"""
