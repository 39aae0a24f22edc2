"""The ``[placement]`` section, and the clients that it needs."""

import subprocess
import sys

import pytest
from oslo_config import cfg

from scheduler.model.errors import BadInput
from scheduler.rest import auth, placement_options


def configured(tmp_path, text):
    conf = cfg.ConfigOpts()
    placement_options.register(conf)
    (tmp_path / "billet.conf").write_text(f"[placement]\n{text}\n")
    conf([f"--config-file={tmp_path}/billet.conf"], default_config_dirs=[])
    return conf


def test_a_section_with_no_way_to_reach_placement_leaves_it_off(tmp_path):
    assert not placement_options.is_configured(configured(tmp_path, "sync_interval = 5"))
    assert placement_options.is_configured(configured(tmp_path, "cloud = lab"))


def test_no_client_is_imported_unless_configured():
    program = (
        "import sys, baremetal_agent.service, baremetal_agent.options, volume_agent.service;"
        "print(sorted({'keystoneauth1', 'openstack', 'os_traits'} & sys.modules.keys()))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "keystoneauth1", None)
    with pytest.raises(BadInput, match=r"\[placement\] needs Billet's openstack extra"):
        auth.adapter(configured(tmp_path, "auth_type = password"), "placement", "placement")
