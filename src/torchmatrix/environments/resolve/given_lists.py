"""Read each package list that a command names once, and fetch the files that it names by URL."""

from pathlib import Path

from torchmatrix.environments import lists
from torchmatrix.environments.settings import Settings
from torchmatrix.environments.sources import http
from torchmatrix.model.package_list import PackageList
from torchmatrix.util.digest import digest
from torchmatrix.util.errors import UsageError
from torchmatrix.util.files import user_path
from torchmatrix.util.memo import Memo
from torchmatrix.util.text import without_credentials

NO_LIST = PackageList("", is_resolved=False)


class GivenLists:
    """Remembers the lists of one command, so that a file that changes meanwhile is read once."""

    def __init__(self) -> None:
        self._lists: Memo[PackageList | None] = Memo()
        self._downloads: Memo[Path] = Memo()

    def find(self, spelled: str) -> PackageList | None:
        """Return the list in a file or a script, or None if it holds something else."""
        if spelled.endswith(".py") and user_path(spelled).is_file():
            return self._lists.get(spelled, lambda: lists.script_list(user_path(spelled)))
        return self._lists.get(spelled, lambda: lists.read_list(spelled))

    def is_only_a_list(self, spelled: str) -> bool:
        """Return whether a file is a package list, and says nothing of the rest of a stack."""
        found = self.find(spelled)
        return found is not None and not found.is_stack_file

    def get(self, spelled: str | None) -> PackageList:
        """Return the list that a value of the packages axis names, which is empty for None."""
        found = self.find(spelled) if spelled else NO_LIST
        if found is None:
            raise UsageError(
                f"{spelled} is not a list of packages",
                "give a freeze, a lock file, a conda file or the folder of an environment",
            )
        return found

    def download(self, url: str, settings: Settings, folder: Path) -> Path:
        """Return a copy in `folder` of a wheel or a source archive."""

        def fetch() -> Path:
            path = folder / digest(url) / Path(http.file_name(url)).name
            path.parent.mkdir(parents=True, exist_ok=True)
            shown = without_credentials(url).partition("?")[0]
            with http.session(settings, shown, "check that line of the list") as client:
                response = client.get(url, stream=True)
                response.raise_for_status()
                with path.open("wb") as stream:
                    stream.writelines(response.iter_content(1 << 20))
            return path

        return self._downloads.get(url, fetch)
