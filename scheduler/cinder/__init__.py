"""The driver that runs inside cinder-scheduler. See docs/cinder.md.

It may import only what Cinder itself needs, and only the two drivers and ``database`` import
Cinder. ``driver`` serves requests, and ``shadow_driver`` leaves them to Cinder's own scheduler.
"""
