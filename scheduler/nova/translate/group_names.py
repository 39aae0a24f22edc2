"""The names of groups in Billet.

The copy of a server group is ``nova:UUID``. It is ``nova:UUID:LEVEL`` if the hint ``spread_by`` has
applied the group's policy to a level of aggregates, such as racks. Other groups are an operator's.
"""

from collections.abc import Iterable

from scheduler.nova.scheduler_api import PREFIX


def operators_groups(groups: Iterable[str]) -> list[str]:
    """The groups that are not copies of a server group."""
    return [name for name in groups if not name.startswith(PREFIX)]


def unchecked_by_nova(groups: Iterable[str]) -> list[str]:
    """All groups but the server groups without a level, which nova-compute checks again."""
    return [name for name in groups if not name.startswith(PREFIX) or name.count(":") > 1]
