"""``billet nova check``: what would work differently, or not at all, if Billet served this cloud.

``access``, ``nova_options`` and ``queues`` check the setup. ``cloud`` reads the fleet into a
private scheduler. ``trials`` puts each of ``requests`` to the code that serves Nova, under Billet's
configuration. It puts those that are refused to the same code under ``reference``, which is Nova's.
"""
