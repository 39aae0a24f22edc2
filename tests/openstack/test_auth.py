"""The ways to say where Placement is, and what a mistake in them looks like."""

import pytest

from scheduler.model.errors import BadInput
from scheduler.rest import placement_client
from tests.openstack.gate import Gate
from tests.support.trackers import load_conf


@pytest.fixture
def connect(tmp_path, monkeypatch):
    monkeypatch.setenv("OS_CLIENT_CONFIG_FILE", str(tmp_path / "clouds.yaml"))
    (tmp_path / "clouds.yaml").write_text("clouds: {}")
    return lambda **sections: placement_client.connect(load_conf(tmp_path, sections))


def test_credentials_may_be_in_another_section(placement, connect):
    section = {"auth_section": "service_user"}
    assert connect(placement=section, service_user=placement.auth).providers() == []


def test_credentials_may_be_in_clouds_yaml(placement, connect, tmp_path):
    auth = f"{{token: admin, endpoint: '{placement.url}'}}"
    # The openstacksdk of 2025.1 reads a token only from the top of a cloud's entry.
    cloud = f"clouds: {{lab: {{auth_type: admin_token, token: admin, auth: {auth}}}}}"
    (tmp_path / "clouds.yaml").write_text(cloud)
    assert connect(placement={"cloud": "lab"}).providers() == []


@pytest.mark.parametrize(
    ("section", "complaint"),
    [
        ({"auth_type": "pasword"}, "pasword could not be found"),
        ({"auth_type": "password", "password": "hunter2"}, "auth_url"),
        ({"auth_section": "empty"}, "needs auth_type"),
        ({"cloud": "lab"}, "cloud: Cloud lab was not found"),
    ],
)
def test_a_mistake_is_named_at_once(connect, section, complaint):
    with pytest.raises(BadInput, match=rf"^\[placement\].*{complaint}") as error:
        connect(placement=section)
    assert "hunter2" not in str(error.value)


def test_a_password_in_a_url_stays_out_of_errors(placement, connect):
    with Gate(placement) as gate, gate.shut():
        url = gate.url.replace("//", "//user:hunter2@")
        with pytest.raises(placement_client.PlacementDown) as error:
            connect(placement={"endpoint_override": url}).providers()
    assert "hunter2" not in str(error.value)


def test_a_placement_that_hangs_is_given_up_on(placement, connect):
    impatient = connect(placement={**placement.auth, "timeout": 0.2})
    placement.process.freeze()
    try:
        with pytest.raises(placement_client.PlacementDown, match="timed out"):
            impatient.providers()
    finally:
        placement.process.thaw()
