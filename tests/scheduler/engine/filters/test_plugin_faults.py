"""A plug-in's keys, failures and answers of None affect nothing but what they are about."""

import dataclasses

import numpy as np
import pytest

from scheduler.engine.context import Context
from scheduler.engine.filters import Filter
from scheduler.engine.planning import lookahead
from scheduler.engine.planning.candidates import Candidates
from scheduler.engine.planning.draft import Draft
from scheduler.engine.weights import Weigher
from scheduler.model.request import Item
from tests.support.simulated import Simulated, server, volume


def cloud_with(*plugins):
    """A scheduler that runs these filters first, and has no weighers but these."""
    cloud = Simulated()
    policy = cloud.manager.policy
    made = [plugin(policy.options) for plugin in plugins]
    filters = [plugin for plugin in made if isinstance(plugin, Filter)]
    weighers = [plugin for plugin in made if isinstance(plugin, Weigher)]
    cloud.manager.policy = dataclasses.replace(
        policy,
        filters={kind: [*filters, *usual] for kind, usual in policy.filters.items()},
        weighers=dict.fromkeys(policy.weighers, weighers),
    )
    return cloud


def firmware(hosts):
    return hosts.table.category("firmware", lambda host: host.capabilities["firmware"])


class JudgesValues(Filter):
    def mask(self, hosts, item):
        return firmware(hosts).where("new", lambda version: int(version) > 1)

    def why(self, host, item):
        return "has old firmware"


class ConvertsValues(JudgesValues):
    def mask(self, hosts, item):
        return firmware(hosts).map("number", int).where("new", lambda version: version > 1)


class NewestFirst(Weigher):
    def weigh(self, hosts, item):
        return (np.zeros(len(hosts.table)) + firmware(hosts).numbers("number", int))[hosts.rows]


ODD = [({}, "KeyError"), ({"firmware": ["2"]}, "TypeError"), ({"firmware": "x"}, "ValueError")]


@pytest.mark.parametrize("plugin", [JudgesValues, ConvertsValues])
@pytest.mark.parametrize("arrival", ["before the column", "as a new host", "as a change"])
@pytest.mark.parametrize(("odd", "error"), ODD)
def test_a_category_function_that_fails_refuses_only_that_host(plugin, arrival, odd, error):
    cloud = cloud_with(plugin)

    def reason(host):
        answer = cloud.explain_host(request={"items": [volume(1)]}, host=host)
        return answer["items"][0]["reasons"][0]["reason"]

    cloud.pool("good@x", firmware="2")
    cloud.pool("old@x", firmware="1")
    if arrival == "as a change":
        cloud.pool("odd@x", firmware="2")
    if arrival != "before the column":
        assert "good@x#p" in cloud.passing(volume(1))
    cloud.pool("odd@x", **odd)
    cloud.pool("later@x", firmware="3")
    assert cloud.passing(volume(1)) == ["good@x#p", "later@x#p"]
    assert reason("odd@x#p").startswith(f"made {plugin.__name__} fail with {error}")
    assert reason("old@x#p") == "has old firmware"
    cloud.pool("odd@x", firmware="2")
    assert cloud.passing(volume(1)) == ["good@x#p", "later@x#p", "odd@x#p"]


@pytest.mark.parametrize("odd", [odd for odd, _ in ODD])
def test_a_host_that_cannot_be_weighed_comes_last(odd):
    cloud = cloud_with(NewestFirst)
    cloud.pool("odd@x", **odd)
    cloud.pool("old@x", firmware="1")
    cloud.pool("new@x", firmware="2")
    assert cloud.ranked(volume(1)) == ["new@x#p", "old@x#p", "odd@x#p"]


def test_a_reason_that_raises_does_not_hide_the_refusal():
    class Speechless(JudgesValues):
        def why(self, host, item):
            return host.first.capabilities["vendor"]

    cloud = cloud_with(Speechless)
    cloud.pool(firmware="1")
    assert cloud.refusal(volume(1)).endswith("made Speechless fail with KeyError('vendor')")


