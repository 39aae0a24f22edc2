"""Both agents, from the sample files, over the embedded transport."""

import os
from pathlib import Path

import baremetal_agent.options
import volume_agent.options
from baremetal_agent.service import BaremetalAgent
from scheduler.rpc.transport import EMBEDDED_URL
from tests.support.agents import configured, listening
from volume_agent.service import VolumeAgent

ETC = Path(__file__).parents[3] / "etc"
COMMON = f"[DEFAULT]\ntransport_url = {EMBEDDED_URL}\nreport_interval = 3600\n"


def sample(directory, *names):
    for name in names:
        (directory / name).write_text((ETC / name).read_text())
    return (directory / names[0]).read_text() + COMMON


def test_the_bare_metal_agent_reports_at_start_and_when_asked(tmp_path):
    text = sample(tmp_path, "baremetal-agent.conf", "nodes.yaml") + "host = metal"
    conf = configured(tmp_path, baremetal_agent.options.register_opts, text)
    agent = BaremetalAgent(conf)
    with listening(conf) as (reports, ask):
        agent.start()
        try:
            report = reports.next(lambda report: report["host"] == "metal")
            assert report["service_name"] == "baremetal"
            assert len(report["capabilities"]["nodes"]) == 5

            (tmp_path / "nodes.yaml").write_text("nodes: []")
            ask()
            report = reports.next(lambda report: report["host"] == "metal")
            assert report["capabilities"] == {"nodes": [], "report_interval": 3600}
        finally:
            agent.stop()
        agent.wait()


def test_a_back_end_that_hangs_goes_down_alone_and_comes_back(tmp_path):
    os.mkfifo(tmp_path / "stuck.yaml")
    text = sample(tmp_path, "volume-agent.conf", "pools.yaml")
    text += "host = store\nenabled_backends = stuck, san\n"
    text += "[stuck]\nvolume_driver = static\nstats_file = stuck.yaml"
    conf = configured(tmp_path, volume_agent.options.register_opts, text)
    agent = VolumeAgent(conf)
    with listening(conf) as (reports, _):
        agent.start()
        try:
            report = reports.next(lambda report: report["host"].startswith("store@"))
            assert report["host"] == "store@san"
            assert [pool["pool_name"] for pool in report["capabilities"]["pools"]] == [
                "fast",
                "bulk",
            ]

            (tmp_path / "stuck.yaml").write_text("pools: []")
            report = reports.next(lambda report: report["host"].startswith("store@"))
            assert report["host"] == "store@stuck"
        finally:
            agent.stop()
