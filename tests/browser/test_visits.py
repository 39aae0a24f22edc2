"""What a visitor does, by clicking and typing alone."""

import re
import signal

import bcrypt
import openapi_spec_validator
import pytest
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.by import By
from selenium.webdriver.support.ui import Select, WebDriverWait

from scheduler.web.pages import url
from tests.support.daemons import BIN
from tests.support.processes import PATIENCE, Process
from tests.support.web import AWKWARD, TENANT, serving


def go(browser, action):
    """Do something that loads another page, and wait for that page."""
    before = browser.current_url
    action()
    WebDriverWait(browser, PATIENCE, 0.02).until(lambda _: browser.current_url != before)


def click(browser, text, within="body"):
    go(browser, find(browser, within).find_element(By.LINK_TEXT, text).click)


def find(browser, selector):
    return browser.find_element(By.CSS_SELECTOR, selector)


def submit(browser, **fields):
    for name, value in fields.items():
        field = find(browser, f"main [name={name}]")
        if field.tag_name == "select":
            Select(field).select_by_value(value)
        else:
            field.clear()
            field.send_keys(value)
    go(browser, find(browser, "main button").click)


def search(browser, text):
    # ChromeDriver cannot type every character, so the text is put in as if it were pasted.
    box = find(browser, "[role=search] input")
    browser.execute_script("arguments[0].value = arguments[1]", box, text)
    go(browser, lambda: box.send_keys(Keys.ENTER))


def shown(browser):
    return " ".join(find(browser, "main").text.split())


def test_why_was_a_tenants_server_refused_last_night(browser, site):
    browser.get(site.url)
    click(browser, "History", "nav")
    submit(browser, project=TENANT, outcome="refused", since="24h")
    assert "big-db" in shown(browser)
    click(browser, "Why?")
    assert "There is not enough free capacity" in shown(browser)
    assert "126 VCPU" in shown(browser)
    steps = [row.text for row in browser.find_elements(By.CSS_SELECTOR, ".funnel tbody tr")]
    assert "In another zone" in "".join(steps)
    assert re.search(r"Not enough free room.*\s0$", steps[-1], re.DOTALL)
    bars = browser.find_elements(By.CSS_SELECTOR, ".funnel rect:not(.removed)")
    widths = [bar.rect["width"] for bar in bars]
    assert widths == sorted(set(widths), reverse=True)


def test_what_was_on_a_dead_host(browser, site):
    browser.get(site.url)
    click(browser, "hv-2")
    assert re.search(r"Down since \S+ \S+ 6h ago", shown(browser))
    click(browser, "What was on it when it went down?")
    assert f"mail confirmed 4 VCPU, 8 GB RAM, 40 GB disk {TENANT}" in shown(browser)
    click(browser, "mail")
    assert "Its host, hv-2, is down." in shown(browser)


def test_who_disabled_a_host(browser, site):
    browser.get(site.url)
    search(browser, "hv-3")
    click(browser, "hv-3")
    assert re.search(r"Disabled by night-shift at .* Reason: Memory errors on", shown(browser))


def test_a_group_is_marked_on_the_map_and_a_square_leads_to_its_host(browser, cloud, site):
    browser.get(site.url)
    click(browser, "Map")
    submit(browser, group="web")
    ringed = browser.find_elements(By.CSS_SELECTOR, ".rack .member")
    hosts = sorted(square.get_attribute("title").partition(":")[0] for square in ringed)
    assert hosts == sorted(claim["host"] for claim in cloud.get_claims(group="web"))
    go(browser, ringed[0].click)
    assert find(browser, "h1").text in hosts
    go(browser, browser.find_element(By.PARTIAL_LINK_TEXT, "web-").click)
    assert "Why the winner won" in shown(browser)
    assert find(browser, ".winner a").text in hosts


def test_the_questions(browser, site):
    browser.get(site.url)
    click(browser, "Would it fit?")
    submit(browser, vcpus="8", memory="16 GB", count="3", by="zone")
    assert "Yes: 3 virtual machines of 8 VCPU, 16 GB RAM would fit." in shown(browser)
    click(browser, "Bare metal server")
    submit(browser, count="9")
    assert "would not fit. There is room for 8 in all." in shown(browser)

    click(browser, "Drain")
    submit(browser, name="hv-2")
    assert re.search(r"hv-2 can be emptied.*Wave 1.* mail hv-2 hv-", shown(browser))
    click(browser, "Reservations")
    click(browser, "launch")
    assert "slot-2" in shown(browser)
    click(browser, "Shadow")
    assert "Switching is a risk" in shown(browser)


def test_the_keyboard_alone_gets_from_the_map_to_a_host(browser, site):
    def tab_to(text):
        for _ in range(40):
            ActionChains(browser, duration=0).send_keys(Keys.TAB).perform()
            focused = browser.switch_to.active_element
            if focused.text == text:
                assert focused.value_of_css_property("outline-style") == "solid"
                return go(browser, lambda focused=focused: focused.send_keys(Keys.ENTER))
        raise AssertionError(f"Tab does not reach {text}")

    browser.get(site.url)
    tab_to("Map")
    tab_to("Skip to the content")
    tab_to("rack2")
    tab_to("Skip to the content")
    tab_to("hv-22")
    assert find(browser, "h1").text == "hv-22"


@pytest.mark.parametrize("name", AWKWARD, ids=range(len(AWKWARD)))
def test_an_awkward_name_stays_text_and_its_links_work(browser, site, name):
    browser.get(site.url)
    search(browser, name)
    links = [a.get_attribute("href") for a in browser.find_elements(By.CSS_SELECTOR, "tbody a")]
    assert len(links) == 6
    for link in [*links, site.url + url("map", group=name), site.url + url("drain", name=name)]:
        browser.get(link)
        assert name in shown(browser)
        assert browser.find_elements(By.CSS_SELECTOR, "script, main img, [role=alert]") == []


def test_a_browser_can_sign_in(browser, cloud, tmp_path):
    users = tmp_path / "htpasswd"
    users.write_bytes(b"ops:" + bcrypt.hashpw(b"secret", bcrypt.gensalt(4)))
    with serving(cloud, auth_strategy="http_basic", http_basic_auth_user_file=str(users)) as site:
        # Chromium sends these only once it has been challenged.
        browser.get(site.url.replace("//", "//ops:secret@"))
        assert find(browser, "h1").text == "Fleet"


def test_the_apis_description_is_valid_openapi(site):
    openapi_spec_validator.validate(site.get("api/v1/openapi.json").json)


def test_the_demo_serves_its_fleet_and_leaves_nothing_behind(browser, tmp_path):
    scratch = tmp_path / "tmp"
    scratch.mkdir()
    command = [BIN / "billet", "demo", "--web", "--port", "0"]
    with Process("demo", command, tmp_path, env={"TMPDIR": scratch}) as demo:
        demo.wait_for_log("until Ctrl-C")
        browser.get(re.search(r"http://\S+", demo.log())[0])
        assert "1 host no longer reported" in shown(browser)
        click(browser, "node-25")
        assert "Disabled by day-shift" in shown(browser)
        click(browser, "Map")
        assert "row-a" in shown(browser)
        assert demo.stop(signal.SIGTERM) == 0
        assert "Traceback" not in demo.log()
    assert list(scratch.iterdir()) == []
