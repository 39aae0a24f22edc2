"""Filters say which hosts may take an item. They are plug-ins in ``billet.filters``.

To add a filter to Billet itself:

1. Write a module here, with a subclass of one of these:

   ``Filter``          Answers for all hosts at once, with a mask. See ``zone``.
   ``MetadataFilter``  Depends only on the metadata of a host's aggregates. See ``tenant``.
   ``LimitFilter``     Hands out something countable, which the solver must know of. See
                       ``num_instances``.
   ``HostFilter``      Answers for one host at a time. It is the simplest, and the slowest.

   Give it a ``why``, which refusals and ``billet explain`` show. If a pick can change its answer,
   read about ``reads_usage``, ``by_column`` and ``none_is_final`` in ``base``.
2. Add it to the ``billet.filters`` entry points in pyproject.toml, and install Billet again.
3. To turn it on by default, add its name to ``_SERVER_FILTERS`` or ``volume_filters`` in
   ``scheduler.common.profile_options``, and run ``make sample``. Any option of its own goes in
   ``FILTER_SCHEDULER_OPTS`` there, and reaches it in ``self.options``.
4. Add it to the table in docs/filters.md, and test it in tests/scheduler/engine/filters/.

A filter that no configuration may turn off has no entry point. It is listed in
``scheduler.manager.profiles`` instead. For a filter in another package, see docs/plugins.md.
"""

from scheduler.engine.filters.base import Filter, HostFilter, LimitFilter

__all__ = ["Filter", "HostFilter", "LimitFilter"]
