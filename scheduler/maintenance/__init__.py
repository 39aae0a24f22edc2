"""Carrying out a plan of moves, for ``billet plan apply``. It runs on the client.

Nothing here keeps a record of its own. The ledger says where each claim is, and Nova and Cinder say
what they are doing, so a run that was cut short goes on from whatever they show.

    application.py   the whole run, in order
    plan_file.py     the plan, as ``billet plan`` writes it
    closing.py       stops new placements on the hosts to be drained
    room.py          keeps the room that a plan makes
    waves.py         holds each wave's moves, and follows them to their end
    migrations.py    what asks Nova or Cinder to migrate, with servers.py and volumes.py
"""
