"""What a bisect downloads, for stand-in releases of torch that the index says are large."""

import pytest
from driver import BARE, culprits

from torchmatrix.analysis.bisect.prefetch import is_worth_a_guess

GB = 10**9


def releases(tm, index, count, first_bad, requires=lambda _: []):
    for minor in range(count):
        code = "raise RuntimeError('the bug')" if minor >= first_bad else ""
        files = {"torch/step.py": code}
        index.add_torch(f"2.{minor}.0", files=files, requires=requires(minor))
    tm.write("my.py", "import torch.step")


def bisect(tm, last):
    ends = ("--good=torch=2.0.0", f"--bad=torch=2.{last}.0")
    return tm.json("bisect", "my.py", *ends, "--runtime=process", "--no-scouts")


def torches(answer):
    return {result["stack"]["torch"] for result in answer["results"]}


@pytest.mark.parametrize("costly", [1, 2])
def test_a_release_that_needs_new_libraries_is_passed_over(tm, index, costly):
    index.add("libraries", "1.0")
    releases(tm, index, 6, 5, lambda minor: ["libraries"] if minor == costly else [])
    index.projects["libraries"][0]["size"] = 2 * GB
    for file in index.projects["torch"]:
        file["size"] = GB // 10
    answer = bisect(tm, 5)
    assert culprits(answer) == [("torch", "2.4.0", "2.5.0")]
    assert f"2.{costly}.0" not in torches(answer)


def test_a_short_trial_fetches_no_large_release_on_a_guess(tm, index, own_cache):
    releases(tm, index, 9, 1)
    for file in index.projects["torch"]:
        file["size"] = 2 * GB
    answer = bisect(tm, 8)
    assert culprits(answer) == [("torch", "2.0.0", "2.1.0")]
    assert len(list(own_cache.glob("layers/wheel-torch-*"))) == len(torches(answer))


def test_a_stack_that_was_fetched_ahead_is_not_passed_over_for_its_neighbour(tm, index):
    for number in range(121):
        index.add("lib", f"1.{number}.0", code="raise RuntimeError('the bug')" * (number == 120))
    tm.write("my.py", "import lib")
    ends = ("--good=pkg.lib=1.0.0", "--bad=pkg.lib=1.120.0")
    answer = tm.json("bisect", "my.py", *BARE, *ends, "--runtime=process")
    tried = sorted(int(result["stack"]["pkg.lib"].split(".")[1]) for result in answer["results"])
    assert tried[1:-1] == [(passed + 120) // 2 for passed in tried[:-2]]


@pytest.mark.parametrize(
    ("setup", "trial", "fetched"), [(7, 0.1, True), (30, 2, False), (30, 15, True)]
)
def test_a_guess_is_fetched_if_it_is_quick_or_the_trial_is_long(setup, trial, fetched):
    assert is_worth_a_guess(setup, trial) is fetched
