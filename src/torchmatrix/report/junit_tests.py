"""The JUnit elements of a suite's tests. They are written as text, since there can be millions."""

import functools
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from html import escape

from torchmatrix.model.suites import CaseRecord, SuiteRecord
from torchmatrix.report import suites
from torchmatrix.util.text import one_line


@dataclass(frozen=True)
class TestsOfResult:
    """The tests of one result, as a `testsuite` with this `name`.

    Only the failures whose ids are in `blamed` count as such. The others did not make the command
    fail, and so are shown as skipped, with the `excuse`.
    """

    name: str
    suite: SuiteRecord
    blamed: Collection[str]
    excuse: str

    @functools.cached_property
    def outcomes(self) -> Counter[str | None]:
        """Return how many tests have each outcome, where None is a pass."""
        return Counter(map(self._outcome, self.suite["cases"]))

    def xml(self, facts: Mapping[str, str]) -> str:
        """Return the `testsuite` element, with the `facts` as further attributes."""
        name = _quoted(self.name)
        attributes = "".join(f" {key}={_quoted(value)}" for key, value in facts.items())
        lines = (
            f"    <testcase classname={name} name={_quoted(case['id'])}{self._ending(case)}\n"
            for case in self.suite["cases"]
        )
        return f"  <testsuite name={name}{attributes}>\n{''.join(lines)}  </testsuite>\n"

    def _outcome(self, case: CaseRecord) -> str | None:
        if case["status"] == "pass":
            return None
        return "failure" if case["id"] in self.blamed else "skipped"

    def _ending(self, case: CaseRecord) -> str:
        if not (outcome := self._outcome(case)):
            return " />"
        is_excused = outcome == "skipped" and case["status"] in ("fail", "flaky")
        words = (self.excuse if is_excused else case["status"], suites.cause(case))
        message = _quoted(": ".join(filter(None, words)))
        kind = f" type={_quoted(case['kind'])}" if case["kind"] and outcome == "failure" else ""
        return f"><{outcome} message={message}{kind} /></testcase>"


@functools.lru_cache(1 << 17)
def _quoted(text: str) -> str:
    return f'"{escape(one_line(text, 2000))}"'
