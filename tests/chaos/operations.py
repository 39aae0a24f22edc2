"""Which kinds of operation a history shows to have succeeded. A run goes on until it has all."""

from collections import Counter

from tests.chaos.history import OK
from tests.chaos.holds import consumers_of, larger, stories

REQUIRED = (
    "select a hypervisor that reports used",
    "select a hypervisor that does not report used",
    "select again on another scheduler",
    "grow a volume",
    "shrink a volume",
    "grow a guest",
    "shrink a guest",
    "move with a new item to its own host",
    "move with a new item to another host",
    "move several claims in one call",
    "move an affinity group in one call",
    "use a slot",
)


def count_operations(layout, calls):
    return Counter(
        name
        for story in stories(calls).values()
        for name in (*_named(layout, story), *_selections(layout, story))
    )


def _named(layout, story):
    released_on = None
    for call in story.calls:
        if call.outcome != OK or not story.holds:
            continue
        first = story.holds[0]
        if call.method == "release_claims":
            released_on = call.server
        elif call.method == "select_destinations":
            if released_on and call.server not in (None, released_on):
                yield "select again on another scheduler"
        elif call.method == "resize_claim":
            grew = larger(first.amounts, call.arguments["resources"]) != first.amounts
            noun = "volume" if first.host in layout.pools else "guest"
            yield f"grow a {noun}" if grew else f"shrink a {noun}"
        elif call.method == "move_claim" and "item" in call.arguments:
            where = "its own" if call.result["host"] == first.host else "another"
            yield f"move with a new item to {where} host"
        elif call.method == "move_claims" and consumers_of(call)[0] == story.consumer:
            own_group = set(story.groups).difference(layout.groups)
            yield f"move {'an affinity group' if own_group else 'several claims'} in one call"


def _selections(layout, story):
    for hold in story.holds:
        if hold.how == "select" and hold.project:
            yield "use a slot"
        if hold.how == "select" and hold.host in layout.hypervisors:
            inventories = layout.hypervisors[hold.host].values()
            verb = "reports" if any("used" in i for i in inventories) else "does not report"
            yield f"select a hypervisor that {verb} used"
