"""The service in a real browser, on real torch releases."""

import pytest
from driver import wait_until
from selenium.webdriver import Keys
from serving import TOKEN

pytestmark = pytest.mark.acceptance


def test_a_real_regression_is_bisected_from_the_form(tm, page, serve, docker):
    tm.write("import_torch.py", "import torch")
    server = serve("import_torch.py", "--runtime=docker")
    page.resize(1280, 1180)
    page.open(server.url)
    page.click("input[value=bisect]")
    for end, torch, glibc in (("good", "1.7.1", "2.28"), ("bad", "1.12.1", "2.43")):
        page.find(f"[name='{end}:torch']").send_keys(torch)
        page.find(f"[name='{end}:glibc']").send_keys(glibc)
    page.press(Keys.ENTER)
    page.find("#token").send_keys(TOKEN, Keys.ENTER)
    wait_until(lambda: page.text("#job-state") in ("done", "failed"), seconds=3600)
    page.wait_for(".verdict")
    page.screenshot("real-bisect")
    assert "torch 1.10.0 is the first bad" in page.text(".verdict")
    assert "glibc 2.41 is the first bad" in page.text(".verdict")
    page.click(".track .edge .fail")
    page.wait_for("dialog pre", "cannot enable executable stack")
