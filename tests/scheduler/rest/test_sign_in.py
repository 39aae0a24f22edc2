"""A password that Keystone refuses, and the SIGHUP that replaces it."""

import json
import logging

import pytest

from scheduler.rest import placement_client, sign_in
from scheduler.rest.placement_client import PlacementDown
from tests.support.fake_nova import FakeNova
from tests.support.openstack.nova_stubs import PASSWORD
from tests.support.openstack.peers import write_ini
from tests.support.trackers import load_conf


@pytest.fixture
def cloud():
    with FakeNova() as cloud:
        yield cloud


def sign_ins(cloud):
    return cloud.requests.count(("POST", "/v3/auth/tokens"))


def refused(placement):
    with pytest.raises(PlacementDown, match="Keystone refused the credentials") as raised:
        placement.providers()
    return raised.value


def test_sessions_with_one_wrong_password_try_it_once_between_them(cloud, tmp_path):
    conf = load_conf(tmp_path, {"placement": {**cloud.auth, "password": "old"}})
    clients = [placement_client.connect(conf) for _ in range(3)]
    errors = [refused(placement) for placement in clients * 2]
    assert sign_ins(cloud) == 1
    assert "[placement]" in str(errors[-1]) and "SIGHUP" in errors[-1].cure


def test_the_pause_grows_to_a_limit_and_a_success_ends_it():
    now, tries, works = 0, [], False

    def attempt():
        tries.append(now)
        if not works:
            raise sign_in.exceptions.Unauthorized

    backoff = sign_in.Backoff(lambda: now)
    for now in range(2200):
        works = now == 1515
        try:
            backoff.attempt(attempt, "[any]")
        except sign_in.SignInRefused:
            continue
    assert tries[:9] == [0, 15, 75, 315, 915, 1515, 1516, 1531, 1591]


@pytest.mark.parametrize("section", ["placement", "service_user"])
def test_sighup_takes_a_new_password_and_logs_neither(cloud, tmp_path, caplog, section):
    def sections(password):
        return {
            "placement": {"auth_section": section},
            section: cloud.auth | {"password": password},
        }

    caplog.set_level(logging.INFO)
    conf = load_conf(tmp_path, sections("hunter2"))
    placement = placement_client.connect(conf)
    refused(placement)

    write_ini(next(tmp_path.glob("*.conf")), sections(PASSWORD))
    conf.mutate_config_files()
    assert placement.providers() == []
    assert "password changed" in caplog.text
    assert "hunter2" not in caplog.text and PASSWORD not in caplog.text


def test_sighup_reads_clouds_yaml_again_and_a_broken_one_changes_nothing(
    cloud, tmp_path, monkeypatch, caplog
):
    def save(password):
        auth = {k: v for k, v in cloud.auth.items() if k != "auth_type"} | {"password": password}
        entry = {"auth_type": "v3password", "auth": auth, "interface": "internal"}
        path.write_text(json.dumps({"clouds": {"lab": entry}}))

    path = tmp_path / "clouds.yaml"
    monkeypatch.setenv("OS_CLIENT_CONFIG_FILE", str(path))
    save("old")
    conf = load_conf(tmp_path, {"placement": {"cloud": "lab"}})
    placement = placement_client.connect(conf)
    assert "clouds.yaml" in str(refused(placement))

    save(PASSWORD)
    conf.mutate_config_files()
    path.write_text("clouds: {}")
    conf.mutate_config_files()
    assert placement.providers() == []
    assert "Keeping the credentials" in caplog.text


def test_sighup_ends_the_pause_and_keeps_a_token_that_works(cloud, tmp_path):
    conf = load_conf(tmp_path, {"placement": cloud.auth})
    placement = placement_client.connect(conf)
    cloud.password = "locked"
    refused(placement)
    cloud.password = PASSWORD
    for _ in range(2):
        conf.mutate_config_files()
        assert placement.providers() == []
    assert sign_ins(cloud) == 2
