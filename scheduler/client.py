"""The scheduler's client, for API services and the billet command. See docs/client.md."""

import copy
import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, cast

from oslo_config import cfg
from oslo_context import context as oslo_context
from typing_extensions import Self

from scheduler.common.paging import every_row
from scheduler.model.errors import (
    BadInput,
    BilletError,
    Conflict,
    InvalidRequest,
    NotFound,
    NotReady,
    NoValidHost,
    Unavailable,
)
from scheduler.model.history import Actor
from scheduler.rpc import caller, results, transport
from scheduler.rpc.caller import SchedulerFault, Unreachable, UnsupportedVersion

__all__ = [
    "BadInput",
    "BilletError",
    "Conflict",
    "InvalidRequest",
    "NoValidHost",
    "NotFound",
    "NotReady",
    "SchedulerClient",
    "SchedulerFault",
    "Unavailable",
    "Unreachable",
    "UnsupportedVersion",
]

Document = Mapping[str, Any]
Names = Sequence[str]

PAGE_SIZE = 1000


class SchedulerClient:
    """One method for each RPC in docs/rpc.md. Make one for a process; threads may share it.

    :param conf: The service's options, for oslo.messaging's settings and the version cap.
    :param transport_url: Billet's broker, where it is not ``[DEFAULT] transport_url``.
    :param version_cap: Overrides ``[upgrade_levels] scheduler``.
    :param timeout: Seconds to wait for each answer; by default ``rpc_response_timeout``.
    :param retries: How many times to repeat a call that got no answer.
    :param patience: Seconds for which to repeat a call that is ``NotReady`` or ``Unavailable``.
    """

    def __init__(
        self,
        conf: cfg.ConfigOpts,
        transport_url: str | None = None,
        *,
        version_cap: str | None = None,
        timeout: float | None = None,
        retries: int = 2,
        patience: float = 30,
    ) -> None:
        cap = version_cap or caller.configured_cap(conf)
        connect = functools.partial(transport.connect, conf, transport_url)
        self._caller = caller.RpcCaller(connect, cap, timeout, retries, patience)
        self._context: Any = None
        self._actor: Actor | None = None

    def with_context(self, context: Any) -> Self:
        """A view of this client whose calls carry that request context's ids, and nothing else.

        Without one, calls carry the ids of the thread's current oslo.context, if it has one.
        """
        view = copy.copy(self)
        view._context = context
        return view

    def acting_as(self, actor: str, reason: str | None = None) -> Self:
        """A view of this client whose changes the history puts down to this actor and reason."""
        view = copy.copy(self)
        view._actor = Actor(actor, reason)
        return view

    @property
    def broker(self) -> str:
        """The broker's addresses, without credentials."""
        return self._caller.broker

    def can_send(self, method: str) -> bool:
        """Whether the version cap allows an RPC method."""
        return self._caller.can_send(method)

    def close(self) -> None:
        """Close the connections, which views from ``with_context`` share."""
        self._caller.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    # Placing

    def select_destinations(self, request: Document) -> list[results.Selection]:
        """Claim a host for every consumer, or raise ``NoValidHost`` and claim none."""
        return cast(list[results.Selection], self._call("select_destinations", request=request))

    def explain(self, request: Document) -> results.Explanation:
        """Say whether a request would be placed, and why. Changes nothing."""
        return cast(results.Explanation, self._call("explain", request=request))

    def explain_host(self, request: Document, host: str) -> results.HostExplanation:
        """Give every reason for which one host is refused."""
        return cast(results.HostExplanation, self._call("explain_host", request=request, host=host))

    def get_capacity(self, request: Document, by: str | None = None) -> results.Capacity:
        """Count the copies of a request that fit, in all and by ``zone`` or a level."""
        return cast(results.Capacity, self._call("get_capacity", request=request, by=by))

    def get_decisions(self, consumer: str, limit: int = 10) -> list[results.Decision]:
        """The recorded decisions about a consumer, newest first."""
        found = self._call("get_decisions", consumer=consumer, limit=limit)
        return cast(list[results.Decision], found)

    # History

    def get_history(
        self,
        project_id: str | None = None,
        consumer: str | None = None,
        host: str | None = None,
        aggregate: str | None = None,
        group: str | None = None,
        request_id: str | None = None,
        outcomes: Names | None = None,
        since: str | None = None,
        until: str | None = None,
        limit: int = 100,
        marker: str | None = None,
    ) -> results.HistoryPage:
        """Events that match every filter, newest first. ``marker`` is the last page's ``next``."""
        page = self._call(
            "get_history",
            project_id=project_id,
            consumer=consumer,
            host=host,
            aggregate=aggregate,
            group=group,
            request_id=request_id,
            outcomes=outcomes,
            since=since,
            until=until,
            limit=limit,
            marker=marker,
        )
        return cast(results.HistoryPage, page)

    def get_event(self, event_id: int) -> results.Event:
        """One event, with a decision's request, or the claims of a host that went down."""
        return cast(results.Event, self._call("get_event", event_id=event_id))

    # Claims

    def confirm_claims(self, consumers: Names, hosts: Mapping[str, str] | None = None) -> None:
        """Make held claims, or moves, final. ``hosts`` says where each must be."""
        self._call("confirm_claims", consumers=consumers, hosts=hosts)

    def renew_claims(self, consumers: Names, ttl: float | None = None) -> None:
        """Restart the time after which held claims lapse."""
        self._call("renew_claims", consumers=consumers, ttl=ttl)

    def release_claims(self, consumers: Names, owner: str | None = None) -> None:
        """Free claims; with ``owner``, only that owner's. An unknown consumer is no error."""
        self._call("release_claims", consumers=consumers, owner=owner)

    def move_claim(
        self,
        consumer: str,
        host: str | None = None,
        from_host: str | None = None,
        force: bool = False,
        item: Document | None = None,
        ttl: float | None = None,
        alternates: int = 0,
    ) -> results.Selection:
        """Claim another host. Only a call with ``host`` or ``from_host`` is safe to retry."""
        moved = self._call(
            "move_claim",
            # With neither, a repeat would move the consumer a second time.
            repeatable=host is not None or from_host is not None,
            consumer=consumer,
            host=host,
            from_host=from_host,
            force=force,
            item=item,
            ttl=ttl,
            alternates=alternates or None,
        )
        return cast(results.Selection, moved)

    def move_claims(
        self, moves: Sequence[Document], ttl: float | None = None
    ) -> list[results.Selection]:
        """Make every move or none. Each is ``{consumer, from_host, host}``. Safe to retry."""
        return cast(list[results.Selection], self._call("move_claims", moves=moves, ttl=ttl))

    def plan_moves(self, goal: Document, max_moves: int | None = None) -> results.MovePlan:
        """Find the waves of moves that would reach a goal. Changes nothing."""
        return cast(results.MovePlan, self._call("plan_moves", goal=goal, max_moves=max_moves))

    def get_survival(self, level: str, marker: str | None = None) -> results.Survival:
        """One page of failure domains, each with whether its claims would fit elsewhere."""
        return cast(results.Survival, self._call("get_survival", level=level, marker=marker))

    def abort_move(self, consumer: str) -> None:
        """Give up a move's destination."""
        self._call("abort_move", consumer=consumer)

    def resize_claim(self, consumer: str, resources: Mapping[str, int]) -> results.Claim:
        """Change a claim's amounts on its own host."""
        claim = self._call("resize_claim", consumer=consumer, resources=resources)
        return cast(results.Claim, claim)

    def adopt_claims(self, claims: Sequence[Document]) -> None:
        """Record consumers that already exist as confirmed."""
        self._call("adopt_claims", claims=claims)

    def amend_claims(self, claims: Sequence[Document], owner: str | None = None) -> None:
        """Correct the hosts, resources, groups or images of claims.

        With ``owner``, only that owner's claims are changed.
        """
        self._call("amend_claims", claims=claims, owner=owner)

    def get_claims(
        self,
        limit: int | None = None,
        marker: str | None = None,
        consumers: Names | None = None,
        host: str | None = None,
        group: str | None = None,
        state: str | None = None,
        owner: str | None = None,
        project_id: str | None = None,
        aggregate: str | None = None,
    ) -> list[results.Claim]:
        """List claims, sorted by consumer."""
        claims = self._call(
            "get_claims",
            limit=limit,
            marker=marker,
            consumers=consumers,
            host=host,
            group=group,
            state=state,
            owner=owner,
            project_id=project_id,
            aggregate=aggregate,
        )
        return cast(list[results.Claim], claims)

    def find_claims(
        self,
        limit: int | None = None,
        marker: str | None = None,
        consumers: Names | None = None,
        host: str | None = None,
        group: str | None = None,
        state: str | None = None,
        owner: str | None = None,
        project_id: str | None = None,
        aggregate: str | None = None,
    ) -> list[results.Claim]:
        """As ``get_claims``, but a filter that names nothing known raises ``NotFound``."""
        claims = self._call(
            "find_claims",
            limit=limit,
            marker=marker,
            consumers=consumers,
            host=host,
            group=group,
            state=state,
            owner=owner,
            project_id=project_id,
            aggregate=aggregate,
        )
        return cast(list[results.Claim], claims)

    # Hosts and agents

    def update_service_capabilities(
        self,
        service_name: str,
        host: str,
        capabilities: Document,
        timestamp: str | None = None,
        cluster_name: str | None = None,
    ) -> None:
        """Cast one agent's report to every scheduler."""
        report = _without_nones(
            service_name=service_name,
            host=host,
            capabilities=capabilities,
            timestamp=timestamp,
            cluster_name=cluster_name,
        )
        self._caller.cast(self._current_context(), "update_service_capabilities", report)

    def get_hosts(
        self,
        kind: str | None = None,
        limit: int | None = None,
        marker: str | None = None,
        name: str | None = None,
    ) -> list[results.Host]:
        """List hosts. With ``name``, that host alone, with its capabilities."""
        hosts = self._call("get_hosts", kind=kind, limit=limit, marker=marker, name=name)
        return cast(list[results.Host], hosts)

    def get_host(self, name: str) -> results.HostDetail:
        """One host, with its capabilities, since when it has been down, and who disabled it."""
        return cast(results.HostDetail, self._call("get_host", name=name))

    def get_node_names(self, hosts: Names) -> dict[str, str]:
        """The name of each of these hosts that is a node and goes by its UUID."""
        return cast(dict[str, str], self._call("get_node_names", hosts=hosts))

    def check_request(self, request: Mapping[str, Any]) -> list[str]:
        """Warnings of hints that match no host, and of projects that Nova and Cinder never send."""
        return cast(list[str], self._call("check_request", request=request))

    def set_host(self, name: str, enabled: bool, reason: str | None = None) -> results.Host:
        """Enable or disable a host."""
        return cast(results.Host, self._call("set_host", name=name, enabled=enabled, reason=reason))

    def delete_host(self, name: str) -> None:
        """Forget a retired host."""
        self._call("delete_host", name=name)

    def get_agents(
        self, limit: int | None = None, marker: str | None = None
    ) -> list[results.AgentStatus]:
        """List agents, with what was left out of their reports."""
        return cast(list[results.AgentStatus], self._call("get_agents", limit=limit, marker=marker))

    def get_status(self) -> results.Status:
        """One scheduler's view of itself, its peers and the fleet."""
        return cast(results.Status, self._call("get_status"))

    def get_options(self) -> results.Options:
        """The options in force in the scheduler that answers, and where each was set."""
        return cast(results.Options, self._call("get_options"))

    def get_summary(self, level: str | None = None, group: str | None = None) -> results.Summary:
        """Hosts by state, capacity, and what to fix. With ``level``, each rack or row too."""
        return cast(results.Summary, self._call("get_summary", level=level, group=group))

    # Aggregates and groups

    def set_aggregate(
        self,
        name: str,
        hosts: Names,
        metadata: Mapping[str, str] | None = None,
        level: str | None = None,
    ) -> results.Aggregate:
        """Create or replace an aggregate."""
        made = self._call("set_aggregate", name=name, hosts=hosts, metadata=metadata, level=level)
        return cast(results.Aggregate, made)

    def update_aggregate(
        self,
        name: str,
        add_hosts: Names | None = None,
        remove_hosts: Names | None = None,
        metadata: Mapping[str, str | None] | None = None,
        enabled: bool | None = None,
        reason: str | None = None,
        level: str | None = None,
    ) -> results.Aggregate:
        """Edit an aggregate. None in ``metadata`` unsets a key; an empty ``level`` unsets it."""
        edited = self._call(
            "update_aggregate",
            name=name,
            add_hosts=add_hosts,
            remove_hosts=remove_hosts,
            metadata=metadata,
            enabled=enabled,
            reason=reason,
            level=level,
        )
        return cast(results.Aggregate, edited)

    def get_aggregates(
        self, limit: int | None = None, marker: str | None = None, name: str | None = None
    ) -> list[results.Aggregate]:
        """List aggregates. With ``name``, that one alone."""
        found = self._call("get_aggregates", limit=limit, marker=marker, name=name)
        return cast(list[results.Aggregate], found)

    def delete_aggregate(self, name: str) -> None:
        """Delete an aggregate."""
        self._call("delete_aggregate", name=name)

    def apply_topology(
        self,
        aggregates: Sequence[Document],
        prune: bool = False,
        dry_run: bool = False,
        add: bool = False,
    ) -> results.TopologyResult:
        """Set many aggregates in one commit. With ``add``, each keeps what it already has."""
        applied = self._call(
            "apply_topology", aggregates=aggregates, prune=prune, dry_run=dry_run, add=add or None
        )
        return cast(results.TopologyResult, applied)

    def set_group(
        self,
        name: str,
        policy: str,
        level: str | None = None,
        max_per_domain: int = 1,
        projects: Names | None = None,
    ) -> results.Group:
        """Create or replace a group. ``projects`` may join it through Nova's or Cinder's hints."""
        group = self._call(
            "set_group",
            name=name,
            policy=policy,
            level=level,
            max_per_domain=max_per_domain,
            projects=projects,
        )
        return cast(results.Group, group)

    def get_groups(
        self, limit: int | None = None, marker: str | None = None, name: str | None = None
    ) -> list[results.Group]:
        """List groups. With ``name``, that one alone."""
        found = self._call("get_groups", limit=limit, marker=marker, name=name)
        return cast(list[results.Group], found)

    def delete_group(self, name: str) -> None:
        """Delete a group that has no members."""
        self._call("delete_group", name=name)

    def set_reservation(
        self,
        name: str,
        request: Document,
        project_id: str | None = None,
        ttl: float | None = None,
        slots: Sequence[Document] | None = None,
    ) -> results.Reservation:
        """Hold room for a project, or as spare. The request's consumers name the slots."""
        reservation = self._call(
            "set_reservation",
            name=name,
            request=request,
            project_id=project_id,
            ttl=ttl,
            slots=slots,
        )
        return cast(results.Reservation, reservation)

    def get_reservations(
        self, limit: int | None = None, marker: str | None = None, name: str | None = None
    ) -> list[results.Reservation]:
        """List reservations with their slots. With ``name``, that one alone."""
        found = self._call("get_reservations", limit=limit, marker=marker, name=name)
        return cast(list[results.Reservation], found)

    def delete_reservation(self, name: str) -> None:
        """End a reservation. The claims that were using it stay."""
        self._call("delete_reservation", name=name)

    def audit(self) -> list[results.Finding]:
        """Find claims that break a rule, each with a move that would fix it."""
        return cast(list[results.Finding], self._call("audit"))

    def get_snapshot(self, compressed: bool = False) -> dict[str, Any] | str:
        """The fleet and ledger as a scenario. ``compressed`` gives its JSON in zlib and Base64."""
        return cast(dict[str, Any] | str, self._call("get_snapshot", compressed=compressed))

    # Shadow mode

    def record_shadowed_requests(
        self, service: str, requests: Sequence[Document], notes: Sequence[str] | None = None
    ) -> None:
        """Store what a shadow has found, and note that it is running. Safe to repeat."""
        self._call("record_shadowed_requests", service=service, requests=requests, notes=notes)

    def get_shadow_report(
        self,
        since: str | None = None,
        until: str | None = None,
        service: str | None = None,
        limit: int = 20,
    ) -> results.ShadowReport:
        """Count a period's shadowed requests, and list up to ``limit`` of each difference."""
        report = self._call(
            "get_shadow_report", since=since, until=until, service=service, limit=limit
        )
        return cast(results.ShadowReport, report)

    # Whole listings, fetched a page at a time

    def iter_claims(self, page_size: int = PAGE_SIZE, **filters: Any) -> Iterator[results.Claim]:
        """Every claim that matches ``get_claims``'s filters."""
        return every_row(self.get_claims, "consumer", page_size, **filters)

    def iter_found_claims(
        self, page_size: int = PAGE_SIZE, **filters: Any
    ) -> Iterator[results.Claim]:
        """Every claim that matches ``find_claims``'s filters."""
        return every_row(self.find_claims, "consumer", page_size, **filters)

    def iter_hosts(
        self, kind: str | None = None, page_size: int = PAGE_SIZE
    ) -> Iterator[results.Host]:
        """Every host, or every host of one kind."""
        return every_row(self.get_hosts, "name", page_size, kind=kind)

    def iter_agents(self, page_size: int = PAGE_SIZE) -> Iterator[results.AgentStatus]:
        """Every agent."""
        return every_row(self.get_agents, "name", page_size)

    def iter_aggregates(self, page_size: int = PAGE_SIZE) -> Iterator[results.Aggregate]:
        """Every aggregate."""
        return every_row(self.get_aggregates, "name", page_size)

    def iter_reservations(self, page_size: int = 10) -> Iterator[results.Reservation]:
        """Every reservation. Pages are short, because each may have thousands of slots."""
        return every_row(self.get_reservations, "name", page_size)

    def iter_groups(self, page_size: int = PAGE_SIZE) -> Iterator[results.Group]:
        """Every group."""
        return every_row(self.get_groups, "name", page_size)

    def _call(self, method: str, repeatable: bool = True, **arguments: Any) -> Any:
        return self._caller.call(
            self._current_context(), method, _without_nones(**arguments), repeatable
        )

    def _current_context(self) -> Any:
        current = self._context or oslo_context.get_current() or {}
        return transport.with_actor(current, self._actor) if self._actor else current


def _without_nones(**arguments: Any) -> dict[str, Any]:
    """Leave out what is not used, so that a scheduler that predates it still takes the call."""
    return {name: value for name, value in arguments.items() if value is not None}
