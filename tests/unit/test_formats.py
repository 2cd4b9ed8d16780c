"""CSV, JUnit, the badge and Markdown in other files, through the real command."""

import csv
import io
import re
from xml.etree import ElementTree

import pytest
from samples import ON_GPU, failure, hostile_run, result, run, save

from torchmatrix.model.results import Status
from torchmatrix.report import formats
from torchmatrix.report.blocks import Link
from torchmatrix.report.excerpt import excerpt
from torchmatrix.report.markdown import render_blocks
from torchmatrix.report.verdict import verdict

START, END = "<!-- torchmatrix:start -->", "<!-- torchmatrix:end -->"
GPU, CPU = result({}, **ON_GPU), result({"torch": "2.9"})
NO_GPU = result({}, status=Status.SKIPPED, kind="no-gpu", reason="it needs a GPU")
ERROR = result({}, status=Status.ERROR, kind="network", reason="down")
NOT_THERE = result({}, status=Status.INCOMPATIBLE, reason="needs glibc 2.28")


def test_users_text_stays_text_in_every_format(tm):
    save(tm.folder / "results", hostile_run())
    for suffix in ("txt", "md", "html", "json", "csv", "xml", "svg"):
        tm("report", "-o", f"r.{suffix}")
    texts = {path.suffix: path.read_text() for path in tm.folder.glob("r.*")}
    assert not re.search("[\x00\x07\x1b\u202e\ufffe]", "".join(texts.values()))
    assert not any("<img" in texts[suffix] for suffix in (".md", ".html", ".xml", ".svg"))
    assert texts[".html"].count("</script>") == 2
    ElementTree.fromstring(texts[".svg"])
    case = ElementTree.fromstring(texts[".xml"]).find(".//testcase[failure]")
    assert "</script><img src=x onerror=alert(1)>" in case.find("failure").get("message")
    assert case.find("system-out").text.endswith("last\n")
    bad, good = csv.DictReader(io.StringIO(texts[".csv"]))
    assert bad["root"].startswith("'=HYPERLINK(1);</script>")
    assert (bad["env.E"], good["param.p"], good["env.E"]) == ("'@SUM(1)", "'+1", "'-2+3")
    assert (good["metric.loss"], good["metric.nan"], good["torch"]) == ("-0.5", "nan", "2.10.0")


@pytest.mark.parametrize(
    ("sample", "tone", "red"),
    [
        (run(GPU), "good", False),
        (run(GPU, NOT_THERE), "partly", False),
        (run(result({}, device="gpu", tier="reduced")), "partly", False),
        (run(GPU, CPU), "partly", False),
        (run(GPU, NO_GPU), "partly", False),
        (run(GPU, failure({}, expected=True)), "partly", False),
        (run(failure({}, expected=True)), "open", False),
        (run(GPU, failure({})), "bad", True),
        (run(GPU, result({}, status=Status.FLAKY)), "bad", True),
        (run(GPU, ERROR), "open", True),
        (run(GPU, NO_GPU, device="gpu"), "open", True),
        (run(GPU, CPU, device="gpu"), "open", True),
        (run(GPU, planned=2), "open", True),
        (run(NOT_THERE), "open", True),
        (run(), "open", True),
    ],
)
def test_nothing_is_green_that_is_not_wholly_a_pass(sample, tone, red):
    assert verdict(sample).tone == tone
    assert ("#1a7f37" in formats.render(sample, "badge", None)) == (tone == "good")
    suites = ElementTree.fromstring(formats.render(sample, "junit", None))
    assert ((suites.get("failures"), suites.get("errors")) != ("0", "0")) == red
    assert bool(suites.findall(".//failure") + suites.findall(".//error")) == red
    assert int(suites.get("tests")) == len(suites.findall(".//testcase"))


def test_a_cpu_pass_says_so_in_the_badge_and_in_junit():
    assert "1 pass on GPU, 1 pass on CPU" in formats.render(run(GPU, CPU), "badge", None)
    assert 'name="torch=2.9 [cpu]"' in formats.render(run(CPU), "junit", None)


def test_markers_enclose_the_table_and_nothing_else_changes(tm):
    save(tm.folder / "results", run(failure({}, f"x\n{END}")))
    before = f"\ufeff# é\r\n```\r\n{START}\r\n```\r\n{START}\r\n"
    after = f"{END}\r\n<!-- torchmatrix:gpu:start -->\r\nold\r\n<!-- torchmatrix:gpu:end -->"
    readme = tm.folder / "README.md"
    readme.write_bytes(f"{before}stale\r\n{after}".encode())
    readme.chmod(0o640)
    tm("report", "--update", readme)
    text = readme.read_bytes().decode()
    assert text.startswith(before) and text.endswith(after)
    assert "**FAIL**" in text and "stale" not in text and "\n" not in text.replace("\r\n", "")
    tm("report", "--update", readme)
    assert (readme.read_bytes().decode(), readme.stat().st_mode & 0o777) == (text, 0o640)
    tm("report", "--update", readme, "--marker", "gpu")
    assert readme.read_text().count("**FAIL**") == 2


@pytest.mark.parametrize("text", ["none", START, f"{END}\n{START}", f"{START}\n{END}\n" * 2])
def test_a_file_with_wrong_markers_is_left_alone(tm, text):
    save(tm.folder / "results", run(CPU))
    readme = tm.write("README.md", text)
    assert "on lines of their own" in tm.refusal("report", "--update", readme)
    assert readme.read_text() == text


def test_the_step_summary_is_added_to_and_never_overflows(tm):
    save(tm.folder / "results", run(CPU))
    tm.env["GITHUB_STEP_SUMMARY"] = ""
    assert "is not set" in tm.refusal("report", "--step-summary")
    summary = tm.write("summary", "before\n")
    tm.env["GITHUB_STEP_SUMMARY"] = str(summary)
    tm("report", "--step-summary")
    assert summary.read_text().startswith("before\n") and "| pass cpu" in summary.read_text()
    summary.write_text("x" * 999_900)
    tm("report", "--step-summary")
    assert summary.read_text()[999_900:].startswith("\n1 pass on CPU\n\nThe table is too big")


def test_an_excerpt_has_both_ends_and_says_what_it_lacks(tmp_path):
    (log := tmp_path / "log").write_text("".join(f"line {n}\n" for n in range(1000)))
    start, gap, end = re.split(r"\n\[\.\.\. ([\d,]+) bytes left out \.\.\.\]\n", excerpt(log, 400))
    assert start.startswith("line 0\n") and end.endswith("line 999\n")
    assert len(start) + int(gap.replace(",", "")) + len(end) == log.stat().st_size


def test_only_a_web_address_becomes_a_link():
    assert "<https://a.example/x...y>" in render_blocks([Link("t", "https://a.example/x...y")])
    for url in ("javascript:alert(1)", "https://a.example/><img src=x>"):
        assert "<" not in render_blocks([Link("t", url)])
