"""The driver under ``[billet] shadow``: Cinder's own scheduler, and a note of all that it does."""

import functools
import logging
from collections.abc import Callable
from datetime import datetime
from typing import Any

from cinder import context as cinder_context
from cinder import exception
from cinder.scheduler import filter_scheduler
from oslo_config import cfg
from oslo_serialization import jsonutils

from scheduler.cinder import options, requests
from scheduler.cinder.database import CinderDatabase
from scheduler.cinder.link import BilletLink
from scheduler.cinder.requests import CinderSetup, VolumeRequest
from scheduler.cinder.shadow import Backlog, CinderShadow, EarlierRecords
from scheduler.common.background import FailureLog
from scheduler.common.conf_check import safe_message

LOG = logging.getLogger(__name__)

CONF = cfg.CONF


class ShadowScheduler(filter_scheduler.FilterScheduler):  # type: ignore[misc]
    """Every answer is Cinder's. Nothing here waits for Billet, or lets its errors through."""

    def __init__(self) -> None:
        super().__init__()
        self._backlog = Backlog()
        self._failures = FailureLog("Noting a request or a report for Billet")
        self._link: BilletLink | None = None
        try:
            self._link = BilletLink(CONF, EarlierRecords(CinderDatabase(), self._backlog))
        except Exception as error:
            LOG.error("Scheduling goes on without Billet's shadow: %s", safe_message(error))
        else:
            LOG.info("Cinder's own scheduler decides, and Billet shadows it")

    def is_first_receive(self) -> bool:
        """Polled at start."""
        if self._link:
            with self._failures.attempt():
                self._link.start(self._ask_for_reports, self._run_shadow)
        return bool(super().is_first_receive())

    def update_service_capabilities(
        self,
        service_name: str,
        host: str,
        capabilities: dict[str, Any],
        cluster_name: str | None,
        timestamp: datetime | None,
    ) -> None:
        report = (service_name, host, capabilities, cluster_name, timestamp)
        if self._link:
            with self._failures.attempt():
                self._link.offer_report(*report)
        super().update_service_capabilities(*report)

    def _schedule(self, context: Any, request_spec: Any, filter_properties: Any = None) -> Any:
        properties = filter_properties or {}
        decide = functools.partial(super()._schedule, context, request_spec, filter_properties)
        if (properties.get("retry") or {}).get("num_attempts", 0) >= self.max_attempts:
            return decide()  # Cinder gives up before it filters, and would not have asked Billet.
        return self._shadowed(
            context,
            decide,
            lambda setup: requests.CreateRequest(setup, _plain(request_spec), properties),
        )

    def backend_passes_filters(
        self, context: Any, backend: str, request_spec: Any, filter_properties: Any
    ) -> Any:
        arguments = (context, backend, request_spec, filter_properties)
        return self._shadowed(
            context,
            functools.partial(super().backend_passes_filters, *arguments),
            lambda setup: requests.for_backend(
                setup, _plain(request_spec), backend, filter_properties, context.project_id
            ),
        )

    def find_retype_backend(
        self,
        context: Any,
        request_spec: Any,
        filter_properties: Any = None,
        migration_policy: str = "never",
    ) -> Any:
        arguments = (context, request_spec, filter_properties, migration_policy)
        return self._shadowed(
            context,
            functools.partial(super().find_retype_backend, *arguments),
            lambda setup: requests.RetypeRequest(setup, _plain(request_spec), migration_policy),
        )

    def _schedule_generic_group(
        self, context: Any, group_spec: Any, request_spec_list: Any, *properties: Any
    ) -> Any:
        arguments = (context, group_spec, request_spec_list, *properties)
        return self._shadowed(
            context,
            functools.partial(super()._schedule_generic_group, *arguments),
            lambda setup: requests.GroupRequest(setup, group_spec["group_id"], request_spec_list),
        )

    def _shadowed(
        self, context: Any, decide: Callable[[], Any], read: Callable[[CinderSetup], VolumeRequest]
    ) -> Any:
        """Return or raise what ``decide`` does, and leave the request for the shadow to judge."""
        request = None
        if self._link:
            with self._failures.attempt():
                request = read(self._link.setup)  # It is read first, since Cinder changes it.
        try:
            answer = decide()
        except Exception as error:
            self._note(context, request, error)
            raise
        self._note(context, request, answer)
        return answer

    def _note(self, context: Any, request: VolumeRequest | None, answer: Any) -> None:
        if request is None:
            return
        with self._failures.attempt():
            if answer is None or isinstance(answer, exception.NoValidBackend):
                self._backlog.add(request, None, context.request_id)
            elif isinstance(answer, Exception):
                reason = f"Cinder's scheduler failed with {type(answer).__name__}"
                self._backlog.add_unjudged(request, reason, context.request_id)
            else:
                state = getattr(answer, "obj", answer)  # A weighed pool has its state there.
                self._backlog.add(request, state.backend_id, context.request_id)

    def _run_shadow(self) -> None:
        assert self._link
        notes = []
        if unused := options.unused_plugins(CONF):
            notes.append(f"Billet's configuration decides, not cinder.conf's {', '.join(unused)}.")
        CinderShadow(self._link, self._backlog, notes).run()

    def _ask_for_reports(self) -> None:
        self.volume_rpcapi.publish_service_capabilities(cinder_context.get_admin_context())


def _plain(request_spec: Any) -> Any:
    return jsonutils.to_primitive(request_spec)
