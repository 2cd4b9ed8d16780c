"""Mirror each git repository once in the cache, and read from the mirrors."""

import contextlib
import os
import re
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

from torchmatrix import axes
from torchmatrix.environments.settings import Settings
from torchmatrix.environments.sources.metadata import FOREVER, MINUTES_10, Metadata
from torchmatrix.environments.sources.offline import need_network
from torchmatrix.util import commands
from torchmatrix.util.digest import digest
from torchmatrix.util.errors import HarnessError, NetworkError, UsageError, suggest
from torchmatrix.util.filesystem import age
from torchmatrix.util.memo import Memo
from torchmatrix.util.text import one_line, without_credentials
from torchmatrix.util.workspace import locked, remove_tree, workspace

SHORT = 12
_HEAD = "refs/torchmatrix/HEAD"
_REFSPECS = (f"+HEAD:{_HEAD}", "+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*")
# For a local clone, whose other branches are often only there as origin's.
_TRACKED = "+refs/remotes/*:refs/remotes/*"
_REMOTE = re.compile(r"(https?|ssh|git)://|[\w.@-]+:(?!:|//)")


def _beside(parent: str, url: str) -> str:
    """Return the full address of a submodule, whose `url` can be relative to its parent's."""
    if not url.startswith(("./", "../")):
        return url
    base = parent.rstrip("/")
    while url.startswith(("./", "../")):
        step, _, url = url.partition("/")
        base = re.sub(r"(/|(?<=:))[^/:]*$", "", base) if step == ".." else base
    return f"{base}{'' if base.endswith(':') else '/'}{url}"


def _git(*arguments: str | Path) -> commands.Finished:
    if not shutil.which("git"):
        raise HarnessError("git is not installed, and a git axis needs it")
    own = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
    env = {name: value for name, value in os.environ.items() if name not in own}
    return commands.run(["git", *arguments], env=env | {"GIT_TERMINAL_PROMPT": "0"})


