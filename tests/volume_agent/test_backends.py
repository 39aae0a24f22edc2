import json
import os
import types
from concurrent.futures import ThreadPoolExecutor

import pytest

from scheduler.agent import plugins
from scheduler.model.errors import BadInput, BilletError
from tests.support.agents import configured
from tests.support.processes import PATIENCE
from volume_agent import options
from volume_agent.drivers import GIB, VolumeDriver, filesystem
from volume_agent.service import make_feeds

STATS = {
    "volume_backend_name": "b",
    "vendor_name": "v",
    "driver_version": "1",
    "storage_protocol": "FC",
    "total_capacity_gb": 10,
    "free_capacity_gb": 0,
    "reserved_percentage": 0,
}
STATIC = "volume_driver = static\nstats_file = pools.yaml\n"


@pytest.fixture
def feeds(tmp_path):
    def feeds(defaults="", **sections):
        text = f"[DEFAULT]\nhost = h\nenabled_backends = {','.join(sections)}\n{defaults}\n"
        text += "".join(f"[{name}]\n{body}\n" for name, body in sections.items())
        return make_feeds(configured(tmp_path, options.register_opts, text))

    return feeds


@pytest.fixture
def static(tmp_path, feeds):
    def static(text):
        (tmp_path / "pools.yaml").write_text(text)
        return feeds(a=f"{STATIC}reserved_percentage = 5")[0].read()

    return static


def test_names_clusters_and_zones(feeds):
    found = feeds(
        "cluster = c\navailability_zone = z",
        shared=STATIC,
        local=f"{STATIC}cluster =\nbackend_availability_zone = y",
    )
    assert [(feed.host, feed.cluster_name, feed.availability_zone) for feed in found] == [
        ("h@shared", "c@shared", "z"),
        ("h@local", None, "y"),
    ]


@pytest.mark.parametrize(
    ("sections", "message"),
    [
        ({}, "enabled_backends must name at least one"),
        ({"a": ""}, r"\[a\] volume_driver must be set"),
        ({"a": "volume_driver = zfs"}, "must be one of filesystem, lvm, static, not 'zfs'"),
        ({"a": "volume_driver = static"}, r"\[a\] stats_file must be set"),
        ({"a": "volume_driver = filesystem"}, r"\[a\] shares or directories must be set"),
        ({"a": f"{STATIC}reserved_percentage = 101"}, r"\[a\] reserved_percentage is not valid"),
        ({"a": "volume_driver = lvm\nvolume_group = --all"}, r"\[a\] volume_group is not valid"),
        ({"a": "volume_driver = lvm", "b": "volume_driver = lvm"}, "would both count the group"),
        ({"a#b": STATIC}, "without @ or #"),
        ({"host": STATIC}, "'host' is reserved"),
    ],
)
def test_bad_options(feeds, sections, message):
    with pytest.raises(BadInput, match=message):
        feeds(**sections)


@pytest.mark.parametrize("field", STATS)
def test_a_driver_that_leaves_out_a_field_is_told_which(feeds, monkeypatch, field):
    class Forgetful(VolumeDriver):
        def get_volume_stats(self):
            return {key: value for key, value in STATS.items() if key != field}

    monkeypatch.setattr(plugins, "load", lambda *_: Forgetful)
    with pytest.raises(BilletError, match=f"^Forgetful leaves out {field}$"):
        feeds(a="volume_driver = forgetful")[0].read()


def test_static_pools_take_the_reserve_and_mean_what_they_say(static):
    stats = static(
        """
        Storage Protocol: FC
        driver_version: 1.10
        pools:
          - {pool_name: 1, total_capacity_gb: 100.50, free_capacity_gb: Unknown, tier: 022,
             thin_provisioning_support: no, consumers: [7]}
        """
    )
    assert (stats["storage_protocol"], stats["driver_version"]) == ("FC", "1.10")
    assert stats["pools"] == [
        {
            "pool_name": "1",
            "total_capacity_gb": 100.5,
            "free_capacity_gb": "unknown",
            "reserved_percentage": 5,
            "thin_provisioning_support": False,
            "consumers": ["7"],
            "tier": "022",
        }
    ]


def cinder_pools(*names):
    figures = {"total_capacity_gb": 10, "free_capacity_gb": 4, "storage_protocol": "FC"}
    return json.dumps({"pools": [{"name": name, "capabilities": figures} for name in names]})


