"""The shapes of the scheduler's answers. A newer scheduler may add fields to any of them."""

from typing import Any

from typing_extensions import NotRequired, TypedDict


class PartsTaken(TypedDict):
    allocations: dict[str, dict[str, int]]
    mappings: dict[str, list[str]]
    request_groups: dict[str, dict[str, dict[str, int]]]
    numa_cells: list[dict[str, int]]
    pci: dict[str, int]


class Selection(TypedDict):
    consumer: str
    host: str
    kind: str
    alternates: list[str]
    parts_taken: NotRequired[PartsTaken]
    alternates_parts: NotRequired[dict[str, PartsTaken]]


class Ranked(TypedDict):
    host: str
    weight: float
    shares: NotRequired[dict[str, float]]
    node_name: NotRequired[str]


class ItemExplanation(TypedDict):
    hosts: int
    passed: int
    rejected: dict[str, int]
    ranking: list[Ranked]


class Explanation(TypedDict):
    feasible: bool
    ready: bool
    code: str | None
    message: str
    items: list[ItemExplanation]


class Reason(TypedDict):
    filter: str
    reason: str


class Verdict(TypedDict):
    passes: bool
    reasons: list[Reason]


class HostExplanation(TypedDict):
    host: str
    items: list[Verdict]


class DomainCapacity(TypedDict):
    name: str
    count: int | None
    exact: bool


class Capacity(TypedDict):
    count: int | None
    exact: bool
    by: str | None
    domains: list[DomainCapacity]
    reserved: NotRequired[int]


class Decision(ItemExplanation):
    consumer: str
    time: str
    scheduler: str
    request_id: str | None
    method: str
    request: dict[str, Any]
    placed: bool
    code: str | None
    message: str


class EventDecision(ItemExplanation):
    code: str | None


class ClaimOnHost(TypedDict):
    consumer: str
    state: str
    owner: str | None
    project_id: str | None
    kind: str
    resources: dict[str, int]


class Event(TypedDict):
    id: int
    time: str
    outcome: str
    about: str  # "consumer", "host", "aggregate", "group" or "reservation"
    name: str
    message: str
    project_id: str | None
    kind: str | None
    resources: dict[str, int] | None
    host: str | None
    from_host: str | None
    node_names: dict[str, str]  # The names that the event's nodes had then, by UUID.
    actor: str | None
    reason: str | None
    method: str | None
    request_id: str | None
    scheduler: str
    decision: EventDecision | None
    # Only ``get_event`` gives these: the first for a decision, and the others for "down".
    request: NotRequired[dict[str, Any]]
    claims: NotRequired[list[ClaimOnHost]]
    claim_count: NotRequired[int]


class HistoryPage(TypedDict):
    events: list[Event]
    next: str | None


class Claim(TypedDict):
    consumer: str
    host: str
    kind: str
    resources: dict[str, int]
    state: str
    groups: list[str]
    owner: str | None
    moving_to: str | None
    project_id: str | None
    image: dict[str, str] | None
    expires_in: float | None
    shared_resources: NotRequired[dict[str, int]]
    volume_type_id: NotRequired[str]
    node_names: NotRequired[dict[str, str]]  # ``find_claims`` names the claim's nodes, by UUID.
    size_unknown: NotRequired[bool]
    parts_taken: NotRequired[PartsTaken]
    moving_parts: NotRequired[PartsTaken]
    planned_move: NotRequired[bool]
    moving_flavor: NotRequired[str]


class Host(TypedDict):
    name: str
    node_name: str | None
    kind: str
    up: bool
    status: str
    enabled: bool
    disabled_reason: str | None
    agent: str | None
    report_age: float | None
    availability_zone: str | None
    aggregates: list[str]
    total: dict[str, float | None]
    free: dict[str, float | None]
    claims: int
    traits: list[str]
    capabilities: NotRequired[dict[str, Any]]
    parts: NotRequired[dict[str, list[dict[str, Any]]]]
    reserved: NotRequired[dict[str, int]]
    fenced: NotRequired[bool]  # It is kept for certain images or projects.
    # These are for pools: the GB in use, the most GB that a thin one may promise, and the aggregate
    # whose pools draw on the same storage.
    written: NotRequired[float]
    thin_limit: NotRequired[float]
    shares_capacity: NotRequired[str]
    # These are for nodes: "maintenance", "cleaning", "error" or "unavailable", and Ironic's words.
    condition: NotRequired[str]
    condition_reason: NotRequired[str]


class HostDetail(Host):
    down_since: str | None
    disabled_by: str | None
    disabled_at: str | None
    disabled_aggregate: str | None  # This is set if the host is disabled only as a member.


class RejectedHost(TypedDict):
    host: str
    reason: str


