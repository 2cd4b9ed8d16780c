"""The service in a real browser."""

from selenium.webdriver import Keys
from serving import TOKEN


def test_a_bisect_is_submitted_watched_to_its_end_and_its_evidence_opened(page, project, serve):
    server = serve()
    page.open(server.url)
    page.click("input[value=bisect]")
    page.find("[name='good:pkg.lib']").send_keys("1.0.0")
    page.find("[name='bad:pkg.lib']").send_keys("../x", Keys.ENTER)
    page.find("#token").send_keys("wrong", Keys.ENTER)
    page.wait_for("#problem", "not the server's token")
    page.find("#token").send_keys(TOKEN, Keys.ENTER)
    page.wait_for("#job-problem", "is not a version")
    page.find("[name='bad:pkg.lib']").send_keys(Keys.BACKSPACE * 4, "1.4.0", Keys.ENTER)
    page.wait_for("#job pre", "run 1: ")
    page.screenshot("job-running")
    page.wait_for("#job-state", "done")
    page.wait_for(".verdict", "lib 1.3.0 is the first bad")
    page.screenshot("job-done")
    stops = [" ".join(text.split()) for text in page.texts(".track li")]
    at = stops.index("boundary")
    assert stops[at - 1].startswith("✓ good") and stops[at - 1].endswith("1.2.0")
    assert stops[at + 1].startswith("✗ bad") and stops[at + 1].endswith("1.3.0")
    page.click(".track .edge .fail")
    page.wait_for("dialog pre", "starting\nTraceback")
    assert "OSError: <b>bad</b> block" in page.text("dialog")

    page.open(server.url)
    page.wait_for("#lists", "lib 1.3.0 is the first bad")
    page.find("[name='stack:pkg.lib']").send_keys("1.3.0", Keys.ENTER)
    page.wait_for("#answer .verdict", "No")
    page.screenshot("home")
    page.click("#answer a")
    page.wait_for("dialog", "OSError: <b>bad</b> block")
    page.open(f"{server.url}/docs")
    page.wait_for(".opblock-summary-path", "/works")
    assert all(url.startswith(server.url) for url in page.requested())


def test_off_loopback_a_matrix_is_followed_and_cancelled_with_the_token(tm, page, project, serve):
    tm.write("use.py", "import lib, time\nif lib.__version__ == '1.1.0': time.sleep(600)")
    server = serve("--host=0.0.0.0")
    page.open(server.url)
    page.wait_for("#token")
    assert page.texts("#home") == []
    page.press(TOKEN, Keys.ENTER)
    page.find("[name='axes:pkg.lib']").send_keys("1.0.0, 1.1.0", Keys.ENTER)
    page.wait_for("#job", "3 of 4")
    page.wait_for(".verdict", "3 pass on CPU, 1 missing")
    assert page.rows()[-1] == ["1.1.0", "· untested", "✓ pass CPU"]
    page.click("#cancel")
    page.wait_for("#job-state", "cancelled")