@pytest.mark.parametrize("key", ["zone", "offers", "traits", "enabled", "aggregates", "own"])
def test_plugins_may_use_any_key(key):
    class NeedsPower(Filter):
        capability = "power"

        def mask(self, hosts, item):
            values = hosts.table.category(key, lambda host: host.capabilities[self.capability])
            return values.where("has", bool)

    class NeedsCooling(NeedsPower):
        capability = "cooling"

    cloud = cloud_with(NeedsPower, NeedsCooling)
    for name, power, cooling, zone in ["a11e", "b01e", "c10e", "d11w"]:
        fields = {"power": int(power), "cooling": int(cooling), "availability_zone": zone}
        cloud.pool(f"{name}@x", traits=["FAST"], **fields)
    cloud.racks(r1="a@x")
    assert cloud.passing(volume(1, availability_zone="e", traits=["FAST"])) == ["a@x#p"]


class AtMostTwo(Filter):
    reads_usage = True

    def mask(self, hosts, item):
        passing = hosts.consumers < 2
        return None if passing.all() else passing


class AtMostTwoByColumn(AtMostTwo):
    by_column = True


@pytest.mark.parametrize("plugin", [AtMostTwo, AtMostTwoByColumn])
def test_a_usage_filter_that_first_has_no_objection_still_binds(plugin):
    cloud = cloud_with(plugin)
    cloud.hypervisors(h1={}, h2={})
    assert cloud.get_capacity(request={"items": [server(1)]})["count"] == 4
    cloud.refusal(server(1, "a b c d e"))
    assert sorted(cloud.select(server(1, "a b c d"))) == ["h1", "h1", "h2", "h2"]


def test_the_solver_heeds_a_usage_filter_that_first_has_no_objection():
    cloud = cloud_with(AtMostTwo)
    cloud.pool("a@x", 900)
    cloud.pool("b@x", 50)
    hosts = cloud.select(volume(10, "small"), volume(100, "large larger"))
    assert hosts == ["b@x#p", "a@x#p", "a@x#p"]


class NoneWhileEmpty(Weigher):
    def weigh(self, hosts, item):
        return 10 - hosts.consumers if hosts.consumers.any() else None


class NoneWhileAlike(Weigher):
    def weigh(self, hosts, item):
        return 10 - hosts.consumers if np.ptp(hosts.consumers) else None


class NoneWhileAlikeByColumn(NoneWhileAlike):
    by_column = True


@pytest.mark.parametrize("plugin", [NoneWhileEmpty, NoneWhileAlike, NoneWhileAlikeByColumn])
@pytest.mark.parametrize("hosts_per_question", [1, 500])
def test_a_weigher_that_first_finds_hosts_alike_still_counts(
    monkeypatch, plugin, hosts_per_question
):
    monkeypatch.setattr(lookahead, "HOSTS_PER_QUESTION", hosts_per_question)
    cloud = cloud_with(plugin)
    cloud.hypervisors(h1={}, h2={}, h3={})
    assert cloud.select(server(1, "a b c d e f g")) == ["h1", "h2", "h3"] * 2 + ["h1"]


def test_built_in_plugins_with_nothing_to_say_are_not_asked_again():
    cloud = Simulated(
        volume_filters=["DriverFilter", "NumInstancesFilter"],
        volume_weighers=["GoodnessWeigher", "RAMWeigher", "CapacityWeigher"],
    )
    cloud.pool()
    context = Context(
        cloud.manager.read(lambda state: state.fleet), cloud.manager.policy, cloud.now
    )
    candidates = Candidates(Draft(context), Item("volume", {"DISK_GB": 1}))
    asked = [*candidates.usage_filters, *candidates.scores.weighers]
    assert [plugin.name for plugin in asked] == ["CapacityFilter", "CapacityWeigher"]
    assert candidates.countable
