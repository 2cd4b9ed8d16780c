"""Three torch releases with all workloads, cold and again, against nox with a uv venv for each."""

import json
import shutil
import statistics
import sys
from collections.abc import Iterator

from measuring import HERE, Figure, Scratch, scratch, until

from torchmatrix.definition.file import load_definition
from torchmatrix.util import resources

MATRIX = ("--only", "-atorch=1.12.1,2.6.0,2.16.0")


def figures() -> Iterator[Figure]:
    with scratch() as place:
        cold, *again = (
            place.torchmatrix("run", *MATRIX, "--runtime=docker").seconds for _ in range(4)
        )
    with scratch() as place:
        their_cold, their_again = with_venvs(place)
    yield Figure(
        "Cold matrix, 3 torch, all workloads",
        f"{cold:.0f} s",
        f"{their_cold:.0f} s",
        f"no slower: {cold / their_cold:.2f} of its time",
        cold <= their_cold,
    )
    unchanged = statistics.median(again)
    yield Figure(
        "The same again, unchanged",
        f"{unchanged:.2f} s",
        f"{their_again:.0f} s",
        f"20 times faster: {their_again / unchanged:.0f}",
        their_again >= 20 * unchanged,
    )


def with_venvs(place: Scratch) -> tuple[float, float]:
    """Seconds from an empty cache, and with the venvs as they are."""
    planned, folder = place.cells(*MATRIX), resources.bundled("matrix")
    cells = [
        {
            "torch": cell["stack"]["torch"],
            "python": str(place.python(cell["stack"]["python"])),
            "as_of": until(cell["as_of"]),
        }
        for cell in planned
    ]
    workloads = load_definition(folder / "default.toml").workloads
    commands = [each.command for each in workloads if each.name in planned[0]["workloads"]]
    (place.work / "cells.json").write_text(json.dumps({"cells": cells, "commands": commands}))
    shutil.copytree(folder / "workloads", place.work / "workloads")
    shutil.copy(HERE / "baselines/venvs.py", place.work / "noxfile.py")
    nox = (sys.executable, "-m", "nox", "--error-on-missing-interpreters")
    return place.with_uv(*nox).seconds, place.with_uv(*nox, "-R").seconds
