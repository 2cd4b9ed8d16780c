"""Choose the dates as of which the build requirements of a package are resolved."""

import datetime
from collections.abc import Iterator

from packaging.version import Version

from torchmatrix.axes.environments import today
from torchmatrix.environments.sources import uv
from torchmatrix.environments.sources.index import Index
from torchmatrix.model.lock import Lock, Locked
from torchmatrix.util import resources


def date_choices(index: Index, package: Locked, lock: Lock) -> Iterator[list[str]]:
    """Yield uv's flags for each date to try, from that of the package's release up to today.

    torch has to be the cell's whatever the date, and so needs its own dependencies. An extension
    that is built with the newest NumPy loads with older ones too, which lets cells share a build.
    """
    facts = resources.data("builds")
    exempt = {each.name for each in lock.packages} - {*facts["tools"]} | {package.name}
    releases = index.releases(package.name) if package.kind == "sdist" else {}
    if releases and (release := releases.get(Version(package.version))) and release.date:
        first = max(release.date + datetime.timedelta(days=facts["grace"]), facts["dates"][0])
        for date in (first, *(date for date in facts["dates"] if date > first)):
            yield uv.date_flags(date, exempt | {"numpy"})
    yield []
    # An old torch needs an old setuptools, however new the package is. This comes last, since
    # tools that are older than a package can ignore its settings.
    if lock.as_of and (as_of := datetime.date.fromisoformat(lock.as_of)) < today():
        yield uv.date_flags(as_of, exempt - {"numpy"})
