"""The claims, and how much must be subtracted from each host's reported figures because of them.

A claim, whether held or confirmed, has a *hold* on each host where it takes room. If a host's
figures do not show usage, its holds are always subtracted in full. A pool's figures do show usage,
so a hold on it is subtracted only until they include the volume. Then the hold has *settled*. Each
scheduler works this out for itself, because each receives reports at its own pace. When in doubt it
subtracts twice.

                  the claim is confirmed           a live report lists the consumer,
                  or the host lists it             or the second live report arrives
    claim ─▶ missing ────────────────▶ unreported ─────────────────────────────────▶ settled
               ▲                         │    ▲                                       │  │
               │                         │    └── growth, or another agent's figures ─┘  │
               └─────────────────────────┴─────── the host stops listing the consumer ───┘

    missing      The volume is not on the pool, as far as the scheduler can tell. The whole
                 hold is subtracted, and no report settles it.
    unreported   The volume exists, but the figures may be older. What they may lack is subtracted.
    settled      The figures include it. Nothing is subtracted.

For example, a volume of 10 GB is placed on a pool that reports 100 GB free:

1. The claim is committed. ``ClaimCache.set_claim`` has ``ClaimHolds.update`` open a missing hold,
   and the pool has 90 GB of room.
2. The caller makes the volume and confirms the claim. The hold is now unreported.
3. A report arrives. It may have been sampled before the volume was made, so it settles nothing,
   unless it lists the volume. If it says 90 GB, the volume is subtracted twice for now.
4. Another arrives, which was sent at least half a report interval later. ``UsageTracker.settle``
   stops subtracting the hold, and the pool's room is the 90 GB that it reports.

Growth settles only by the second report, because a listing does not say how large a consumer is.
Pools that share capacity each get a hold for the claim, which settles by that pool's own reports.

    claim_cache.py          The claims. Entries and live reports come in here.
    holds.py                Which holds a claim needs, and which of them are missing.
    usage.py                Each hold's amounts, their settling, and the columns that sum them.
    parts.py                The NUMA cells, devices and providers that claims hold.
    reported_consumers.py   Which hosts list which consumers.
    released_nodes.py       Nodes that must be reported free before they are offered again.
    slot_holds.py           What the slots of reservations hold, which never settles.
    reservation_cache.py    The reservations, and when they end.
    deadlines.py            When held claims lapse.
"""
