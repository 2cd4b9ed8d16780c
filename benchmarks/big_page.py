"""How long Chromium takes to open a page of 5,000 cells, and to draw it again for a filter."""

import itertools
import shutil
import statistics
import tempfile
import time
from pathlib import Path

from big_report import HOST
from selenium import webdriver

from torchmatrix.model.results import Result, Run, Status
from torchmatrix.report import formats

TIMES = 5
# Milliseconds from a start to the frame after the next, by which the table has been painted.
PAINTED = """
const [key, done] = arguments, start = key ? performance.now() : 0;
if (key) document.querySelector(`[data-key="${key}"]`).click();
requestAnimationFrame(() => requestAnimationFrame(() => done(performance.now() - start)));
"""


def big_run() -> Run:
    cells = (
        {"torch": f"2.{row}.0", "param.n": str(column)}
        for row, column in itertools.product(range(100), range(50))
    )
    results = tuple(
        Result(Status.PASS, id=f"run.{n}", asked=cell, stack=cell, workload="w", runs=1)
        for n, cell in enumerate(cells, 1)
    )
    return Run("run", "2026-01-01T00:00", HOST, "docker", "auto", len(results), results)


def main() -> None:
    options = webdriver.ChromeOptions()
    options.binary_location = str(shutil.which("chromium"))
    for flag in ("--headless", "--no-sandbox", "--host-resolver-rules=MAP * ~NOTFOUND"):
        options.add_argument(flag)
    service = webdriver.ChromeService(str(shutil.which("chromedriver")))
    with tempfile.TemporaryDirectory() as folder, webdriver.Chrome(options, service) as browser:
        page, run, started = Path(folder, "page.html"), big_run(), time.perf_counter()
        page.write_text(formats.render(run, "html", Path), "utf-8")
        print(f"writing: {time.perf_counter() - started:.2f} s, {page.stat().st_size:,} bytes")
        opening, redrawing = [], []
        for _ in range(TIMES):
            browser.get("about:blank")
            browser.get(page.as_uri())
            opening.append(browser.execute_async_script(PAINTED, ""))
            redrawing.append(browser.execute_async_script(PAINTED, "status:cpu"))
    for name, times in (("opening", opening), ("filtering", redrawing)):
        print(f"{name}: {statistics.median(times) / 1000:.2f} s")


if __name__ == "__main__":
    main()
