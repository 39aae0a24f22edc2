"""``plan_moves``: the moves that drain hosts, make room, or pack or even out the fleet.

A goal's search works on a ``Layout``, and makes one step at a time as if each were confirmed at
once. A step is the moves that must be in one call: one claim's, or those of an affinity group.

    goals.py        the RPC method, which takes a snapshot and calls one of the next four
    drain.py        empties hosts
    room.py         makes room for a request, or for the claims that a drain has left over
    consolidate.py  empties as many hosts as it can
    balance.py      relieves the fullest hosts
    direct.py       finds the step that takes claims straight to hosts with room
    exact.py        tries every sequence of steps, on a small fleet
    shortage.py     proves by counting that a drain cannot be completed
    waves.py        puts the steps into waves, and judges each as ``move_claims`` will
    survival.py     ``get_survival``, which places a failed domain's claims on the same layout
"""
