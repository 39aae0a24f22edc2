"""etc/billet.conf.sample, and oslo.config's tools."""

import importlib.metadata
import re

from oslo_config import cfg

import baremetal_agent.options
import scheduler.options
import scheduler.web.options
import volume_agent.options
from tests.deploy.tools import BIN, run
from tests.support.manual import ROOT


def validate(path, *options, status=0):
    command = [BIN / "oslo-config-validator", "--config-file", "etc/config-validator.conf"]
    return run(*command, "--input-file", path, *options, status=status)


def test_the_sample_is_not_stale(tmp_path):
    fresh = tmp_path / "sample"
    command = [BIN / "oslo-config-generator", "--config-file", "etc/config-generator.conf"]
    run(*command, "--output-file", fresh)
    assert fresh.read_text() == (ROOT / "etc/billet.conf.sample").read_text(), "run: make sample"


def test_the_sample_has_every_option_of_the_daemons():
    conf = cfg.ConfigOpts()
    builtin = set(conf)
    for module in (
        scheduler.options,
        scheduler.web.options,
        volume_agent.options,
        baremetal_agent.options,
    ):
        module.register_opts(conf)
    parts = re.split(r"^\[(\w+)\]$", (ROOT / "etc/billet.conf.sample").read_text(), flags=re.M)
    sections = dict(zip(parts[1::2], parts[2::2], strict=True))
    for info, group in conf._all_opt_infos():
        section = group.name if group else "DEFAULT"
        if section != "database" and info["opt"].dest not in builtin:  # the libraries' own
            assert f"\n#{info['opt'].dest} =" in sections[section]


def test_the_validator_knows_every_namespace_but_that_for_cinder_conf():
    names = importlib.metadata.entry_points(group="oslo.config.opts").names
    listed = re.findall(r"= (billet\.\w+)", (ROOT / "etc/config-validator.conf").read_text())
    assert {name for name in names if name.startswith("billet.")} == {*listed, "billet.cinder"}


def test_the_examples_are_valid(tmp_path):
    joined = tmp_path / "all.conf"
    names = ("billet", "volume-agent", "baremetal-agent")
    joined.write_text("".join((ROOT / f"etc/{name}.conf").read_text() for name in names))
    validate(joined, "--fatal-warnings", *(f"--exclude-group={n}" for n in ("san", "lvm", "nfs")))


def test_a_misspelt_option_is_found(tmp_path):
    (tmp_path / "a.conf").write_text(
        "[scheduler]\nclaim_tll = 5\n[upgrade_levels]\nscheduler = 1.0"
    )
    said = validate(tmp_path / "a.conf", status=1)
    assert re.findall(r"([\w/]+) is not part of", said) == ["scheduler/claim_tll"]
