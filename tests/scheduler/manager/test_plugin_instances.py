"""Slow questions have their own plug-in instances, which must judge as the decisions' do."""

import pytest

from scheduler.engine.filters import HostFilter
from scheduler.manager import profiles
from scheduler.rules import snapshots
from tests.support.simulated import Simulated, server


class Denying(HostFilter):
    def host_passes(self, host_state, item):
        return host_state.name != self.denied


class WithoutBaseConstructor(Denying):
    name = "WithoutBaseConstructor"

    def __init__(self, options):
        self.denied = f"h{options['host_subset_size']}"


class WithOwnOptions(Denying):
    def __init__(self, options):
        super().__init__(options)
        self.options = {"host": f"h{options['host_subset_size']}"}
        self.denied = self.options["host"]


@pytest.fixture
def cloud_with(monkeypatch):
    """Makes a cloud with one filter of this class, hosts h1 and h2, and a claim on a third."""
    monkeypatch.setattr(snapshots, "SHORT", 0)
    load_class = profiles.load_class

    def make(plugin):
        def load(namespace, name, *rest):
            return plugin if name == "Mine" else load_class(namespace, name, *rest)

        monkeypatch.setattr(profiles, "load_class", load)
        cloud = Simulated(compute_filters=["Mine"])
        cloud.hypervisors(gone={})
        cloud.select(server(1, "stranded"))
        cloud.hypervisors(h1={}, h2={})
        return cloud

    return make


def assert_only_h2_is_used(cloud):
    assert cloud.passing(server(1)) == ["h2"]
    assert cloud.get_capacity(request={"items": [server(1)]})["count"] == 4
    assert [finding["move"]["host"] for finding in cloud.audit()] == ["h2"]
    assert "no_" in cloud.refusal(*(server(1, f"s{n}") for n in range(11)))
    assert cloud.select(server(1, "a b")) == ["h2", "h2"]


@pytest.mark.parametrize("plugin", [WithoutBaseConstructor, WithOwnOptions])
def test_a_plugin_need_not_keep_the_options_that_it_was_given(cloud_with, plugin):
    cloud = cloud_with(plugin)
    assert cloud.manager.policy.may_use_snapshots
    assert_only_h2_is_used(cloud)


def test_both_instances_read_a_file_at_the_same_time(cloud_with, tmp_path):
    path = tmp_path / "denied"

    class FromFile(Denying):
        def __init__(self, options):
            super().__init__(options)
            self.denied = path.read_text()

    path.write_text("h1")
    cloud = cloud_with(FromFile)
    path.write_text("h2")
    assert_only_h2_is_used(cloud)


def test_a_plugin_that_can_be_made_only_once_still_answers_slow_questions(
    cloud_with, tmp_path, caplog
):
    class Exclusive(Denying):
        denied = "h1"

        def __init__(self, options):
            super().__init__(options)
            (tmp_path / "lock").touch(exist_ok=False)

    assert_only_h2_is_used(cloud_with(Exclusive))
    assert "cannot be made: FileExistsError" in caplog.text
