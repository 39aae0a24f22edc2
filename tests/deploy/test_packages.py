"""Each way of installing Billet, outside the checkout and with no extras."""

import sys
import tarfile
import zipfile

import pytest

from tests.deploy.tools import INSTALLS, run

pytestmark = INSTALLS


@pytest.fixture(scope="module")
def packages(machine, tmp_path_factory):
    dist, source = tmp_path_factory.mktemp("dist"), tmp_path_factory.mktemp("source")
    run("git", "clone", machine.clone, source)
    run(sys.executable, "-m", "build", "--outdir", dist, source, cwd=dist)
    [wheel], [sdist] = dist.glob("*.whl"), dist.glob("*.tar.gz")
    return {"wheel": wheel, "sdist": sdist, "git": f"git+{machine.clone.as_uri()}"}


@pytest.mark.parametrize("form", ["wheel", "sdist", "git"])
def test_it_installs_and_runs_the_demo(machine, packages, form, tmp_path):
    run(machine.bin / "pip", "uninstall", "-y", "billet-scheduler", cwd=tmp_path)
    assert not (machine.bin / "billet").exists()
    run(machine.bin / "pip", "install", "--no-compile", packages[form], cwd=tmp_path)

    shown = run(machine.bin / "billet", "demo", cwd=tmp_path)  # which migrates a new ledger
    assert "$ billet select" in shown
    assert "Traceback" not in shown


def test_a_plain_install_has_no_extras_and_says_which_is_missing(machine, tmp_path):
    installed = run(machine.bin / "pip", "list", "--format=freeze").lower()
    assert "numpy==" in installed
    assert [n for n in ("openstacksdk", "pymysql", "psycopg2", "pytest") if n in installed] == []

    conf = tmp_path / "billet.conf"
    for extra, text in [
        ("openstack", "[placement]\nendpoint_override = http://127.0.0.1:1"),
        ("mysql", "[database]\nconnection = mysql+pymysql://127.0.0.1:1/billet"),
        ("postgresql", "[database]\nconnection = postgresql://127.0.0.1:1/billet"),
    ]:
        conf.write_text(f"[DEFAULT]\nstate_path = {tmp_path}\ntransport_url = fake:/\n{text}")
        said = run(machine.bin / "billet-scheduler", "--config-file", conf, cwd=tmp_path, status=2)
        assert f"{extra} extra" in said or f"[{extra}]" in said
        assert "Traceback" not in said


def test_the_wheel_has_only_the_packages_and_the_sdist_what_the_manual_uses(packages):
    with zipfile.ZipFile(packages["wheel"]) as wheel:
        tops = {name.split("/")[0] for name in wheel.namelist() if ".dist-info/" not in name}
        assert {"scheduler/web/templates/base.html", "scheduler/web/static/billet.css"} <= {
            *wheel.namelist()
        }
    assert tops == {"scheduler", "volume_agent", "baremetal_agent"}
    with tarfile.open(packages["sdist"]) as sdist:
        names = {name.partition("/")[2] for name in sdist.getnames()}
    assert names >= {"LICENSE", "docs/install.md", "etc/systemd/billet-scheduler.service"}
