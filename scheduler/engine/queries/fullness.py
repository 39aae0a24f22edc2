"""How full hosts are. A host is as full as the resource class of which it has least left."""

from collections.abc import Mapping

import numpy as np

from scheduler.engine.arrays import Floats
from scheduler.engine.fleet.table import HostTable
from scheduler.engine.kinds import KIND_RULES
from scheduler.engine.planning.draft import Draft
from scheduler.model.request import NOTHING, Item

# Fullness that differs by less than this is the same but for rounding.
ROUNDING = 1e-9
# A pool's thick room is measured in the same gigabytes as its total. Its thin room is not.
_THICK = {"provisioning:type": "thick"}


class Fullness:
    """Measures the hosts of one kind, on any draft of the fleet that has this table."""

    def __init__(self, table: HostTable) -> None:
        self._kind = table.kind
        self._rules = KIND_RULES[table.kind]
        # By resource class, each host's total. It is 0 where there is none, or it is not known.
        self.totals: dict[str, Floats] = {}
        by_host = [self._rules.total(host) for host in table.states]
        for name in sorted(set().union(*by_host)):
            self.totals[name] = np.array([totals.get(name, 0) for totals in by_host], float)
        for column in self.totals.values():
            column[~np.isfinite(column)] = 0

    def of(self, draft: Draft, adding: Mapping[str, int] = NOTHING) -> Floats:
        """The share in use on each host, if each took these amounts too. A full host has 1."""
        hosts = draft.hosts(self._kind)
        if self._rules.exclusive:
            return np.minimum(hosts.consumers + bool(adding), 1.0)
        fullness = np.zeros(len(hosts))
        everything = Item(self._kind, dict.fromkeys(self.totals, 1), extra_specs=_THICK)
        for name, _, room in self._rules.limits(hosts, everything) if self.totals else ():
            total = self.totals[name]
            used = total - room + adding.get(name, 0)
            share = np.divide(used, total, out=np.zeros(len(hosts)), where=total > 0)
            np.maximum(fullness, share, out=fullness)
        return fullness
