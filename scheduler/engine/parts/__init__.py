"""Fits a consumer into the parts of a hypervisor: its NUMA cells, PCI pools and providers.

A host's totals are columns like any other's, and passing them is necessary but not enough. The
rest is a search, which is too slow to run on every host. So it runs on a ``FreeParts``, which has
no names in it, and all hosts in the same state share the answer.

    free.py       What a host has left, and what a fit takes from that.
    cells.py      A guest's cells in the host's.
    devices.py    PCI requests in the host's pools.
    providers.py  Request groups in the host's providers.
    fit.py        All three together.
    shortfall.py  What was lacking, if nothing fits.
    holds.py      What a host has left once the claims that its figures lack are taken off.
    index.py      That, for every host of the fleet. The state keeps it current.
    view.py       The same as it would be in one draft.
    remainder.py  What a reservation's slot holds beside the consumer that is using it.
    together.py   Several consumers on one host at once.
    sharing.py    Sharing providers, whose room many hosts draw on.

``planning.parts_filter`` sets one item against many hosts, and keeps the answers.
"""
