"""Run uv against the chosen indexes, whatever else the user's uv is set to do."""

import contextlib
import datetime
import email
import json
import math
import os
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from packaging.version import Version

from torchmatrix.environments.settings import Settings, certificates
from torchmatrix.environments.sources.offline import NotFetched
from torchmatrix.util import commands, resources
from torchmatrix.util.errors import HarnessError, NetworkError
from torchmatrix.util.platforms import PLATFORM
from torchmatrix.util.text import one_line, without_credentials

# The manylinux levels that uv has a name for.
_LEVELS = (17, 28, *range(31, 41))
_HARMLESS = ("UV_HTTP_", "UV_CONCURRENT_", "UV_INSECURE_HOST")
_PROXY_VARIABLES = ("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy")
# uv has no variable for --no-index, but takes a folder without packages for an index.
_EMPTY_INDEX = resources.INCELL.as_uri()
_NO_NETWORK = re.compile(r"etwork (connectivity is|was) disabled")


def platform_level(glibc: Version) -> int:
    """Return the N of the newest manylinux_2_N that uv knows and this glibc can run."""
    return max(level for level in _LEVELS if level <= glibc.minor)


def target_flags(python: str, level: int) -> list[str]:
    """Return the flags that make uv choose wheels for the cell, not for the machine it runs on."""
    platform = f"{PLATFORM.machine}-manylinux_2_{level}"
    return [f"--python-version={python}", f"--python-platform={platform}"]


def date_flags(until: datetime.date | None, exempt: Iterable[str]) -> list[str]:
    """Have uv ignore later uploads, except those of some packages. This holds for builds too."""
    if not until:
        return []
    # A bare date would be read in local time.
    flags = [f"--exclude-newer={until}T23:59:59Z"]
    return flags + [f"--exclude-newer-package={name}=false" for name in sorted(exempt)]


def metadata_settings(texts: Iterable[str]) -> str:
    """Write a uv.toml that states the dependencies of packages, so that uv does not build them."""
    lines = []
    for fields in map(email.message_from_string, texts):
        entry = {
            "name": fields["Name"],
            "version": fields["Version"],
            "requires-dist": fields.get_all("Requires-Dist", []),
            "provides-extra": fields.get_all("Provides-Extra", []),
        }
        lines += ["[[dependency-metadata]]", *(f"{k} = {json.dumps(v)}" for k, v in entry.items())]
    return "\n".join(lines)


def uv_environment(settings: Settings, cache: Path, only: str | None = None) -> dict[str, str]:
    """Return the environment to run uv in. If `only` is given, it is the sole index.

    Addresses go in variables, where a password stays out of `ps`.
    """
    env = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("UV_", "PYTHON", "VIRTUAL_ENV", "CONDA_"))
        or name.startswith(_HARMLESS)
    }
    if bundle := certificates():
        env["SSL_CERT_FILE"] = bundle
    if settings.proxy:
        env |= dict.fromkeys(_PROXY_VARIABLES, settings.proxy)
    env.setdefault("UV_HTTP_TIMEOUT", str(math.ceil(settings.timeout)))
    if settings.offline:
        env["UV_OFFLINE"] = "1"
    if only is None and settings.links:
        env["UV_FIND_LINKS"] = ",".join(link.replace(",", "%2C") for link in settings.links)
    if only is None and settings.extra_indexes:
        env["UV_INDEX"] = " ".join(settings.extra_indexes)
        # As pip does: the best version on any of them.
        env["UV_INDEX_STRATEGY"] = "unsafe-best-match"
    return env | {
        "UV_DEFAULT_INDEX": only or settings.index or _EMPTY_INDEX,
        "UV_CACHE_DIR": str(cache),
        "UV_NO_CONFIG": "1",
        "UV_NO_PROGRESS": "1",
        "UV_NO_WRAP": "1",
        "UV_PYTHON_DOWNLOADS": "never",
        "NO_COLOR": "1",
        # A build can run a layer's Python, which must leave that layer as it is.
        "PYTHONDONTWRITEBYTECODE": "1",
    }


