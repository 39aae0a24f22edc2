"""Nova's scheduler RPC, translated onto Billet's methods. Nothing here imports Nova.

``frontend`` serves the RPC. ``request``, ``demands``, ``images``, ``prefilters`` and ``scope`` say
in Billet's terms what a call asks for, and ``placing`` or ``rebuild`` answers it. In the
background, ``cloud`` reads Nova and Placement into a ``fleet``, reports that, and has ``claims``,
``adoption``, ``groups`` and ``aggregates`` bring the ledger into line with it.
"""
