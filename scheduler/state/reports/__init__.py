"""What agents have reported, and which report each host's row is taken from.

A *sender* is an agent, or one part of a large agent's report. Only its latest report is kept, and
each one replaces the whole list of its hosts. Several senders may list a host, as the members of a
cluster do. The best of their reports is the host's *source*, and the fleet's row is taken from it.

A report is *live* unless it may have waited in a queue. One that is not live updates figures, but
it brings no host up and settles no claim. A host is in one of these states:

              a live report lists it           its reports grow old, or say that it is down
    unknown ─────────────────────────▶ up ─────────────────────────────────────────────────▶ down
       ▲                               │ ▲ ◀──────────── a live report lists it ──────────── │
       │             no sender lists it│ │a live report lists it                             │
       │                               ▼ │                                                   │
       └── deleted, or past a limit ─ retired ◀────────────── no sender lists it ────────────┘

Claims and aggregates are in the ledger, so they outlast all of these states.

    agent_reports.py    The senders. Reports come in here, and are held to the limits.
    latest_report.py    One sender's report: whether another is newer, and how long it is current.
    host_sources.py     Chooses each host's source, and writes the host to the fleet.
    omissions.py        What was left out of reports, and why.
    readiness.py        Whether enough reports have come for a refusal to be true.
"""
