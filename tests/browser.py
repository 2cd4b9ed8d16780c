"""A page in a real browser, used as a reader uses it."""

import json
import os
from pathlib import Path

from driver import wait_until
from selenium.webdriver import ActionChains


class Page:
    def __init__(self, driver):
        self.driver = driver
        self.resize(1280, 900)
        self.requested()

    def resize(self, width, height):
        metrics = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": width < 600}
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)

    def open(self, address):
        self.driver.get("about:blank")
        self.driver.get(address.as_uri() if isinstance(address, Path) else address)

    def script(self, code, *arguments):
        return self.driver.execute_script(f"return {code}", *arguments)

    def texts(self, selector):
        """Of what is shown."""
        shown = "[...document.querySelectorAll(arguments[0])].filter(e => e.checkVisibility())"
        return self.script(f"{shown}.map(e => e.innerText ?? e.textContent)", selector)

    def text(self, selector):
        return "\n".join(self.texts(selector))

    def wait_for(self, selector, text=""):
        wait_until(lambda: any(text in each for each in self.texts(selector)))

    def find(self, selector):
        self.wait_for(selector)
        return self.driver.find_element("css selector", selector)

    def click(self, selector):
        self.find(selector).click()

    def press(self, *keys):
        ActionChains(self.driver).send_keys(*keys).perform()

    def rows(self):
        cells = "row => [...row.cells].map(cell => cell.textContent)"
        return self.script(f"[...document.querySelector('.matrix').rows].map({cells})")

    def style(self, selector, name):
        return self.find(selector).value_of_css_property(name)

    def problems(self):
        """Failed requests are not among them: a test may ask for a 401."""
        entries = self.driver.get_log("browser")
        return [
            e["message"] for e in entries if e["level"] == "SEVERE" and e["source"] != "network"
        ]

    def requested(self):
        """Every address asked for since the last call."""
        events = (json.loads(e["message"])["message"] for e in self.driver.get_log("performance"))
        sent = (e["params"] for e in events if e["method"] == "Network.requestWillBeSent")
        urls = {each["request"]["url"] for each in sent}
        return {url for url in urls if not url.startswith(("data:", "chrome"))}

    def screenshot(self, name):
        """Kept in the folder that SCREENSHOTS names, if it is set."""
        if folder := os.environ.get("SCREENSHOTS"):
            self.driver.save_screenshot(Path(folder, f"{name}.png"))
