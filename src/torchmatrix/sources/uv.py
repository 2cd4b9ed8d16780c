"""Running uv against the one chosen index, whatever else the user's uv is set to do."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from packaging.version import Version

from torchmatrix import commands
from torchmatrix.errors import NetworkError
from torchmatrix.settings import Settings, certificates
from torchmatrix.text import one_line

# The manylinux levels that uv has a name for.
_LEVELS = (17, 28, *range(31, 41))
_HARMLESS = ("UV_HTTP_", "UV_CONCURRENT_", "UV_INSECURE_HOST")


def platform_level(glibc: Version) -> int:
    """The newest manylinux_2_N that uv knows and this glibc runs."""
    return max(level for level in _LEVELS if level <= glibc.minor)


def target_flags(python: str, level: int) -> list[str]:
    """Installers choose wheels for the machine they run on, unless they are told the target."""
    return [f"--python-version={python}", f"--python-platform=x86_64-manylinux_2_{level}"]


def uv_environment(settings: Settings, cache: Path) -> dict[str, str]:
    """The index goes in a variable, where a password in it stays out of `ps`."""
    env = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("UV_", "PYTHON", "VIRTUAL_ENV", "CONDA_"))
        or name.startswith(_HARMLESS)
    }
    if bundle := certificates():
        env["SSL_CERT_FILE"] = bundle
    return env | {
        "UV_DEFAULT_INDEX": settings.index,
        "UV_CACHE_DIR": str(cache),
        "UV_NO_CONFIG": "1",
        "UV_NO_PROGRESS": "1",
        "UV_NO_WRAP": "1",
        "UV_PYTHON_DOWNLOADS": "never",
        "NO_COLOR": "1",
    }


def run_uv(arguments: Sequence[str | Path], env: Mapping[str, str], cwd: Path) -> commands.Finished:
    """Run the uv that was installed with this package."""
    from uv import find_uv_bin

    return commands.run([find_uv_bin(), *arguments], env=env, cwd=cwd)


def causes(problems: str) -> list[str]:
    """The error and its chain of causes, outermost first."""
    lines = (line.strip() for line in problems.splitlines())
    return [line.partition(": ")[2] for line in lines if line.startswith(("error: ", "cause: "))]


def is_build_failure(problems: str) -> bool:
    """Whether a package's own build code failed, rather than a download."""
    return any(
        "build backend returned an error" in cause or "Call to `" in cause
        for cause in causes(problems)
    )


def fetch_error(doing: str, problems: str) -> NetworkError:
    """uv failed for a reason that is not about the stack."""
    chain = causes(problems) or [problems]
    detail = chain[0] if len(chain) == 1 else f"{chain[0]}: {chain[-1]}"
    return NetworkError(f"could not {doing}: {one_line(detail, 300)}")
