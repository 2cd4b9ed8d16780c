"""Read PyTorch's own index, which has a simple index for each variant and for its nightlies."""

from packaging.version import Version

from torchmatrix import axes
from torchmatrix.axes.versions import nightly_date
from torchmatrix.environments.settings import Settings
from torchmatrix.environments.sources.index import Index, Release
from torchmatrix.environments.sources.listings import Listing
from torchmatrix.environments.sources.metadata import Metadata
from torchmatrix.util import cancellation, resources
from torchmatrix.util.errors import NetworkError
from torchmatrix.util.memo import Memo
from torchmatrix.util.text import without_credentials

USUAL_URL = "https://download.pytorch.org/whl/"
TIP = "check the network, or name a mirror with --torch-index"
_OLDEST_MAJOR = 8


def origin_of(cuda: str, nightly: bool) -> str:
    """Return the folder of PyTorch's index with the releases or nightlies for a CUDA version."""
    return ("nightly/" if nightly else "") + axes.variant_of_cuda(cuda)


class TorchIndex:
    """This class reads PyTorch's index, and only if a stack needs what plain pip does not give."""

    def __init__(self, settings: Settings, metadata: Metadata) -> None:
        self._settings = settings
        self._metadata = metadata
        self._indexes: Memo[Index] = Memo()
        self._variants: Memo[list[str]] = Memo()

    @property
    def url(self) -> str:
        """Return the address that was set, else PyTorch's own."""
        return self._settings.torch_index or USUAL_URL

    def at(self, origin: str) -> Index:
        """Return the simple index in one folder. Object stores answer 403 for a missing page."""
        listing = Listing(self._settings, f"{self.url}{origin}/", TIP, absent=(403, 404))
        return self._indexes.get(origin, lambda: Index([listing], self._metadata))

    def builds(self, name: str, cuda: str, nightly: bool) -> dict[Version, Release]:
        """Return a package's releases that were built for one variant, by their public version."""
        index, variant = self.at(origin_of(cuda, nightly)), axes.variant_of_cuda(cuda)
        releases = index.releases(name)
        if not releases:
            self._check_present()
        # The build that was the default of its day has no local version.
        return {
            Version(version.public): release
            for version, release in releases.items()
            if version.local in (variant, None) and release.wheels
        }

    def variants(self, nightly: bool) -> list[str]:
        """Return the CUDA versions that have any torch, oldest first.

        No page lists them, so each possible version is tried.
        """

        def probe() -> list[str]:
            newest = max(Version(v).major for v in resources.data("cuda")["matching_driver"])
            grid = [f"{a}.{b}" for a in range(_OLDEST_MAJOR, newest + 2) for b in range(10)]
            self._check_present()
            with cancellation.ThreadPool(16) as pool:
                found = list(pool.map(lambda cuda: self.builds("torch", cuda, nightly), grid))
            return [cuda for cuda, builds in zip(grid, found, strict=True) if builds]

        return self._variants.get(nightly, probe)

    def nightlies(self) -> list[Version]:
        """Return the versions of torch's nightlies in every variant, oldest first."""
        builds = (self.builds("torch", cuda, True) for cuda in (*self.variants(True), axes.CPU))
        return sorted({version for each in builds for version in each if nightly_date(version)})

    def _check_present(self) -> None:
        """Raise NetworkError unless the address answers as PyTorch's index.

        A wrong address or a proxy that refuses must not be mistaken for a missing variant.
        """
        known = ["cpu", "nightly/cpu"]
        known += map(axes.variant_of_cuda, reversed(resources.data("cuda")["matching_driver"]))
        folders = (*known, *(f"nightly/{variant}" for variant in known[2:]))
        if not any(self.at(origin).releases("torch") for origin in folders):
            raise NetworkError(
                f"{without_credentials(self.url)} does not answer as PyTorch's index: "
                "it has no cpu/torch/ page",
                TIP,
            )
