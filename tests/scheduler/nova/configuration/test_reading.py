"""What Billet takes from nova.conf."""

import importlib.metadata

import pytest
from oslo_config import cfg

from scheduler import options
from scheduler.manager.profiles import ProfileSource
from scheduler.model.errors import BadInput
from scheduler.nova import apis, configuration
from scheduler.rpc import transport

NOVA_CONF = """
[DEFAULT]
transport_url = rabbit://nova:pa$$$$word@broker:5671/nova
control_exchange = compute
state_path = /var/lib/nova
default_availability_zone = east

[oslo_messaging_rabbit]
ssl = true
rabbit_quorum_queue = true
rabbit_transient_quorum_queue = true

[api_database]
connection = sqlite:///$state_path/api.sqlite

[scheduler]
max_attempts = 20
image_metadata_prefilter = True

[placement]
auth_section = keystone_authtoken
region_name = two
valid_interfaces = internal,admin

[keystone_authtoken]
auth_type = password
auth_url = http://127.0.0.1:5000/v3
username = nova
password = se$$cret
project_name = service
user_domain_name = Default
project_domain_name = Default
"""


@pytest.fixture
def configure(tmp_path):
    """Billet's options, from its own text and a nova.conf."""

    def load(nova="", own="", files=None):
        (tmp_path / "nova.conf").write_bytes(nova if isinstance(nova, bytes) else nova.encode())
        files = files or tmp_path / "nova.conf"
        (tmp_path / "billet.conf").write_text(f"[nova]\nconfig_files = {files}\n{own}\n")
        conf = cfg.ConfigOpts()
        options.register_opts(conf)
        conf([f"--config-file={tmp_path / 'billet.conf'}"], default_config_dirs=[], use_env=False)
        return conf

    return load


def profile_of(conf, name="nova"):
    return ProfileSource(conf, named=configuration.follow(conf).profiles).profile.named[name]


def names(plugins):
    return {plugin.name for plugin in plugins["compute"]}


def test_nothing_else_needs_copying(configure):
    conf = configure(NOVA_CONF)
    configuration.follow(conf)
    assert conf.nova.transport_url == "rabbit://nova:pa$$word@broker:5671/nova"
    assert conf.nova.api_database == "sqlite:////var/lib/nova/api.sqlite"
    assert (conf.nova.control_exchange, conf.nova.default_availability_zone) == ("compute", "east")
    assert (conf.nova.max_attempts, conf.nova.image_metadata_prefilter) == (20, True)
    adapter = apis.connect(conf).nova.adapter
    assert (adapter.region_name, adapter.interface) == ("two", ["internal", "admin"])
    assert (adapter.session.auth._username, adapter.session.auth._password) == ("nova", "se$cret")


def test_novas_queues_get_novas_settings_and_billets_only_the_connection(configure):
    conf = configure(NOVA_CONF)
    configuration.follow(conf)
    configuration.share_broker(conf)
    novas = transport.connect(configuration.messaging(conf), conf.nova.transport_url)._driver
    own = transport.connect(conf)._driver
    for driver, quorum in ((novas, True), (own, False)):
        rabbit = driver.conf.oslo_messaging_rabbit
        assert (rabbit.ssl, rabbit.rabbit_transient_quorum_queue) == (True, quorum)
        assert driver._url.hosts[0].password == "pa$$word"


def test_notifications_go_to_novas_default_exchange(configure):
    assert configuration.messaging(configure()).control_exchange == "nova"


def test_billets_own_values_win(configure):
    own = "max_attempts = 2\nauth_type = none\n[DEFAULT]\ntransport_url = rabbit://own/"
    conf = configure(NOVA_CONF, own)
    configuration.follow(conf)
    configuration.share_broker(conf)
    assert (conf.nova.max_attempts, conf.nova.auth_type) == (2, "none")
    assert conf.transport_url == "rabbit://own/"
    assert "password" not in conf.nova


