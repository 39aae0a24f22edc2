"""A small Nova whose hypervisors have NUMA cells, PCI devices and vGPUs, and two schedulers."""

import json

from tests.openstack.nova.cloud import Cloud
from tests.openstack.nova.nova import NEAR, Nova
from tests.support.openstack.nova_stubs import Stubs
from tests.support.openstack.peers import Ironic, Placement
from tests.support.rabbitmq import RabbitMQ

# The lists have a figure for each NUMA cell, or for each GPU.
HARDWARE = {
    "small": {"dedicated_cpus": [8, 8], "pci_devices": [3, 1], "vgpus": [1]},
    "large": {"dedicated_cpus": [11, 11], "pci_devices": [2, 4], "vgpus": [1, 1]},
}
_DEVICE = {"vendor_id": "8086", "product_id": "1520"}
FILTERS = (
    "ComputeFilter,ComputeCapabilitiesFilter,ImagePropertiesFilter,ServerGroupAntiAffinityFilter,"
    "ServerGroupAffinityFilter,NUMATopologyFilter,PciPassthroughFilter"
)
PCI_OPTIONS = {
    "device_spec": json.dumps(_DEVICE),
    "alias": json.dumps({"name": "card", "device_type": "type-PCI", **_DEVICE}),
}
_NOVA_OPTIONS = {
    "DEFAULT": {
        "reserved_host_cpus": 900,
        "default_log_levels": "nova.compute.manager=DEBUG,oslo=INFO",
    },
    "api": {"max_limit": 1000},
    "compute": {"consecutive_build_service_disable_threshold": 10},
    "filter_scheduler": {"enabled_filters": FILTERS},
    "pci": PCI_OPTIONS,
}


class CloudWithParts(Cloud):
    """One cell with the hypervisors of ``HARDWARE``. The PCI alias is ``card``.

    Billet follows ``nova.conf``. Ironic and Cinder are not started.
    """

    hardware = HARDWARE

    def start(self):
        here = self.directory
        self.stubs = self.enter_context(Stubs())
        self.placement = Placement(here / "placement")
        self.callback(self.placement.kill)
        self.placement.start()
        self.broker = self.enter_context(RabbitMQ(here / "rabbitmq", vhosts=3))
        url = self.broker.fresh_url()
        self._configure_billet(url)
        self.cinder = self._idle_cinder()
        peers = self.placement, Ironic(here / "ironic"), self.cinder, self.stubs
        computes = dict.fromkeys(self.hardware, (NEAR, "with_parts.Driver"))
        self.nova = Nova(here / "nova", {NEAR: url}, *peers, computes, _NOVA_OPTIONS)
        for host, hardware in self.hardware.items():
            (self.nova.directory / host / "hardware.json").write_text(json.dumps(hardware))
        self.nova.create_databases()
        self.placement.wait()
        self.enter_context(self.nova).discover_hosts()
        self.stubs.catalog |= {"compute": f"{self.nova.url}/v2.1", "placement": self.placement.url}
        self._start_schedulers()
        self._keep = {self.aggregate(list(self.hardware), availability_zone="nova")}
        self.plain_image, self.small = self.stubs.image(), self.flavor()

    def _start_schedulers(self):
        own = {"config_files": self.nova.conf, "cells": "", "poll_interval": 10}
        self.schedulers = [self.deployment.scheduler(f"scheduler-{n}", {"nova": own}) for n in "12"]
        self.scheduler = self.schedulers[0]
        for scheduler in self.schedulers:
            scheduler.wait_for_log("Serving Nova's scheduler RPC")
        self._connect(hosts=len(self.hardware))

    def break_host(self, host, broken=True):
        """Have every build on a host fail, or work again."""
        marker = self.nova.directory / host / "broken"
        if broken:
            marker.touch()
        else:
            marker.unlink()

    def count_in_computes(self, text):
        """How often the logs of the nova-computes have this text."""
        return sum(compute.log().count(text) for compute in self.nova.computes.values())
