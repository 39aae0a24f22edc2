"""Every page can be read: in light and dark, on a phone, and without seeing colour."""

import pytest
from selenium.webdriver.common.by import By

from scheduler.web.pages import url
from tests.support.web import examples

# Lists the text whose contrast with what is behind it is below WCAG's 4.5 to 1.
FAINT_TEXT = """
const channels = (colour) => colour.match(/[\\d.]+/g).map(Number);
const luminance = (colour) => {
  const [r, g, b] = channels(colour).map((c) => c / 255)
    .map((c) => (c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4));
  return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
};
const behind = (element) => {
  const colour = getComputedStyle(element).backgroundColor;
  return channels(colour)[3] === 0 ? behind(element.parentElement) : colour;
};
return [...document.querySelectorAll("body *")]
  .filter((e) => [...e.childNodes].some((node) => node.nodeType === 3 && node.data.trim()))
  .filter((e) => {
    const ratio = luminance(getComputedStyle(e).color) / luminance(behind(e));
    return Math.max(ratio, 1 / ratio) < 4.5;
  })
  .map((e) => e.outerHTML);
"""
UNLABELLED = """
return [...document.querySelectorAll("input:not([type=hidden]), select")]
  .filter((field) => !field.labels.length && !field.ariaLabel).map((field) => field.name);
"""
WIDER_THAN_THE_WINDOW = "return document.documentElement.scrollWidth > innerWidth"


@pytest.mark.parametrize(("scheme", "width"), [("light", 1280), ("dark", 390)])
def test_every_page_is_legible_labelled_and_fits_the_window(browser, cloud, site, scheme, width):
    features = [{"name": "prefers-color-scheme", "value": scheme}]
    browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})
    size = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
    for path, query in [*examples(cloud), ("api", {})]:
        browser.get(site.url + url(path, **query))
        assert browser.execute_script(FAINT_TEXT) == [], path
        assert browser.execute_script(UNLABELLED) == [], path
        assert not browser.execute_script(WIDER_THAN_THE_WINDOW), path
    page = browser.find_element(By.TAG_NAME, "body").value_of_css_property("background-color")
    assert (int(page[5:].partition(",")[0]) < 128) == (scheme == "dark")


def test_the_maps_squares_differ_by_more_than_colour(browser, site):
    browser.get(site.url + "map")
    shapes = browser.execute_script("""
        return [...document.querySelectorAll(".legend .cell")].map((cell) => {
          const style = getComputedStyle(cell);
          const sign = getComputedStyle(cell, "::before").content;
          return [sign, style.getPropertyValue("--level"), style.borderRadius].join();
        });
    """)
    assert len(set(shapes)) == len(shapes) == 8
