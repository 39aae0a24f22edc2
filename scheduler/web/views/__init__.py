"""Every route. A view gathers and arranges; ``scheduler.summaries`` does all the counting."""

from scheduler.web.views import (
    claims,
    fit,
    fleet,
    groups,
    history,
    hosts,
    plans,
    rack_map,
    search,
)

ROUTES = [
    route
    for module in (fleet, rack_map, hosts, claims, groups, history, search, fit, plans)
    for route in module.ROUTES
]
