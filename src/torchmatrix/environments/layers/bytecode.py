"""Add bytecode to a cell's packages as it turns out to be needed.

Compiling all of torch and its dependencies takes half as long as installing them, and most of it is
never imported. So a packages layer starts without bytecode. Each trial reports the modules that it
had to compile, and those are compiled before the cell's next trial. A workload only names them, and
so cannot put code of its own into the cache.

The bytecode is kept beside the layer of its wheel, where other locks with that wheel find it. It
is linked into each packages layer. A kept file's name ends in its size, so that damage is noticed.
"""

import contextlib
import json
import math
import os
import shutil
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from torchmatrix.environments.layers import seal
from torchmatrix.environments.layers.cache import needs_of
from torchmatrix.environments.layers.packages import SITE
from torchmatrix.util import cancellation, commands, resources
from torchmatrix.util.workspace import locked

_MOST_PROCESSES, _MODULES_A_PROCESS = 8, 50


@dataclass(frozen=True)
class Bytecode:
    """The bytecode of one packages layer, given the folders of that and of its Python layer."""

    packages: Path
    python: Path
    minor: str

    @property
    def is_complete(self) -> bool:
        """Return whether all that is often imported is compiled, or the layer has no packages."""
        return self._file("complete").exists() or not needs_of(self.packages)

    def want(self, sources: Iterable[str]) -> None:
        """Note modules to compile, by their paths from site-packages."""
        with self._file("wanted").open("a", encoding="utf-8", errors="surrogateescape") as stream:
            stream.writelines(f"{source}\n" for source in sources)

    def is_behind(self, *, complete: bool) -> bool:
        """Return whether `update` has work to do."""
        is_due = self._file("wanted").exists() or not self._file(seal.ADDED).exists()
        return (complete and not self.is_complete) or (is_due and bool(needs_of(self.packages)))

    def update(self, *, complete: bool = False) -> None:
        """Compile the modules that are wanted, or with `complete` all that are often imported."""
        with self._locked():
            if not self.is_behind(complete=complete):
                return
            self._link()
            wanted: list[str] = []
            with contextlib.suppress(FileNotFoundError):
                taken = self._file("wanted").replace(self._file("taken"))
                wanted = sorted(set(os.fsdecode(taken.read_bytes()).splitlines()))
            everything = complete and not self.is_complete
            if wanted or everything:
                self._compile(wanted, everything)
                self._link()
            if everything:
                self._file("complete").touch()

    def _compile(self, wanted: list[str], everything: bool) -> None:
        """Compile in several processes, each of which takes its share of the modules."""
        wheels = {str(wheel / "root" / SITE): str(store) for wheel, store in self._stores()}
        order = {"site": str(self.packages / SITE), "wheels": wheels, "wanted": wanted}
        script = resources.INCELL / "bytecode.py"
        argv: list[str | Path] = [self.python / "bin/python", "-I", "-S", "-B", script]
        useful = _MOST_PROCESSES if everything else math.ceil(len(wanted) / _MODULES_A_PROCESS)
        shares = min(useful, _MOST_PROCESSES, len(os.sched_getaffinity(0)))

        def compile_share(share: int) -> None:
            part = {"all": everything, "share": share, "shares": shares}
            commands.check(argv, "compile", stdin=json.dumps(order | part))

        with cancellation.ThreadPool(shares) as pool:
            list(pool.map(compile_share, range(shares)))

    def _link(self) -> None:
        """Link what the wheels have into the packages layer, and list it for the layer's seal."""
        new: dict[str, tuple[str, int]] = {}
        for _, store in self._stores():
            for path, entry in seal.walk(str(store)) if store.is_dir() else ():
                name, _, size = f"/{SITE}{path}".rpartition(".")
                is_new = name.endswith(".pyc") and not os.path.lexists(f"{self.packages}{name}")
                if is_new and size == str(entry.stat().st_size):
                    new.setdefault(name, (entry.path, int(size)))
                elif is_new:
                    Path(entry.path).unlink(missing_ok=True)
        seal.announce(self.packages, {name: size for name, (_, size) in new.items()})
        for name, (source, _) in new.items():
            target = Path(f"{self.packages}{name}")
            # The folder is missing where another wheel's file or link has taken its place.
            with contextlib.suppress(FileNotFoundError, NotADirectoryError):
                target.parent.mkdir(exist_ok=True)
                self._place(source, target)

    def _place(self, source: str, target: Path) -> None:
        try:
            target.hardlink_to(source)
        except OSError:
            Path(shutil.copy(source, self._file("copied"))).replace(target)

    def _stores(self) -> Iterator[tuple[Path, Path]]:
        """Yield the folder of each wheel's layer, with the folder of its bytecode."""
        for name in needs_of(self.packages):
            wheel = self.packages.parents[1] / name
            yield wheel, wheel / f"bytecode-{self.minor}"

    def _file(self, name: str) -> Path:
        return self.packages.with_name(name)

    @contextlib.contextmanager
    def _locked(self) -> Iterator[None]:
        with contextlib.ExitStack() as held:
            while True:
                try:
                    held.enter_context(locked(self._file("compiling"), wait=False))
                    break
                except BlockingIOError:
                    cancellation.sleep()
                    cancellation.check()
            yield
