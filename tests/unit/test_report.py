import itertools

import pytest
from samples import result, run

from torchmatrix.model.results import Status
from torchmatrix.report import markdown, terminal
from torchmatrix.report.grid import arrange

WORKLOADS = ["smoke", "fp16-gather", "amp-ddp", "rnn-memory", "uneven-batch", "nccl-broadcast"]


def test_five_axes_and_six_workloads_fit_100_columns_and_lose_no_result():
    axes = {
        "torch": ["2.9.1", "2.10.0"],
        "glibc": ["2.17", "2.41"],
        "pkg.numpy": ["1.26.4", "2.1.3"],
        "memory": ["2G", "none"],
        "env.PYTORCH_CUDA_ALLOC_CONF": ["expandable_segments:True,max_split_size_mb:128", ""],
    }
    cells = [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]
    text = terminal.render(run(*(result(cell, name) for cell in cells for name in WORKLOADS)))
    assert max(map(len, text.splitlines())) <= 100
    assert text.count("pass cpu") == 32 * 6


def test_workloads_that_share_no_row_get_tables_of_their_own():
    plain = [result({"torch": "2.6.0"}, name) for name in ("smoke", "amp-ddp")]
    parts = arrange([*plain, result({"torch": "2.6.0", "apex": "25.04"}, "apex-amp")]).parts()
    assert [(part.column_titles, len(part.rows)) for part in parts] == [
        (["smoke", "amp-ddp"], 1),
        (["apex-amp"], 1),
    ]


def test_a_row_shows_cuda_cudnn_and_apex_though_they_do_not_vary():
    lines = terminal.render(run(result({"glibc": "2.17"}), result({"glibc": "2.41"}))).splitlines()
    assert lines[4].split() == [
        "torch",
        "CUDA",
        "cuDNN",
        "Apex",
        "py",
        "glibc",
        "2.17",
        "glibc",
        "2.41",
    ]
    assert lines[6].split() == ["2.10.0", "12.8", "9.10.2", "none", "3.10", *["pass", "cpu"] * 2]


def test_cells_that_got_different_pythons_do_not_share_a_row():
    old = result({"glibc": "2.17"}, stack={"python": "3.9.1"})
    grid = arrange([old, result({"glibc": "2.41"})])
    assert [(labels[-1], cells.count(None)) for labels, cells in grid.rows] == [
        ("3.9", 1),
        ("3.10", 1),
    ]


def test_equal_reasons_share_a_footnote():
    results = [result({}, name, Status.INCOMPATIBLE, reason="needs glibc 2.28") for name in "ab"]
    text = terminal.render(run(*results))
    assert (text.count("n/a [1]"), text.count("needs glibc 2.28")) == (2, 1)


def test_device_tier_and_reuse_are_told_apart():
    text = terminal.render(
        run(
            result({}, "a", reused=True),
            result({}, "b", device="gpu", tier="faithful"),
            result({}, "c", device="gpu", tier="reduced"),
            planned=4,
        )
    )
    assert "pass cpu*  pass gpu  pass gpu~" in text
    assert "Unfinished: 1 of 4" in text
    assert text.splitlines()[-1].startswith("1 of 3 never ran on a GPU")


def test_a_distribution_is_shown_as_its_glibc():
    text = terminal.render(run(result({"glibc": "rocky8"}, stack={"glibc": "2.28"})))
    assert "2.28 as in Rocky 8" in text


def test_hostile_text_stays_text():
    nasty = "a|b <script> [x](y) \x1b[2J\n# *z*"
    cells = [
        result({"env.A": value}, nasty, Status.FAIL, kind="exception", root=nasty)
        for value in (nasty, "")
    ]
    for render in (terminal.render, markdown.render):
        assert "\x1b" not in render(run(*cells))
    text = markdown.render(run(*cells))
    assert not any(markup in text for markup in ("<script>", "[x](y)", "a|b", "\n#", " *z*"))
    assert (
        len({line.replace("\\|", "").count("|") for line in text.splitlines() if line[:1] == "|"})
        == 1
    )


@pytest.mark.parametrize(
    ("others", "device", "code"),
    [
        ({"status": Status.INCOMPATIBLE}, "auto", 0),
        ({"status": Status.FAIL, "expected": True}, "auto", 0),
        ({"status": Status.FAIL}, "auto", 1),
        ({"status": Status.FLAKY}, "auto", 1),
        ({"status": Status.ERROR}, "auto", 3),
        ({"status": Status.SKIPPED, "kind": "no-gpu"}, "auto", 0),
        ({"status": Status.SKIPPED, "kind": "no-gpu"}, "gpu", 3),
    ],
)
def test_exit_codes(others, device, code):
    assert run(result({}), result({}, **others), device=device).exit_code == code


def test_nothing_run_is_not_success():
    assert run().exit_code == run(result({}, status=Status.INCOMPATIBLE)).exit_code == 1
