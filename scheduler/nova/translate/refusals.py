"""What a tenant reads in a server's fault when no host is found."""

from scheduler.model.errors import NoValidHost

# These are Nova's own words, which people and tools look for.
NO_VALID_HOST = "No valid host was found."
_FILTERED_OUT = "There are not enough hosts available."

# These stand for the checks that nova-scheduler leaves to Placement.
_PLACEMENT_FILTERS = {
    "AvailabilityZoneFilter",
    "CapacityFilter",
    "EnabledFilter",
    "ResourceClassFilter",
    "TraitsFilter",
}
# nova-scheduler has no refusals like these, so it has no words for them.
_OWN_CODES = ("search_limit", "unsupported")


def fault(refusal: NoValidHost, in_novas_words: bool) -> str:
    """nova-scheduler gives no reason if Placement has no candidate, and otherwise only one."""
    if not in_novas_words or refusal.code in _OWN_CODES:
        return f"{NO_VALID_HOST} {refusal.public_message}"
    no_candidate = any(
        not item["passed"] and item["rejected"].keys() <= _PLACEMENT_FILTERS
        for item in refusal.explanation.get("items", ())
    )
    return f"{NO_VALID_HOST} {'' if no_candidate else _FILTERED_OUT}"
