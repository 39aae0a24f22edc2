"""The commands, on a hypervisor with parts."""

import pytest

from scheduler.cli import base
from tests.support.commands import Billet
from tests.support.parts import Cloud, cell, host, pool, provider
from tests.support.simulated import Client

VNF = "--compute PCPU=4,MEMORY_MB=2GB,VGPU=1,DISK_GB=10 --page-size 1GB --pci net=data"
TAKEN = (
    "NUMA cell 1 (4 dedicated CPUs, 2048 MB in 1 GB pages), 1 device of PCI pool vfs, "
    "10 DISK_GB from ceph, 1 VGPU from gpu"
)


@pytest.fixture
def billet(monkeypatch):
    entry = host(
        "hv-12",
        cell(0, 4, socket=0),
        cell(1, 6, huge_gb=4, physnets=["data"]),
        pci_pools=[pool(2, 1, net="data") | {"name": "vfs"}],
        providers=[provider("gpu", ["FAST"], VGPU=2)],
        member_of=["disks"],
    )
    cloud = Cloud(entry, sharing=[provider("ceph", member_of=["disks"], DISK_GB=100)])
    monkeypatch.setattr(base.ClientCommand, "client", Client(cloud))
    return Billet()


def test_a_servers_parts_are_shown_wherever_its_host_is(billet):
    assert f"on hv-12, with {TAKEN}" in billet.ok(f"explain {VNF}").out
    assert billet.ok(f"select {VNF} --consumer s").lines[1] == f"s hv-12 compute {TAKEN}"
    assert f"placed on hv-12, with {TAKEN}" in billet.ok("why s").out
    assert billet.ok("claim show s -f value -c parts").lines == [TAKEN]


def test_a_host_shows_what_is_left_of_each_part(billet):
    billet.ok(f"select {VNF}")
    assert billet.ok("host show hv-12").lines[-10:] == [
        "NUMA CELL SOCKET DEDICATED CPUS SHARED CPUS MB 1 GB PAGES NETWORKS",
        "0 0 4/4 0/0 16384/16384 0/0 -",
        "1 - 2/6 0/0 14336/16384 2/4 data",
        "",
        "PCI POOL FREE NUMA CELL PROVIDER TAGS",
        "vfs 1/2 1 - net=data",
        "",
        "PROVIDER PARENT FREE TRAITS",
        "gpu hv-12 1/2 VGPU FAST",
        "ceph (sharing) 90/100 GB -",
    ]


def test_questions_count_cells_and_not_totals(billet):
    server = "--compute PCPU=8,MEMORY_MB=2GB --numa-cells"
    refusal = "needs 8 dedicated CPUs in one NUMA cell; hv-12 has the most, 6"
    assert refusal in billet(f"explain {server} 1").out
    assert refusal in billet(f"select {server} 1 --consumer big").err
    assert refusal in billet.ok("why big").out
    assert billet.ok(f"capacity {server} 2").lines == ["Room for 1 more."]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--volume 1 --pci a=b", "--pci needs --compute"),
        ("--compute PCPU=2 --page-size large", "--page-size needs MEMORY_MB"),
        ("--compute PCPU=3,MEMORY_MB=4 --numa-cells 2", "3 PCPU is uneven among 2 cells"),
        ("--compute MEMORY_MB=4 --numa-cells 99999999999", "--numa-cells must be at most"),
        ("--compute MEMORY_MB=4 --page-size huge", "expected a size such as 2MB"),
        ("--compute MEMORY_MB=4 --page-size 3MB", "page_size must be a power of two"),
        ("--compute VCPU=1 --pci 8086:154c", "expected KEY=VALUE"),
        ("--compute VCPU=1 --pci a=b,a=c", "'a' is given twice"),
    ],
)
def test_flags_that_describe_no_server_are_refused(billet, flags, message):
    done = billet(f"explain {flags}")
    assert (done.status, message in done.err) == (2, True), done.err
