"""A stored verdict is read into its type, and printed from that."""

import dataclasses
import json

import pytest
from driver import ROOT
from samples import result, run

from torchmatrix.model.reports.bisect import BisectReport, FailureRate, TriedStack
from torchmatrix.model.reports.fields import to_json
from torchmatrix.model.reports.parsing import from_json, report_of
from torchmatrix.model.results import Status
from torchmatrix.report import formats
from torchmatrix.util.errors import StoreError

EXPORTED = json.loads((ROOT / "tests/stores/format-1/export.json").read_text())
STORED = next(each["bisect"] for each in EXPORTED["runs"] if each["bisect"])


def test_a_field_that_was_added_since_gets_its_default():
    @dataclasses.dataclass(frozen=True, kw_only=True)
    class Later(BisectReport):
        added: int = 7

    report = from_json(Later, STORED)
    assert (report.added, report.install_limit, report.verdict) == (7, None, STORED["verdict"])


def test_a_verdict_that_does_not_fit_is_one_message():
    with pytest.raises(StoreError, match=r"run 0000000a cannot be read \(confidence: "):
        report_of(dataclasses.replace(run(), bisect={**STORED, "confidence": None}))


@pytest.mark.parametrize(
    ("status", "background", "advised"),
    [
        (Status.FAIL, None, True),
        (Status.FLAKY, None, True),
        (Status.FLAKY, FailureRate(1, 20), False),
        (Status.INCOMPATIBLE, None, False),
        (Status.SKIPPED, None, False),
    ],
)
@pytest.mark.parametrize("reason", ["fails differently: no", "in any other words"])
def test_the_advice_to_match_follows_the_status_and_not_the_words(
    status, background, advised, reason
):
    cell = {"param.n": "3"}
    report = dataclasses.replace(
        from_json(BisectReport, STORED),
        untested_because={"3": reason},
        background=background,
        probes=[TriedStack("0000000a.1", cell, cell, "untested", reason, 2, 2, None)],
    )
    stored = dataclasses.replace(run(result(cell, status=status)), bisect=to_json(report))
    assert ("--match can name both" in str(list(formats.prose(stored)))) == advised
