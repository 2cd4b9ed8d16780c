"""The page's table of tests by stacks."""

from samples import HOSTILE, run, save
from selenium.webdriver import Keys
from suite_samples import case, passing, suite_result

from torchmatrix.report import formats


def test_20000_tests_on_50_stacks_are_paged_filtered_and_stay_text(page, tmp_path):
    same = passing(19_999)
    last = [case(HOSTILE), case(HOSTILE, "fail", "assert <b>1</b>")]
    sample = run(*(suite_result(f"2.{n}.0", [*same, last[n > 0]]) for n in range(50)))
    (file := tmp_path / "page.html").write_text(formats.render(sample, "html", None))
    assert file.stat().st_size < 700_000
    page.open(file)
    assert "20000 tests. Those that differ between stacks come first: 1." in page.text("#tests p")
    ids = page.texts("#tests tbody th")
    assert len(ids) == 100 and "<img src=x onerror=alert(1)>" in ids[0]
    assert page.texts("#tests tbody tr:first-child td")[:3] == ["✓", "✗", "✗"]
    page.click("#tests tbody button")
    assert "assertion: assert <b>1</b>" in page.text("dialog")
    page.press(Keys.ESCAPE)
    page.screenshot("tests")
    page.click("[data-key='tests:Next']")
    assert page.text("#tests [role=status]") == "Tests 101 to 200 of 20000"
    page.find("#tests input").send_keys("TEST_19998")
    assert page.texts("#tests tbody th") == ["t.py::test_19998"]
    page.open(page.script("location.href"))
    assert page.texts("#tests tbody th") == ["t.py::test_19998"]


def test_the_service_shows_the_tests_and_a_selection_as_such(tm, page, serve):
    whole = suite_result("2.9.1", [case("a"), case("b", "fail", "no")])
    save(tm.folder / "results", run(whole, suite_result("2.9.1", [case("a")], ["a"])))
    page.open(serve("--run=true").url + "/runs/0000000a")
    page.wait_for("#tests tbody th")
    assert page.texts("#tests tbody th") == ["b", "a"]
    assert page.rows()[1][-2:] == ["✗ fail 1/2", "✓ some tests pass 1/1"]
    page.click("[data-key='suite:tests (some tests)']")
    assert page.texts("#tests tbody th") == ["a"]
