"""The lvm driver, against a script that prints reports in the form that lvm2 2.03 does."""

import json

import pytest

from scheduler.model.errors import BilletError
from tests.support.agents import configured
from volume_agent import options
from volume_agent.drivers import lvm
from volume_agent.service import make_feeds

COLUMNS = ["lv_name", "lv_attr", "lv_size", "pool_lv", "origin", "data_percent"]
THICK = [
    ["data", "owi-a-s---", "1073741824", "", "", ""],
    ["nightly", "swi-a-s---", "1073741824", "", "data", "0.00"],
    ["volume-abc", "-wi-ao----", "2147483648", "", "", ""],
]
THIN = [
    ["_snapshot-1", "Vwi---tz-k", "3221225472", "vg-pool", "volume-thin", ""],
    ["volume-clone", "Vwi-a-tz--", "3221225472", "vg-pool", "_snapshot-1", "10.00"],
    ["volume-thin", "Vwi-aotz--", "3221225472", "vg-pool", "", "10.00"],
    ["volume-elsewhere", "Vwi-aotz--", "3221225472", "other", "", "10.00"],
]


def thin_pool(attributes="twi-aotz--", data_percent="25.00"):
    return ["vg-pool", attributes, "8589934592", "", "", data_percent]


@pytest.fixture
def measure(tmp_path):
    def measure(volumes, extra="", vg_attr="wz--n-", script='exec cat "${0%/*}/$1"'):
        group = {"vg_attr": vg_attr, "vg_size": "21470642176", "vg_free": "9651093504"}
        rows = {"vg": [group], "lv": [dict(zip(COLUMNS, row, strict=True)) for row in volumes]}
        for subject in rows:
            (tmp_path / f"{subject}s").write_text(
                json.dumps({"report": [{subject: rows[subject]}]})
            )
        (tmp_path / "lvm").write_text(script)
        text = "[DEFAULT]\nenabled_backends = a\n[a]\nvolume_driver = lvm\nvolume_group = vg\n"
        text += f"lvm_command = sh {tmp_path}/lvm\n{extra}"
        [feed] = make_feeds(configured(tmp_path, options.register_opts, text))
        [pool] = feed.read()["pools"]
        return pool

    return measure


def figures(pool):
    return [pool[f"{name}_capacity_gb"] for name in ("total", "free", "provisioned")]


@pytest.mark.parametrize(
    ("volumes", "extra"), [(THICK, ""), ([*THICK, thin_pool(), *THIN], "lvm_type = thick")]
)
def test_a_thick_group(measure, volumes, extra):
    pool = measure(volumes, extra)
    assert figures(pool) == [19.99, 8.98, 11.01]
    assert (pool["consumers"], pool["thin_provisioning_support"]) == (["abc", "data"], False)


def test_a_thin_pool(measure):
    pool = measure([*THICK, thin_pool(), *THIN], "max_over_subscription_ratio = 3")
    assert figures(pool) == [8, 6, 9]
    assert (pool["consumers"], pool["thin_provisioning_support"]) == (["clone", "thin"], True)
    assert (pool["max_over_subscription_ratio"], pool["backend_state"]) == (3, "up")


def test_an_inactive_thin_pool_is_taken_to_hold_all_that_it_may(measure):
    assert figures(measure([thin_pool("twi---tz--", ""), THIN[2]])) == [8, 5, 3]


def test_damaged_storage_is_down(measure):
    assert measure(THICK, vg_attr="wz-pn-")["backend_state"] == "down"
    assert measure([thin_pool("twi-aotzD-", "100.00")])["backend_state"] == "down"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"extra": "lvm_type = thin"}, "the thin pool vg/vg-pool does not exist"),
        ({"extra": "thin_pool = data"}, "vg/data is not a thin pool"),
        ({"extra": "lvm_command = /no/such/lvm"}, "cannot run /no/such/lvm"),
        ({"script": "echo hello"}, "lvs vg did not print a JSON report"),
        # lvm2 prints an empty report even when it fails.
        ({"script": 'cat "${0%/*}/$1"; echo not found >&2; exit 5'}, "status 5: not found"),
    ],
)
def test_failures(measure, arguments, message):
    with pytest.raises(BilletError, match=message):
        measure(THICK, **arguments)


def test_a_command_that_hangs_is_ended(measure, monkeypatch):
    monkeypatch.setattr(lvm, "COMMAND_SECONDS", 0.01)
    with pytest.raises(BilletError, match="did not end within"):
        measure(THICK, script="exec sleep 600")
