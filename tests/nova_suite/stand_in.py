"""Puts Billet behind the RPC methods of the scheduler service that each of Nova's tests starts."""

import json
import threading

import fixtures
import oslo_messaging
from nova import exception, policy, test
from nova.objects.base import NovaObjectSerializer
from nova.scheduler.manager import SchedulerManager
from oslo_messaging._drivers import common as rpc_common
from oslo_serialization import jsonutils

from tests.nova_suite import nova_conf
from tests.nova_suite.billet import PROJECT, Billet
from tests.nova_suite.weigher import HostNameWeigher

_CASTS = (
    "delete_aggregate",
    "delete_instance_info",
    "sync_instance_info",
    "update_aggregates",
    "update_instance_info",
)


class StandIn:
    """It serves one test. Billet starts at the first request, and so adopts what is there."""

    current = None

    def __init__(self, case, poll):
        self.case = case
        self.requests = 0
        self.spied_on_filter = False
        self.fixtures = []
        self._poll = poll
        self._billet = None
        self._lock = threading.Lock()
        self._at_start = None
        StandIn.current = self

    def scheduler_started(self, manager):
        self._at_start = nova_conf.read_at_start()
        for weigher in manager.host_manager.weighers:
            if type(weigher).__name__ == HostNameWeigher.__name__:
                HostNameWeigher.weights = getattr(weigher, "weights", None) or weigher._weights

    def select_destinations(self, context, arguments):
        self.requests += 1
        with self._lock:
            if self._billet is None:
                self._billet = self.case.useFixture(Billet(self._fixture_of, self._at_start))
            else:
                self._billet.catch_up(self._at_start, self._poll)
        try:
            reply = self._billet.endpoint.select_destinations({}, **_as_sent(context, arguments))
        except oslo_messaging.ExpectedException as refusal:
            sent = rpc_common.serialize_remote_exception(refusal.exc_info)
            raise rpc_common.deserialize_remote_exception(sent, ["nova.exception"]) from None
        return NovaObjectSerializer().deserialize_entity(context, json.loads(json.dumps(reply)))

    def cast(self, method, context, arguments):
        if self._billet:
            getattr(self._billet.endpoint, method)({}, **_as_sent(context, arguments))

    def _fixture_of(self, kind):
        return next((each for each in reversed(self.fixtures) if isinstance(each, kind)), None)


def install():
    """From now on, no request reaches the code of nova-scheduler."""
    start, set_up = SchedulerManager.__init__, fixtures.Fixture.setUp

    def starting(manager, *arguments, **options):
        start(manager, *arguments, **options)
        StandIn.current.scheduler_started(manager)

    def setting_up(fixture):
        StandIn.current.fixtures.append(fixture)
        return set_up(fixture)

    @oslo_messaging.expected_exceptions(exception.NoValidHost)
    def select_destinations(manager, context, **arguments):
        return StandIn.current.select_destinations(context, arguments)

    def forwarding(method):
        return lambda manager, context, **given: StandIn.current.cast(method, context, given)

    SchedulerManager.__init__, fixtures.Fixture.setUp = starting, setting_up
    SchedulerManager.select_destinations = select_destinations
    for method in _CASTS:
        setattr(SchedulerManager, method, forwarding(method))
    _let_billet_read()
    _pass_over_filter_spies()


def _let_billet_read():
    """Some tests replace Nova's whole policy with a few rules, which deny an admin the rest."""
    authorize = policy.authorize

    def authorizing(context, *arguments, **options):
        return context.project_id == PROJECT or authorize(context, *arguments, **options)

    policy.authorize = authorizing


class _Unknown:
    """Whether Nova's NUMA or PCI filter would have been called."""


def _pass_over_filter_spies():
    """Leave out ``assertTrue(self.mock_filter.called)`` and its opposite, and note that.

    Such a test must be in ``exceptions.yaml``. All else that it asserts must hold.
    """

    class Spy:
        called = _Unknown

        def __init__(self, mock):
            self._mock = mock

        def __getattr__(self, name):
            return getattr(self._mock, name)

    def unless_unknown(assertion):
        def check(case, expr, *message, **options):
            if expr is _Unknown:
                StandIn.current.spied_on_filter = True
            else:
                assertion(case, expr, *message, **options)

        return check

    test.TestCase.mock_filter = property(
        lambda case: Spy(case._mock_filter), lambda case, mock: setattr(case, "_mock_filter", mock)
    )
    test.TestCase.assertTrue = unless_unknown(test.TestCase.assertTrue)
    test.TestCase.assertFalse = unless_unknown(test.TestCase.assertFalse)


def _as_sent(context, arguments):
    serializer = NovaObjectSerializer()
    sent = {name: serializer.serialize_entity(context, value) for name, value in arguments.items()}
    return json.loads(jsonutils.dumps(sent))
