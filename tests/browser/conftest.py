"""Headless Chromium, kept off the network."""

import contextlib
import os
import shutil

import pytest
from selenium import webdriver

from tests.support.web import AWKWARD, SampleCloud, serving

_FLAGS = """
    --headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
    --disable-component-update --disable-sync --no-proxy-server --disable-dev-shm-usage
    --window-size=1280,900
""".split()  # noqa: SIM905


def _program(*names):
    found = next(filter(None, map(shutil.which, names)), None)
    assert found, f"{names[0]} is not on PATH; install chromium and chromium-driver"
    return found


@pytest.fixture(scope="session")
def chromium(tmp_path_factory):
    options = webdriver.ChromeOptions()
    options.binary_location = _program("chromium", "chromium-browser", "google-chrome")
    options.set_capability("goog:loggingPrefs", {"browser": "WARNING"})
    for flag in [*_FLAGS, f"--user-data-dir={tmp_path_factory.mktemp('chromium')}"]:
        options.add_argument(flag)
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
    if os.geteuid() == 0:  # As root, Chromium does not start with its sandbox.
        options.add_argument("--no-sandbox")
    # Given no path, Selenium would download a driver.
    with webdriver.Chrome(options, webdriver.ChromeService(_program("chromedriver"))) as driver:
        yield driver


@pytest.fixture
def browser(chromium):
    """Anything on the console fails the test: such as a file that the policy blocked."""
    chromium.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": []})
    chromium.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})
    yield chromium
    assert chromium.get_log("browser") == []


@pytest.fixture(scope="session")
def cloud():
    # This has enough hosts for the map to draw squares. One kind alone is drawn with names.
    cloud = SampleCloud(racks=6, per_rack=20, awkward=AWKWARD)
    with contextlib.closing(cloud.ledger):
        yield cloud


@pytest.fixture(scope="session")
def site(cloud):
    with serving(cloud) as site:
        yield site