class Mirror:
    """A bare copy of one repository in the cache.

    A remote repository is fetched again after ten minutes or for an unknown ref. A local one is
    fetched again by every command.
    """

    def __init__(
        self, url: str, folder: Path, settings: Settings, other: Callable[[str], "Mirror"]
    ) -> None:
        self._url = url
        self._shown = without_credentials(url)
        self._local = url.startswith(("/", "file://"))
        self._folder = folder
        self._settings = settings
        self._other = other
        self._fetched: Memo[None] = Memo()

    def commit(self, ref: str) -> str:
        """Return the full hash of a tag, branch or commit. `latest` is the default branch."""
        stamp = self._folder / "fetched"
        recent = stamp.exists() and (self._settings.offline or abs(age(stamp)) < MINUTES_10)
        if recent and not self._local and not self._settings.refresh and (found := self._find(ref)):
            return found
        self._fetched.get(None, lambda: self._fetch(ref))
        if found := self._find(ref):
            return found
        names = self._read("for-each-ref", "--format=%(refname:short)", "refs/heads", "refs/tags")
        raise UsageError(
            f"{self._shown} has no tag, branch or commit {ref!r}", suggest(ref, names.split()[-30:])
        )

    def line(self, start: str, end: str) -> list[str]:
        """Return the commits from `start` to `end` by first parents, through their fork if any."""
        down, up = (self._read("rev-list", "--first-parent", c).split() for c in (start, end))
        places = {commit: position for position, commit in enumerate(up)}
        fork = next((position for position, c in enumerate(down) if c in places), None)
        if fork is None:
            return [start, end]
        return [*down[:fork], *reversed(up[: places[down[fork]] + 1])]

    def is_ancestor(self, older: str, newer: str) -> bool:
        """Return whether `older` is in the history of `newer`."""
        return not self._run("merge-base", "--is-ancestor", older, newer).code

    def subject(self, commit: str) -> str:
        """Return the first line of a commit's message."""
        return one_line(self._read("log", "-1", "--format=%s", commit))

    def files(self, commit: str) -> list[str]:
        """Return the path of every file in a commit."""
        return self._read("ls-tree", "-r", "-z", "--name-only", commit).split("\0")[:-1]

    def text(self, commit: str, path: str) -> str:
        """Return the text of a file in a commit, or an empty string if there is no such file."""
        return self._run("cat-file", "blob", f"{commit}:{path}").out

    def export(self, commit: str, target: Path, submodules: bool) -> None:
        """Write the files of a commit into a new folder."""
        # Not a clone, which from a shallow mirror would have only what its branches reach.
        _git("init", "-q", target)
        (target / ".git/objects/info/alternates").write_text(f"{self._folder}/objects\n")
        if (self._folder / "shallow").exists():
            shutil.copy(self._folder / "shallow", target / ".git")
        if (finished := _git("-C", target, "checkout", "-q", "--detach", commit)).code:
            raise NetworkError(f"cannot check out {self._shown}: {one_line(finished.err)}")
        remove_tree(target / ".git")
        for path, mirror, pinned in self._submodules(commit) if submodules else ():
            mirror.export(pinned, target / path, submodules)

    def gather(self, commit: str) -> None:
        """Mirror the submodules of a commit, recursively."""
        for _, mirror, pinned in self._submodules(commit):
            mirror.gather(pinned)

    def _submodules(self, commit: str) -> Iterator[tuple[str, "Mirror", str]]:
        """Yield each submodule's path, a mirror that has its pinned commit, and that commit."""
        listed = self._run("config", "-z", "--list", f"--blob={commit}:.gitmodules").out
        keys = dict(entry.partition("\n")[::2] for entry in listed.split("\0"))
        for name in (key.removesuffix(".path") for key in keys if key.endswith(".path")):
            path, url = keys[f"{name}.path"], keys.get(f"{name}.url")
            # Only what the tree itself has as a submodule, so the path cannot lead outside.
            entry = self._run("ls-tree", "-z", commit, "--", path).out.rstrip("\0")
            facts, _, found = entry.partition("\t")
            if not url or found != path or not facts.startswith("160000 "):
                continue
            if keys.get(f"{name}.update") == "none":
                continue
            url, pinned = _beside(self._url, url), facts.split()[2]
            # The user chose this repository, so one on their disk may have its submodules there.
            if not self._local and not _REMOTE.match(url):
                raise HarnessError(f"the submodule {path} of {self._shown} is not on a server")
            mirror = self._other(url)
            mirror._obtain(pinned)
            yield path, mirror, pinned

    def _obtain(self, commit: str) -> None:
        """Fetch a commit if the mirror lacks it. A submodule can pin one that no ref reaches."""
        try:
            if not self._find(commit):
                self._fetched.get(None, lambda: self._fetch(commit[:SHORT]))
            if not self._find(commit):
                self._fetch(commit[:SHORT], f"+{commit}:refs/torchmatrix/{commit}")
        except UsageError as error:
            raise NetworkError(error.message) from None

    def _find(self, ref: str) -> str | None:
        if ref == axes.LATEST or ref.split("~")[0].split("^")[0] == "HEAD":
            ref = _HEAD + ref.removeprefix(axes.LATEST).removeprefix("HEAD")
        found = (
            self._run("rev-parse", "-q", "--verify", f"{r}^{{commit}}")
            for r in (ref, f"origin/{ref}")
        )
        return next((each.out.strip() for each in found if not each.code), None)

    def _fetch(self, wanted: str, *refspecs: str) -> None:
        if not self._local:
            need_network(self._settings, f"{wanted} of {self._shown}")
        self._folder.mkdir(parents=True, exist_ok=True)
        with locked(self._folder / "fetching"):
            # Left by a git that was killed, since no other is at work here now.
            for stale in self._folder.rglob("*.lock"):
                stale.unlink()
            _git("init", "-q", "--bare", self._folder)
            refspecs = refspecs or ((*_REFSPECS, _TRACKED) if self._local else _REFSPECS)
            finished = self._run(
                "fetch", "-q", "--prune", "--update-shallow", "--", self._url, *refspecs
            )
            if finished.code:
                error = UsageError if self._local else NetworkError
                raise error(
                    f"cannot read the repository {self._shown}: "
                    + one_line(finished.err.strip().partition("\n")[0].removeprefix("fatal: ")),
                    "check its url; --git NAME=URL names another",
                )
            (self._folder / "fetched").touch()

    def _run(self, *arguments: str) -> commands.Finished:
        return _git(f"--git-dir={self._folder}", *arguments)

    def _read(self, *arguments: str) -> str:
        if (finished := self._run(*arguments)).code:
            raise HarnessError(f"git {arguments[0]} failed: {one_line(finished.err)}")
        return finished.out


class Git:
    """This class holds the mirrors of all repositories."""

    def __init__(self, settings: Settings, metadata: Metadata) -> None:
        self._settings = settings
        self._metadata = metadata
        self._mirrors: Memo[Mirror] = Memo()

    def mirror(self, url: str) -> Mirror:
        """Return the mirror of a repository. Nothing is fetched until a ref is asked for."""
        folder = self._settings.cache / "metadata" / "git" / digest(without_credentials(url))[:16]
        return self._mirrors.get(url, lambda: Mirror(url, folder, self._settings, self.mirror))

    def remote_subject(self, url: str, commit: str) -> str | None:
        """Return a commit's subject from a repository too large to mirror, or None on failure."""

        def fetch() -> str:
            with workspace(self._settings.cache) as work:
                for step in (
                    ["init", "-q", "--bare", "."],
                    ["fetch", "-q", "--depth=1", "--filter=tree:0", "--", url, commit],
                    ["log", "-1", "--format=%s", commit],
                ):
                    if (finished := _git("-C", work, *step)).code:
                        raise NetworkError(finished.err)
                return finished.out.strip()

        with contextlib.suppress(HarnessError):
            return str(self._metadata.get(("subject", commit), FOREVER, fetch, commit))
        return None
