"""The kinds of host. Each has its own capacity arithmetic, and its own words for refusals.

To add a kind of host, take ``compute`` as the example at each step:

1. Add its name to ``KINDS`` in ``scheduler.model.host``. That gives it a table in the fleet, and
   makes it valid in reports, requests, listings and metrics.
2. Write a module in ``scheduler.model.reports`` that parses its reports into ``HostState`` values,
   and add it to ``_FORMATS`` there. That package's docstring lists what the module must have.
3. Subclass ``Kind`` in a new module here, and add it to ``KIND_RULES`` below.
4. Add the options ``NAME_filters`` and ``NAME_weighers`` in ``scheduler.common.profile_options``,
   and run ``make sample``. The scheduler does not start without them.
5. Add it to ``_HOST_LISTS`` in ``scheduler.agent.parts``, which an agent's loop needs to split a
   large report.
6. Give it a flag in ``scheduler.cli.request``, if the ``billet`` command is to ask for it.
7. Describe its report in docs/reports.md, and add it to "Kind" in docs/glossary.md.

Claims, groups, the planner, the solver and the ledger then work for it unchanged. A few
places test for a kind by name, such as some weighers, the capacity metrics and the Placement step.
Search for ``"compute"`` to see whether the new kind needs the same treatment.
"""

from scheduler.engine.kinds.baremetal import BareMetalKind
from scheduler.engine.kinds.base import Kind, Limit
from scheduler.engine.kinds.compute import ComputeKind
from scheduler.engine.kinds.volume import VolumeKind

KIND_RULES: dict[str, Kind] = {
    "volume": VolumeKind(),
    "baremetal": BareMetalKind(),
    "compute": ComputeKind(),
}

__all__ = ["KIND_RULES", "Kind", "Limit"]