@pytest.mark.parametrize("names", [["h@x#p"], ["h@a#p", "h@b#p", "h@b#q"]])
def test_cinders_listing_gives_this_back_ends_pools(static, names):
    [pool] = static(cinder_pools(*names))["pools"]
    assert (pool["pool_name"], pool["free_capacity_gb"]) == ("p", 4)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (cinder_pools("h@x#p", "h@y#p"), r"several back ends \(h@x, h@y\)"),
        ("total_capacity_gb: 1,000", "pools.yaml: total_capacity_gb must be a plain number"),
        ("reserved_precentage: 10", "did you mean reserved_percentage"),
        ("pools: [a]", "pool 1: expected a mapping"),
        ("pools:", "pools must be a list"),
        ("- {pool_name: p, total_capacity_gb: 1}", "'p' .* storage_protocol, free_capacity_gb$"),
    ],
)
def test_bad_static_files(static, text, message):
    with pytest.raises(BilletError, match=message):
        static(text)


@pytest.fixture
def disk(tmp_path, monkeypatch):
    """Directories a and b, on a filesystem whose figures other programs cannot change."""
    disk = types.SimpleNamespace(f_frsize=GIB, f_blocks=100, f_bavail=80, f_flag=0)
    monkeypatch.setattr(os, "statvfs", lambda _: disk)
    monkeypatch.setattr(filesystem, "_OTHER_BACKENDS_SECONDS", 0)
    for name in "ab":
        (tmp_path / name).mkdir()
    return disk


def sizes(feed):
    return [(pool["total_capacity_gb"], pool["free_capacity_gb"]) for pool in feed.read()["pools"]]


def sparse(path, gib):
    path.touch()
    os.truncate(path, gib * GIB)


def test_a_real_directory(feeds, tmp_path):
    [pool] = feeds(a="volume_driver = filesystem\ndirectories = .")[0].read()["pools"]
    space = os.statvfs(tmp_path)
    assert pool["pool_name"] == str(tmp_path)
    assert pool["total_capacity_gb"] == pytest.approx(
        space.f_blocks * space.f_frsize / GIB, abs=0.01
    )


def test_volumes_are_listed_and_count_at_their_full_size(feeds, tmp_path, disk):
    sparse(tmp_path / "a/volume-db.1", 30)
    for name in ("volume-db.1.info", "notes"):
        (tmp_path / "a" / name).touch()
    [feed] = feeds(a="volume_driver = filesystem\ndirectories = a")
    assert sizes(feed) == [(100, 50)]
    assert feed.read()["pools"][0]["consumers"] == ["db.1"]


def test_directories_on_one_filesystem_divide_it(feeds, tmp_path, disk):
    [feed] = feeds(a="volume_driver = filesystem\ndirectories = a, b")
    assert sizes(feed) == [(50, 40), (50, 40)]
    sparse(tmp_path / "a/volume-1", 30)
    assert sizes(feed) == [(50, 10), (50, 40)]
    sparse(tmp_path / "a/volume-2", 30)
    assert sizes(feed) == [(50, 0), (50, 20)]


def test_back_ends_on_one_filesystem_divide_it_from_their_first_reports(feeds, disk, monkeypatch):
    monkeypatch.setattr(filesystem, "_OTHER_BACKENDS_SECONDS", PATIENCE)
    both = feeds(**{name: f"volume_driver = filesystem\ndirectories = {name}" for name in "ab"})
    with ThreadPoolExecutor(2) as threads:
        assert list(threads.map(sizes, both)) == [[(50, 40)], [(50, 40)]]


def test_an_unmounted_share_is_down_and_does_not_report_the_disk_below(feeds, disk):
    [feed] = feeds(a="volume_driver = filesystem\ndirectories = a\nshares = b")
    up, down = feed.read()["pools"]
    assert (up["backend_state"], down["backend_state"]) == ("up", "down")
    assert "consumers" not in down
    assert sizes(feed) == [(100, 80), (0, 0)]


def test_a_mount_point_is_up(feeds, disk):
    assert sizes(feeds(a="volume_driver = filesystem\nshares = /")[0])[0][0] == 100


def test_a_back_end_with_nothing_usable_fails(feeds, disk):
    disk.f_flag = os.ST_RDONLY
    with pytest.raises(BilletError, match=r"a: it is mounted read-only; .*gone: No such file"):
        feeds(a="volume_driver = filesystem\ndirectories = a, gone")[0].read()
