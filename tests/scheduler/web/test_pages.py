"""The pages as HTML. tests/browser drives them in Chromium."""

import gzip
import re
from importlib import resources

import pytest

from scheduler.client import Unreachable
from scheduler.model.history import timestamp
from scheduler.web import words
from scheduler.web.service import WebService
from scheduler.web.views import ROUTES
from tests.support.processes import wait_until
from tests.support.simulated import Simulated
from tests.support.web import AWKWARD, RecordingClient, Site, examples, serving, web_conf


def test_every_page_renders_with_nothing_from_elsewhere(cloud, site):
    for path, query in [*examples(cloud), ("api", {}), ("fit", {}), ("drain", {}), ("search", {})]:
        page = site.page(path, **query)
        assert page.status == 200, (path, page.text)
        assert "default-src 'none'" in page.headers["Content-Security-Policy"]
        assert not re.search(r'(?:href|src|action)="(?:/|\w+:)|<script|<img src=x', page.text)
        assert not re.search(r"\bNone\b|Undefined|\{'|built-in", page.words), path


def test_an_empty_cloud_has_every_page_that_needs_no_name():
    with serving(Simulated()) as site:
        for route in ROUTES:
            if route.waits_for or not any(each.required for each in route.parameters):
                assert site.page(route.name).status == 200, route.name
        assert "No agent has reported" in site.page("fleet").text


def test_no_template_turns_escaping_off():
    templates = list((resources.files("scheduler.web") / "templates").iterdir())
    assert templates
    assert [t.name for t in templates if re.search(r"\|\s*safe|autoescape", t.read_text())] == []


def test_what_a_visitor_typed_stays_text(site):
    for route in ROUTES:
        for parameter in route.parameters:
            page = site.page(route.name, **{parameter.name: AWKWARD[1]})
            assert page.status in (200, 400, 404), (route.name, parameter.name)
            assert "<img src=x" not in page.text


def test_control_characters_are_spelt_out():
    cloud = Simulated()
    cloud.hypervisors(hv={})
    cloud.set_host(name="hv", enabled=False, reason="safe\u202egnirts\x1b")
    with serving(cloud) as site:
        assert r"safe\u202egnirts\x1b" in site.page("host", name="hv").text


def test_a_refusal_is_explained_step_by_step(site):
    shown = site.page("claim", consumer="big-db").words
    assert "There is not enough free capacity" in shown
    assert re.search(r"All hosts of this kind 13 .*In another zone .*0 of 13 hosts passed", shown)


@pytest.mark.parametrize(
    ("second", "sentence"),
    [
        (None, "No other host was weighed against a."),
        ((1.5, 1.0, 0.5), "a and b weighed the same"),
        ((2.0, 1.0, 1.0), "a weighed less than b."),
        ((1.2, 0.3, 0.9), "a outweighed b. What counted most for it was free memory (RAMWeigher)."),
        ((1.0, 1.0, 0.0), "What counted most for it was Own."),
    ],
)
def test_why_the_winner_won(second, sentence):
    weights = [(1.5, 1.0, 0.5), *filter(None, [second])]
    ranking = [{"weight": w, "shares": {"RAMWeigher": ram, "Own": own}} for w, ram, own in weights]
    assert sentence in words.why_it_won(ranking, ["a", "b"])


@pytest.mark.parametrize(
    ("amount", "resource", "shown"),
    [
        (8192, "MEMORY_MB", "8 GB"),
        (1500, "MEMORY_MB", "1,500 MB"),
        (208_666_623, "MEMORY_MB", "198 TB"),
        (10_239, "DISK_GB", "9.9 TB"),
        (-0.5, "volume GB", "-0.5 GB"),
        (2048, "VCPU", "2,048"),
        (None, "DISK_GB", "unknown"),
    ],
)
def test_sizes_are_short_and_never_rounded_up(amount, resource, shown):
    assert words.size(amount, resource).split() == shown.split()


def test_an_absent_scheduler_is_never_shown_as_calm():
    cloud = Simulated()
    cloud.hypervisors(hv={})
    client = RecordingClient(cloud)
    client.fault = Unreachable("no scheduler answered")
    service = WebService(web_conf(refresh_interval=1), client)
    service.start()
    site = Site(service.url)
    try:
        assert (site.page("fleet").status, site.api("fleet").status) == (503, 503)

        client.fault = None
        wait_until(lambda: "Nothing to fix" in site.page("fleet").text, "a reading")

        client.fault = Unreachable("no scheduler answered")
        wait_until(lambda: site.api("fleet").status == 503, "a failed reading")
        shown = site.page("fleet").words
        assert "The scheduler cannot be read" in shown
        assert "Hypervisors 1" in shown
        assert "Nothing to fix" not in shown
        assert site.page("host", name="hv").status == 503
        assert "get_host" not in client.methods
    finally:
        service.stop()


def test_an_old_reading_says_so(cloud, monkeypatch):
    monkeypatch.setattr("scheduler.web.reading.timestamp", lambda now: timestamp(now - 3 * 3600))
    with serving(cloud) as site:
        assert "This is the fleet as it was 3h ago." in site.page("map").words


def test_http_manners(site):
    assert site.get("hosts", "HEAD").body == b""
    packed = site.get("history", headers={"Accept-Encoding": "gzip"})
    assert b"<h1>History</h1>" in gzip.decompress(packed.body)

    style = site.get("billet.css")
    assert style.headers.get_content_type() == "text/css"
    assert site.get("billet.css", headers={"If-None-Match": style.headers["ETag"]}).status == 304

    assert "did you mean &#39;history&#39;?" in site.get("histroy").text
    assert '<base href="../../">' in site.get("a/b/c").text
    for path in ("templates/base.html", "../app.py", "base", "%ff", "api/v1/nothing"):
        assert site.get(path).status == 404