class AgentStatus(TypedDict):
    name: str
    service_name: str
    host: str
    cluster_name: str | None
    up: bool
    report_age: float | None
    report_interval: float | None
    hosts: int
    rejected: list[RejectedHost]


Agent = AgentStatus  # The name in earlier releases.


class StatusFault(TypedDict):
    scheduler: str
    check: str
    problem: str
    cure: str
    warning: bool  # The fault does not stop scheduling.


class Status(TypedDict):
    scheduler: str
    ready: bool
    waiting_for: list[str]
    lag: float | None
    peers: list[str]
    ledger: dict[str, Any]
    hosts: dict[str, dict[str, int]]
    agents: dict[str, int]
    claims: dict[str, int]
    faults: NotRequired[list[StatusFault]]
    slots: NotRequired[dict[str, int]]  # Reservations' slots: "used", "free" and "stranded".


class OptionInForce(TypedDict):
    section: str
    name: str
    value: Any
    source: str  # "default", a file's path, "environment", "command line" or "derived"


class Options(TypedDict):
    scheduler: str
    options: list[OptionInForce]


class Amounts(TypedDict):
    """One resource class of some hosts. Pools that share their storage count once."""

    free: float
    total: float  # This is what may be promised, so it includes ratios of over-subscription.
    size: float  # This is the same, except that a thin pool counts at its real size.
    written: float | None  # This is what is physically in use. Only pools have it.
    reserved: float  # Reservations hold this much for later. It is not in ``free``.
    # These are the parts of ``free`` and ``total`` that only certain images or projects can use.
    fenced_free: float
    fenced_total: float


class ZoneSummary(TypedDict):
    name: str | None
    capacity: dict[str, Amounts]


class RackSummary(TypedDict):
    name: str | None  # None for the hosts that are in no rack.
    enabled: bool
    hosts: int
    up: int
    states: dict[str, int]
    usage: dict[str, Amounts]
    members: list[str]


class Summary(TypedDict):
    hosts: dict[str, dict[str, int]]  # By kind and state. Each host counts once.
    capacity: dict[str, Amounts]
    zones: list[ZoneSummary]
    racks: list[RackSummary]
    to_fix: list[str]


class Aggregate(TypedDict):
    name: str
    hosts: list[str]
    metadata: dict[str, str]
    level: str | None
    enabled: bool
    disabled_reason: str | None
    unmatched: list[str]
    warnings: NotRequired[list[str]]


class Group(TypedDict):
    name: str
    policy: str
    level: str | None
    max_per_domain: int
    members: int
    projects: NotRequired[list[str] | None]
    warnings: NotRequired[list[str]]


class Slot(TypedDict):
    name: str
    kind: str
    resources: dict[str, int]
    host: str
    consumer: str | None
    problem: str | None


class Reservation(TypedDict):
    name: str
    project_id: str | None
    expires_in: float | None
    slots: list[Slot]


class TopologyChange(TypedDict):
    name: str
    action: str
    added: list[str]
    removed: list[str]
    changed: list[str]


class UnmatchedMember(TypedDict):
    aggregate: str
    host: str


class TopologyResult(TypedDict):
    changes: list[TopologyChange]
    unmatched: list[UnmatchedMember]
    warnings: list[str]


class Finding(TypedDict):
    type: str
    consumer: str | None
    host: str | None
    message: str
    move: dict[str, Any] | None


class PlannedMove(TypedDict):
    consumer: str
    from_host: str
    host: str


class StuckClaim(TypedDict):
    consumer: str
    message: str


class FleetFigures(TypedDict):
    empty: int
    fullest: float


class FleetChange(TypedDict):
    kind: str
    hosts: int
    before: FleetFigures
    after: FleetFigures


class MovePlan(TypedDict):
    complete: bool
    message: str
    waves: list[list[PlannedMove]]
    stuck: list[StuckClaim]
    fleet: list[FleetChange]
    placed: NotRequired[dict[str, str]]


class DomainSurvival(TypedDict):
    name: str
    hosts: int
    claims: int
    verdict: str
    unplaced: int
    consumers: list[str]
    short: dict[str, dict[str, int]]
    message: str | None


class Survival(TypedDict):
    domains: list[DomainSurvival]
    next_marker: str | None
    total: int
    claims_outside: int


class ShadowedRequest(TypedDict):
    id: str
    time: str
    service: str
    operation: str
    request_id: str | None
    count: int
    consumers: list[str]
    outcome: str
    hosts: list[str]
    billet_hosts: list[str]
    reason: str
    seconds: float | None


class ShadowStatus(TypedDict):
    service: str
    last_seen: str
    checked_until: str | None
    notes: list[str]


class ShadowReport(TypedDict):
    requests: int
    first: str | None
    counts: dict[str, int]
    risks: int
    seconds: dict[str, float] | None
    findings: list[ShadowedRequest]
    shadows: list[ShadowStatus]
