import re

import pytest

import baremetal_agent.options
import volume_agent.options
from tests.support.manual import page

OWN_SECTIONS = ("DEFAULT", "backend", "baremetal")


@pytest.mark.parametrize("module", [baremetal_agent.options, volume_agent.options])
def test_every_option_has_help_and_is_in_the_manual(module):
    documented = set(re.findall(r"(\w+)`", page("agents")))
    opts = [
        opt
        for group, opts in module.list_opts()
        if getattr(group, "name", group) in OWN_SECTIONS
        for opt in opts
    ]
    assert opts
    assert [opt.name for opt in opts if not opt.help or opt.name not in documented] == []
