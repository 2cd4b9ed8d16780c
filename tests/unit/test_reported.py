"""Metrics, tiers and the summaries of suites, as workloads really print them."""

import io

import pytest

from torchmatrix.execution.trial import reported, suites
from torchmatrix.incell import cut_log


def read(text):
    return reported.read(io.StringIO(text, newline=None))


@pytest.mark.parametrize(
    "line",
    [
        "METRIC loss=9",
        "METRIC loss = 9.0e0",
        "METRIC loss: 9.0",
        "METRIC loss=tensor(9.)",
        "METRIC loss=tensor(9.0000, device='cuda:0', grad_fn=<MseLossBackward0>)",
        "METRIC loss=tensor([[9.]], dtype=torch.float64, size=(1, 1))",
        "METRIC loss=np.float32(9.0)",
        "METRIC loss=[9.]",
        "METRIC loss=9.0,",
        "METRIC: loss=9.0 and going down",
        "METRIC loss=9 %",
        "\r100%|###| 10/10METRIC loss=9.0",
        "\r 50%|#  | 5/10 [00:01<00:01, 4.9it/s, loss=3]METRIC loss=9.0\r100%|###|",
        "2026-01-02 03:04:05,678 INFO train: METRIC loss=9.0",
        "\x1b[32mMETRIC loss=9.0\x1b[0m",
        "[rank1]: METRIC loss=1\n[rank0]: [default0]:METRIC loss=9",
        "METRIC loss=None\nMETRIC loss=9",
    ],
)
def test_one_metric(line):
    said = read(line + "\n")
    assert (said.metrics, said.unread) == ({"loss": 9}, [])


@pytest.mark.parametrize("between", [" ", ", ", ",", "; ", " | ", "\t", " METRIC "])
@pytest.mark.parametrize("first", ["9", "tensor(9., grad_fn=<Add>)"])
def test_two_on_a_line(first, between):
    assert read(f"METRIC loss={first}{between}val/acc=-.5").metrics == {"loss": 9, "val/acc": -0.5}


@pytest.mark.parametrize("value", ["nan", "-inf", "tensor(nan, grad_fn=<Div>)", "NaN"])
def test_a_value_that_is_not_finite(value):
    assert read(f"METRIC loss={value}").metrics == {"loss": None}


@pytest.mark.parametrize(
    "value", ["tensor([1., 2.])", "0,5", "1,234.5", "None", "", "1.2.3", "3/4", "[1, 2]", "0x1f"]
)
def test_what_is_no_single_number_is_named_and_not_guessed(value):
    said = read(f"METRIC loss={value}")
    assert (said.metrics, said.unread) == ({}, [f"METRIC loss={value}"])


@pytest.mark.parametrize(
    "line", ['    print("METRIC loss=%s" % x)', "MY_METRIC loss=1", "the METRIC of choice"]
)
def test_what_only_mentions_a_metric(line):
    said = read(line)
    assert (said.metrics, said.unread) == ({}, [])


def test_a_tier_after_a_progress_bar():
    assert read("TIER faithful\n\r10/10 [00:01]TIER cpu\n").tier == "cpu"


@pytest.mark.parametrize(
    ("value", "name"),
    [
        ("9ms", "t_ms"),
        ("9 s", "t_s"),
        ("9 GB/s", "t_GB/s"),
        ("9 MiB, u=1", "t_MiB"),
        ("9 s = 1", "t"),
    ],
)
def test_a_unit_becomes_a_part_of_the_name(value, name):
    assert read(f"METRIC t={value}").metrics[name] == 9


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("training took 3 s in all", None),
        ("==== 1 passed, 2 skipped in 0.01s ====", (1, False)),
        ("1 failed, 3 passed, 1 warning in 61.20s (0:01:01)", (3, True)),
        ("\x1b[33m2 skipped\x1b[0m, 1 xfailed in 0.01s", (0, False)),
        ("=== 2 skipped in 0.01 seconds ===", (0, False)),
        ("=== 3 tests collected in 0.01s ===", (0, False)),
        ("2 failed in 0.01s\n1 passed in 0.01s", (1, False)),
        ("ss      [100%]", (0, False)),
        ("..s.F   [100%]", (3, True)),
        ("Ran 2 tests in 0.000s\n\nOK (skipped=1)", (1, False)),
        ("Ran 2 tests in 0.000s\n\nOK (skipped=2)", (0, False)),
        ("Ran 3 tests in 0.000s\n\nFAILED (failures=1, errors=1)", (1, True)),
        ("Ran 0 tests in 0.000s\n\nOK", (0, False)),
    ],
)
def test_the_summary_of_a_suite(text, expected):
    found = suites.read(text.splitlines(keepends=True))
    assert (found and (found.passed, found.last_failed)) == expected


def test_a_metric_in_the_middle_of_a_flood_is_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(cut_log, "KEPT_AT_EACH_END", 100)
    log = cut_log.Log((tmp_path / "log").open("wb"))
    for data in (b"x\n" * 200, b"METRIC loss=1\nMETRIC loss=9\nTIER cpu\n", b"x\n" * 200):
        log.write(data)
    log.close()
    said = read((tmp_path / "log").read_text())
    assert (said.metrics, said.tier) == ({"loss": 9}, "cpu")


@pytest.mark.parametrize(
    ("line", "better"),
    [
        ("a=1 b=2 better=higher", {"b": "higher"}),
        ("a=1 better=higher b=2", {"a": "higher"}),
        ("a=1 better=higher, b=2, better=Lower", {"a": "higher", "b": "lower"}),
        ("a=1 (better = lower) METRIC b=2 better='higher' at last", {"a": "lower", "b": "higher"}),
    ],
)
def test_a_direction_is_of_the_metric_before_it(line, better):
    said = read(f"METRIC {line}")
    assert (said.metrics, said.better, said.unread) == ({"a": 1, "b": 2}, better, [])


@pytest.mark.parametrize(
    "line", ["d=4 better=faster", "better=higher d=4", "d=4 better=lower better=higher"]
)
def test_a_direction_that_cannot_be_read_is_named(line):
    assert read(f"METRIC {line}").unread == [f"METRIC {line}"]