def test_files_and_folders_are_read_in_order(configure, tmp_path):
    folder = tmp_path / "nova.conf.d"
    folder.mkdir()
    (folder / "10.conf").write_text("[scheduler]\nmax_attempts = 5\n")
    (folder / "20.conf").write_text("[scheduler]\nmax_attempts = 6\n")
    saved_on_windows = "\ufeff[scheduler]\r\nmax_attempts = 4\r\n[DEFAULT]\r\n"
    nova = f"{saved_on_windows}default_availability_zone = Zürich\r\n".encode()
    conf = configure(nova, files=f"{tmp_path / 'nova.conf'},{folder}")
    configuration.follow(conf)
    assert (conf.nova.max_attempts, conf.nova.default_availability_zone) == (6, "Zürich")


@pytest.mark.parametrize(
    ("nova", "message"),
    [
        ("[scheduler]\nmax_attempts = many", r"\[scheduler\] max_attempts is not valid"),
        ("[DEFAULT]\npassword hunter2", "Failed to parse"),
        ("[api_database]\nconnection = mysql://u:hunter2$x@db/api", r"write \$\$"),
        ("[placement]\nauth_type = guess", r"\[placement\] auth_type"),
    ],
)
def test_a_bad_file_is_named_without_its_secrets(configure, nova, message):
    with pytest.raises(BadInput, match=message) as raised:
        configuration.follow(configure(nova))
    assert "hunter2" not in str(raised.value)


def test_a_missing_file_is_an_error(configure):
    with pytest.raises(BadInput, match=r"config_files: .*/nowhere/nova.conf"):
        configuration.follow(configure(files="/nowhere/nova.conf"))


def test_an_empty_file_gives_novas_defaults_and_leaves_billets_profile_alone(configure):
    conf = configure(own="[filter_scheduler]\nram_weight_multiplier = -1")
    own = ProfileSource(conf, named=configuration.follow(conf).profiles).profile
    nova = own.named["nova"]
    assert {"ComputeCapabilitiesFilter", "ImagePropertiesFilter"} <= names(nova.filters)
    assert not {name for name in names(nova.filters) if name.startswith(("Aggregate", "Num"))}
    assert {"IoOpsWeigher", "ServerGroupSoftAffinityWeigher"} <= names(nova.weighers)
    assert "FreeResourcesWeigher" in names(own.weighers) - names(nova.weighers)
    assert (own.options["ram_weight_multiplier"], nova.options["ram_weight_multiplier"]) == (-1, 1)


def test_a_forced_host_is_judged_only_by_what_placement_would_check(configure):
    conf = configure("[filter_scheduler]\nenabled_filters = JsonFilter,IoOpsFilter")
    left_out = names(profile_of(conf).filters) - names(profile_of(conf, "nova:forced").filters)
    assert left_out == {"JsonFilter", "IoOpsFilter", "ImageFenceFilter"}


LACKING = """
[filter_scheduler]
available_filters = nova.scheduler.filters.all_filters
available_filters = blazarnova.scheduler.filters.blazar_filter.BlazarFilter
available_filters = site.filters.JsonFilter
enabled_filters = ComputeFilter, BlazarFilter, JsonFilter, DriverFilter,
weight_classes = nova.scheduler.weights.cpu.CPUWeigher,site.weights.RAMWeigher
"""


def test_what_billet_lacks_is_named_even_if_billet_has_another_of_that_name(configure):
    found = configuration.follow(configure(LACKING))
    assert found.lacking == (
        "BlazarFilter",
        "JsonFilter",
        "DriverFilter",
        "site.weights.RAMWeigher",
    )


def test_a_waived_plug_in_is_done_without(configure):
    conf = configure(LACKING, "waived = BlazarFilter,JsonFilter,DriverFilter,RAMWeigher")
    assert configuration.follow(conf).lacking == ()
    assert "JsonFilter" not in names(profile_of(conf).filters)
    assert names(profile_of(conf).weighers) == {"CPUWeigher"}


def test_a_ported_plug_in_is_used(configure, monkeypatch):
    ported = importlib.metadata.EntryPoint("BlazarFilter", "site.billet:Blazar", "billet.filters")
    monkeypatch.setattr(importlib.metadata, "entry_points", lambda group: [ported])
    found = configuration.follow(configure("[filter_scheduler]\nenabled_filters = BlazarFilter"))
    assert found.lacking == ()
    assert "BlazarFilter" in found.profiles["nova"]["compute_filters"]
