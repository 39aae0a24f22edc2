"""Keeps OpenStack Placement in step with the ledger: a claim on a tracked host has an allocation.

``step.PlacementStep`` wraps the manager, and has the same ``call``. The manager knows nothing of
Placement. It only takes a list of hosts to exclude, and lets the step amend or take back claims.

One selection (``selecting.select``) goes like this:

1. ``Exclusions`` lists the hosts that Placement does not offer for the request. It gets them from
   the ``CandidateCache``, so most selections ask Placement nothing at this point.
2. The manager picks among the other hosts, and commits held claims to the ledger. If the
   exclusions would cause a refusal, they are first renewed from Placement.
3. For an item with ``shared_resources``, a ``SharingAllocator`` chooses the sharing providers.
4. The ``Allocator`` writes the allocations, which ``claim_allocations`` works out from the claims.
5. If Placement accepts them, each claim gets a note that says so, and the caller gets its answer.
   If Placement refuses, the claims are taken back, the refused hosts are excluded, and the
   selection returns to step 2. If Placement is down, the same happens with every tracked host
   excluded. The first time that a batch fails, no host is excluded. The search is told instead
   what each sharing provider has left, and divides the batch among them.

A move, a resize or an adoption cannot be taken back, so ``moving`` and ``adopting`` work the other
way round: they preview the change, allocate for it, and only then commit it.

No transaction covers both the ledger and Placement. Where they differ, the ledger is right:

- ``DirtyConsumers`` watches the ledger, and rewrites the allocation of each claim that changes.
- The ``Reconciler`` compares everything from time to time, which repairs what a crash left.
- ``AggregateSync`` copies Billet's aggregates, which link nodes to their sharing providers.

None of them changes an allocation that another service wrote. The HTTP client is in
``scheduler.rest``, and the providers themselves are kept by ``scheduler.agent.tracker``.
"""
