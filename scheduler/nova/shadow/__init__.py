"""``[nova] shadow``: nova-scheduler answers every call, and Billet judges a copy of it.

``shadow`` shows the whole path. ``listener`` hears the copies, and they wait in ``backlog`` while
``outcomes`` learns what nova-scheduler did. ``trial`` then runs the code that would have served the
request, on what ``earlier`` shows: Nova and Placement without the waiting requests' servers.
``missed`` looks for the requests of which no copy came.
"""
