"""Each tutorial as it is written: its commands end as it says, and print what it shows."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from driver import ROOT
from manual import code_blocks

pytestmark = pytest.mark.acceptance


@pytest.mark.parametrize("page", sorted(ROOT.glob("docs/tutorials/*.md")), ids=lambda p: p.stem)
def test_a_tutorial(tm, page):
    tm.env["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    printed = ""
    for language, text in code_blocks(page):
        if language == "sh":
            options = {"cwd": tm.folder, "env": tm.environment, "text": True}
            finished = subprocess.run(["bash", "-ec", text], capture_output=True, **options)
            code = re.search(r"# exits with (\d)", text)
            assert finished.returncode == (int(code[1]) if code else 0), finished
            printed = " ".join(finished.stdout.split())
        else:
            assert all(line in printed for line in text.splitlines() if line != "..."), printed