@contextlib.contextmanager
def knowing_this_python(cache: Path, uv_cache: Path) -> Iterator[None]:
    """Let a new cache of uv's start with what an earlier one found out about this Python.

    Asking the interpreter takes uv as long as installing a small wheel does.
    """
    kept = cache / "metadata" / "uv"
    # The resolver keeps its cache in the same folder, which grows to many thousands of files.
    for folder in kept.glob("interpreter-*"):
        with contextlib.suppress(OSError):
            shutil.copytree(folder, uv_cache / folder.name, dirs_exist_ok=True)
    yield
    for facts in uv_cache.glob("interpreter-*/**/*.msgpack"):
        if not (copy := kept / facts.relative_to(uv_cache)).exists():
            copy.parent.mkdir(parents=True, exist_ok=True)
            facts.replace(copy)


def run_uv(arguments: Sequence[str | Path], env: Mapping[str, str], cwd: Path) -> commands.Finished:
    """Run the uv that was installed with this package."""
    from uv import find_uv_bin

    return commands.run([find_uv_bin(), *arguments], env=env, cwd=cwd)


def causes(problems: str) -> list[str]:
    """Return uv's error and its chain of causes, outermost first."""
    lines = (line.strip() for line in problems.splitlines())
    return [line.partition(": ")[2] for line in lines if line.startswith(("error: ", "cause: "))]


def last_cause(problems: str) -> str:
    """Return the innermost cause whole, since one that lists versions runs over several lines."""
    last = re.split(r"(?m)^\s*(?:error|cause): ", problems)[-1]
    return " ".join(re.split(r"(?m)^\s*hint: ", last)[0].split())


def is_build_failure(problems: str) -> bool:
    """Return whether a package's own build code failed, rather than a download."""
    return any(
        "build backend returned an error" in cause or "Call to `" in cause
        for cause in causes(problems)
    )


def is_unbuilt(problems: str) -> bool:
    """Tell whether a build failed for any reason but a download, as when its tools do not exist."""
    failed = re.search(r"Failed to (download and )?build `", problems)
    lacking = re.search(r"Failed to (fetch|download `)", problems) or _NO_NETWORK.search(problems)
    return bool(failed) and not lacking


def refused_metadata(problems: str) -> str | None:
    """Return uv's reason if a wheel was built, but has metadata that only older installers read."""
    chain = causes(problems)
    return chain[-1] if any("parse metadata from built wheel" in each for each in chain) else None


def check_wheels_read(log: str) -> None:
    """Raise NetworkError if uv got a damaged wheel, for which it quietly takes another version."""
    if found := re.search(r"(?m)^WARN `(\S+)` has an invalid package format", log):
        raise NetworkError(f"the index's wheel of {found[1]} is damaged", "check the index")


def unsatisfied(log: str) -> set[str]:
    """Return the packages for which a resolution, at some point, found no version that would do.

    Only names in lower case match, which leaves out "Python", uv's name for the interpreter.
    """
    return set(re.findall(r"(?m)^DEBUG No compatible version found for: ([a-z0-9-]+)", log))


def answered(log: str, status: int) -> list[str]:
    """Return the addresses that gave an HTTP status, from a log that traces uv's requests."""
    found = re.findall(rf"(?m)^TRACE Received .* with status {status} .* for: (\S+)", log)
    return list(map(without_credentials, found))


def without_debugging(log: str) -> str:
    """Return uv's log without its DEBUG and TRACE lines."""
    return re.sub(r"(?m)^(DEBUG|TRACE) .*\n", "", log)


def uncached(log: str) -> tuple[list[str], list[str]]:
    """Return the pages, and the packages' metadata, that a verbose offline resolution went without.

    uv does not fail for those: it quietly takes other versions.
    """
    asked = re.findall(r"(?m)^DEBUG Sending fresh GET request for: (\S+)", log)
    pages = [url for url in asked if not re.search(r"\.(whl|metadata|gz|zip|bz2)([?#].*)?$", url)]
    names = re.findall(r"(?m)^WARN ([^`\s]+) needs to be downloaded from a registry", log)
    return pages, list(dict.fromkeys(names))


def lacked_network(problems: str) -> bool:
    """Return whether uv failed because it was offline."""
    return any(map(_NO_NETWORK.search, causes(problems)))


def fetch_error(doing: str, problems: str) -> HarnessError:
    """Return the error for a failure of uv whose cause is not the stack."""
    if _NO_NETWORK.search(problems):
        return NotFetched(f"what it takes to {doing}")
    chain = causes(problems) or [problems]
    detail = chain[0] if len(chain) == 1 else f"{chain[0]}: {chain[-1]}"
    return NetworkError(f"could not {doing}: {one_line(detail, 300)}")
