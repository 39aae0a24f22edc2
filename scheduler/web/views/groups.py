"""Groups, and where one's members are."""

from typing_extensions import TypedDict

from scheduler.rpc import results
from scheduler.web import parameters
from scheduler.web.route import Route
from scheduler.web.sources import Sources
from scheduler.web.views import paging
from scheduler.web.views.claims import ClaimList, list_claims


class GroupList(paging.Paged):
    read_at: str
    groups: list[results.Group]


class GroupView(TypedDict):
    group: results.Group
    members: ClaimList
    history: results.HistoryPage


def list_groups(sources: Sources, page: int = 1) -> GroupList:
    """Groups, by name."""
    fleet = sources.fleet
    groups, paged = paging.cut(list(fleet.groups.values()), page)
    return {"read_at": fleet.read_at, "groups": groups, **paged}


def show_group(sources: Sources, name: str) -> GroupView:
    """One group, with its first members and its latest edits."""
    members = list_claims(sources, group=name)  # This refuses a typo, with the nearest name.
    return {
        "group": sources.client.get_groups(name=name)[0],
        "members": members,
        "history": sources.client.get_history(group=name, limit=paging.RECENT_EVENTS),
    }


ROUTES = [
    Route("groups", list_groups, [parameters.PAGE]),
    Route("group", show_group, [parameters.text("name", "A group.", required=True)]),
]
