import contextlib
import shutil

import pytest
from browser import Page
from driver import lacking
from selenium import webdriver
from serving import Server

DEFINITION = """
[axes]
torch = "none"
pkg.lib = "1.0.0"

[workloads.use]
run = "python use.py {size}"
params = { size = "small" }

[workloads.idle]
run = "true"
"""


@pytest.fixture(scope="session")
def chromium():
    """Without one the test is skipped, but in CI it fails. It can reach nothing but loopback."""
    program, driver = map(shutil.which, ("chromium", "chromedriver"))
    if not (program and driver):
        lacking("chromium and chromedriver")
    options = webdriver.ChromeOptions()
    options.binary_location = program
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    for flag in (
        *("--headless", "--no-sandbox", "--disable-dev-shm-usage", "--no-proxy-server"),
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    ):
        options.add_argument(flag)
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as started:
        yield started


@pytest.fixture
def page(chromium):
    """A tab of its own, in which no script may fail and no policy may be broken."""
    first = chromium.current_window_handle
    chromium.switch_to.new_window("tab")
    opened = Page(chromium)
    yield opened
    problems = opened.problems()
    chromium.close()
    chromium.switch_to.window(first)
    assert problems == []


@pytest.fixture
def project(tm, index):
    """A definition whose workload imports lib, of which 1.3.0 and later raise."""
    for minor in range(5):
        index.add("lib", f"1.{minor}.0", code="raise OSError('<b>bad</b> block')" * (minor > 2))
    tm.write("use.py", "print('starting')\nimport lib")
    return tm.write("matrix.toml", DEFINITION)


@pytest.fixture
def serve(tm):
    """Starts servers, which are stopped afterwards."""
    with contextlib.ExitStack() as stack:
        yield lambda *arguments, **options: stack.enter_context(
            contextlib.closing(Server(tm, "--runtime=process", *arguments, **options))
        )
