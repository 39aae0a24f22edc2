"""The driver that runs inside cinder-scheduler. See docs/cinder.md.

It may import only what Cinder itself needs, and only ``driver`` and ``database`` import Cinder.
"""
