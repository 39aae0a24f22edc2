"""The manual's example of a report from an agent that is not Billet's."""

from datetime import datetime, timezone

import oslo_messaging

from scheduler.cli import embedded
from scheduler.rpc import transport
from tests.support.manual import blocks


def test_its_hypervisor_is_listed(site, running):
    [example] = blocks("reports", "python")
    connection = transport.connect(embedded.Deployment(site / "billet.conf").conf())
    given = {"oslo_messaging": oslo_messaging, "datetime": datetime, "timezone": timezone}

    exec(example, {**given, "transport": connection})

    embedded.wait_until(lambda: running.get_hosts(kind="compute"), "the report")
    assert running.get_hosts(name="hv-1")[0]["free"] == {"VCPU": 64}
