"""A noxfile with a uv venv for each torch. `cells.json` has the versions and the commands."""

import json
from pathlib import Path

import nox

nox.options.default_venv_backend = "uv"
MATRIX = json.loads(Path("cells.json").read_text())


def add_session(torch: str, python: str, as_of: str) -> None:
    @nox.session(name=f"torch-{torch}", python=python)
    def workloads(session: nox.Session) -> None:
        session.install("--exclude-newer", as_of, f"torch=={torch}", "numpy", "setuptools")
        for command in MATRIX["commands"]:
            session.run(*command)


for cell in MATRIX["cells"]:
    add_session(**cell)
