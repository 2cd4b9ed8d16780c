"""`nox -s matrix` for the table, `nox -s tests` for the tests, `nox -l` for the rest."""

import hashlib
import sys
from pathlib import Path

import nox

ROOT = Path(__file__).resolve().parent
sys.path.insert(0, str(ROOT / "src"))

from torchmatrix.sessions import register  # noqa: E402


def environment(session: nox.Session, extra: str = "") -> str:
    """The Python of `.nox/env`, which all sessions share, so that a cell's costs no install."""
    words = " ".join(session.posargs)
    wanted = ["service"] * (session.name == "serve") + ["slurm"] * ("slurm" in words)
    extra = extra or ",".join(wanted)
    folder = ROOT / ".nox" / "env"
    python = str(folder / "bin" / "python")
    key = hashlib.sha256(bytes(ROOT) + (ROOT / "pyproject.toml").read_bytes()).hexdigest()[:16]
    if not Path(python).exists():
        session.run(sys.executable, "-m", "virtualenv", "-q", "--clear", folder, external=True)
    if not any(folder.glob(f"installed-{key}-{extra}*")):
        target = f"{ROOT}[{extra}]" if extra else str(ROOT)
        session.run(python, "-m", "pip", "install", "-q", "-e", target, external=True)
        (folder / f"installed-{key}-{extra}").touch()
    return python


def develop(session: nox.Session, *arguments: str) -> None:
    """Run one of the development tools."""
    python = environment(session, "dev")
    session.run(python, "-m", *arguments, external=True, interrupt_timeout=60)


register(ROOT / "matrix" / "default.toml", environment)


@nox.session(python=False, default=False)
def tests(session: nox.Session) -> None:
    """Run the tests. Those that need Docker are skipped without it, except in CI."""
    develop(session, "pytest", "--numprocesses=2", "--dist=worksteal", *session.posargs)


@nox.session(python=False, default=False)
def acceptance(session: nox.Session) -> None:
    """Run the long tests on real torch releases."""
    develop(session, "pytest", "-m", "acceptance", "--durations=0", *session.posargs)


@nox.session(python=False, default=False)
def simulate(session: nox.Session) -> None:
    """Measure the search and the sorting in simulated worlds. A number of them goes after --."""
    for name in ("flaky_bisect.py", "hostile.py"):
        script = ROOT / "benchmarks" / name
        session.run(environment(session), script, *session.posargs, external=True)


@nox.session(python=False, default=False)
def benchmark(session: nox.Session) -> None:
    """Measure against other ways of doing the same. Names of parts go after --."""
    script = ROOT / "benchmarks" / "suite.py"
    python = environment(session, "benchmark")
    session.run(python, script, *session.posargs, external=True, interrupt_timeout=60)


@nox.session(python=False, default=False)
def lint(session: nox.Session) -> None:
    """Check style with ruff, types with mypy, and the direction of imports."""
    develop(session, "ruff", "check")
    develop(session, "ruff", "format", "--check")
    develop(session, "mypy")
    program = Path(environment(session, "dev")).with_name("lint-imports")
    session.run(program, "--no-logo", "--no-cache", external=True)
