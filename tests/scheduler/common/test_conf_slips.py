"""Billet's options that are misspelt or in the wrong section."""

import re

import pytest

from scheduler import options
from scheduler.common import conf, conf_slips
from tests.support.manual import ROOT
from volume_agent import options as volume_options


@pytest.fixture
def slips(tmp_path):
    def slips(text, program="billet-scheduler", register=options.register_opts):
        (tmp_path / "a.conf").write_text(text)
        loaded = conf.load([f"--config-dir={tmp_path}"], register)
        return [each.partition(".conf: ")[2] for each in conf_slips.find(loaded, program)]

    return slips


@pytest.mark.parametrize(
    ("section", "key", "advice"),
    [
        ("scheduler", "claim_tll", "did you mean claim_ttl?"),
        ("scheduler", "Claim-TTL", "did you mean claim_ttl?"),
        ("DEFAULT", "claim_ttl", "it belongs in [scheduler]"),
        ("database", "host_subset_size", "it belongs in [filter_scheduler]"),
        ("scheduler", "host_subset_sise", "did you mean [filter_scheduler] host_subset_size?"),
        ("schedular", "claim_ttl", "did you mean [scheduler]?"),
        ("default", "report_interval", "did you mean [DEFAULT]?"),
        ("baremetal", "node_file", "did you mean nodes_file?"),
    ],
)
def test_a_slip_is_named_with_what_was_meant(slips, section, key, advice):
    assert slips(f"[{section}]\n{key} = 5") == [f"[{section}] '{key}' is ignored: {advice}"]


def test_an_agent_finds_slips_in_its_own_options(slips):
    found = slips(
        "[DEFAULT]\nenable_backends = a", "billet-volume-agent", volume_options.register_opts
    )
    assert found == ["[DEFAULT] 'enable_backends' is ignored: did you mean enabled_backends?"]


def test_other_programs_and_libraries_options_are_no_slips(slips):
    sample = (ROOT / "etc/billet.conf.sample").read_text()
    everything = re.sub(r"(?m)^#(\w+) =.*", r"\1 = 1", sample)
    others = """
[DEFAULT]
transport_url = rabbit://
rpc_response_timeout = 5
[ironic]
auth_url = http://localhost
username = a
project_name = b
[my_plugin]
claim_ttl = 5
[lvm]
report_interval = 5
"""
    assert slips(everything + others) == []
