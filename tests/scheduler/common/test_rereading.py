"""Checking the files again, as SIGHUP does."""

import pytest
from oslo_config import cfg

from scheduler.common import conf_check
from scheduler.model.errors import BadInput


def test_a_required_option_may_have_its_value_from_a_default_that_was_set(tmp_path):
    (path := tmp_path / "billet.conf").write_text("[nova]\n")
    conf, argv = cfg.ConfigOpts(), ["--config-file", str(path)]
    conf(argv)
    conf.register_opt(cfg.StrOpt("auth_url", required=True), "nova")
    with pytest.raises(BadInput, match="auth_url"):
        conf_check.check_files(conf, argv)

    conf.set_default("auth_url", "http://keystone", "nova")
    conf_check.check_files(conf, argv)
