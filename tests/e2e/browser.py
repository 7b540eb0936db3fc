"""Headless Chromium on the HTML report, driven as a user would."""

import contextlib
import os
import shutil
import tempfile
from urllib.parse import parse_qsl, urlsplit

from selenium import webdriver
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By

FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-dev-shm-usage",
]


class Browser:
    def __init__(self, driver):
        self.driver = driver

    def open(self, path, fragment="", size=(1280, 1000), scale=1):
        metrics = {"width": size[0], "height": size[1], "deviceScaleFactor": scale, "mobile": False}
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
        self.driver.get("about:blank")
        self.driver.get(f"{path.as_uri()}#{fragment}")
        self.settle()
        return self

    def settle(self):
        """Waits until what has happened is painted."""
        self.driver.execute_async_script("requestAnimationFrame(() => setTimeout(arguments[0]))")

    def find(self, selector, text=None):
        """The first such element, or the first with that text in it."""
        script = """return [...document.querySelectorAll(arguments[0])]
            .find((each) => each.textContent.includes(arguments[1]))"""
        element = self.driver.execute_script(script, selector, text or "")
        assert element, f"no {selector} with {text!r}"
        return element

    def text(self, selector):
        return self.driver.find_element(By.CSS_SELECTOR, selector).get_attribute("textContent")

    def cells(self, rows, cells=":scope > *"):
        """For each element that `rows` selects, the texts of its `cells`."""
        script = """return [...document.querySelectorAll(arguments[0])].map(
            (row) => [...row.querySelectorAll(arguments[1])].map((cell) => cell.textContent))"""
        return self.driver.execute_script(script, rows, cells)

    @property
    def state(self):
        return dict(parse_qsl(urlsplit(self.driver.current_url).fragment))

    def actions(self):
        return webdriver.ActionChains(self.driver, duration=0)

    def point(self, actions, selector, across, down):
        """Moves to a share of an element's width, and `down` pixels from its top."""
        box = self.find(selector).rect
        x, y = box["x"] + across * box["width"], box["y"] + down
        actions.w3c_actions.pointer_action.move_to_location(round(x), round(y))
        return actions

    def click(self, selector, text=None):
        self.find(selector, text).click()

    def drag(self, selector, begin, end):
        actions = self.point(self.actions(), selector, begin, 10).click_and_hold()
        self.point(actions, selector, end, 10).release().perform()

    def type(self, *keys):
        self.actions().send_keys(*keys).perform()

    def complaints(self):
        """Exceptions and refusals by the Content-Security-Policy, since the last call."""
        return [entry["message"] for entry in self.driver.get_log("browser")]


@contextlib.contextmanager
def chromium():
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        options = webdriver.ChromeOptions()
        options.binary_location = shutil.which("chromium")
        options.set_capability("goog:loggingPrefs", {"browser": "WARNING"})
        for flag in *FLAGS, f"--user-data-dir={home}", *["--no-sandbox"] * (os.geteuid() == 0):
            options.add_argument(flag)
        service = Service(shutil.which("chromedriver"), env={**os.environ, "HOME": home})
        with webdriver.Chrome(service=service, options=options) as driver:
            yield Browser(driver)
