"""A bisect between two dates and between two freezes, of 60 real packages, from an empty cache."""

import json
import shutil
import sys
from collections.abc import Iterator

from measuring import HERE, Figure, scratch

CASES = HERE.parent / "tests" / "cases" / "dates"
CASE = "tokenizer_batch_method"
# "About three minutes."
MOST_SECONDS = 200


def figures() -> Iterator[Figure]:
    truth = json.loads((CASES / "truth.json").read_text())[CASE]
    dates = ["--good", truth["good"], "--bad", truth["bad"], f"-apython={truth['python']}"]
    dates += ["-atorch=none", *(f"--requires={name}" for name in truth["requires"])]
    for title, ends in (("dates", dates), ("freezes", ["--good=good.txt", "--bad=bad.txt"])):
        with scratch() as place:
            shutil.copytree(CASES / CASE, place.work, dirs_exist_ok=True)
            timed = place.torchmatrix("bisect", "repro.py", *ends, "--runtime=process", "--json")
        answer = json.loads(timed.out)
        if [culprit["bad"] for culprit in answer["culprits"]] != [truth["first_bad"]]:
            sys.exit(f"the bisect between two {title} blamed {answer['culprits']}")
        yield Figure(
            f"Cold bisect between two {title}, with the way out",
            f"{timed.seconds:.0f} s, {answer['stacks']} stacks",
            target="About three minutes",
            met=timed.seconds <= MOST_SECONDS,
        )
