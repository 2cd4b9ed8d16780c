"""Choose the compilers that a package from git is built with."""

from packaging.version import Version

from torchmatrix import axes
from torchmatrix.environments.layers import paths
from torchmatrix.environments.layers.cache import Layer
from torchmatrix.environments.layers.conda import cuda_layer, toolchain_layer
from torchmatrix.environments.resolve.checkouts import Checkout
from torchmatrix.environments.resolve.recipe import Recipe
from torchmatrix.environments.sources import Sources
from torchmatrix.util import resources


def build_tools(sources: Sources, recipe: Recipe, checkout: Checkout) -> dict[str, Layer]:
    """Return the layers of GCC and, for CUDA source, of nvcc, keyed by their mount point."""
    cuda = _cuda_of_torch(sources, recipe) if checkout.cuda else None
    gcc = checkout.repository.gcc or (cuda and _gcc_for_nvcc(cuda))
    tools = {paths.TOOLCHAIN: toolchain_layer(sources.conda, gcc)}
    if cuda:
        tools[paths.CUDA] = cuda_layer(sources.conda, cuda, not recipe.lock.nvidia("cublas"))
    return tools


def _cuda_of_torch(sources: Sources, recipe: Recipe) -> str | None:
    """Return the CUDA that the stack's torch was built for, or None if it has none."""
    torch = recipe.lock.package("torch")
    if not torch:
        return None
    index = sources.index_of(torch.origin)
    cuda = recipe.lock.values(["cuda"]).get("cuda")
    cuda = cuda or sources.wheel_files.summary(index, torch.file).cuda
    return None if cuda == axes.CPU else cuda


def _gcc_for_nvcc(cuda: str) -> str | None:
    """Return the GCC that this nvcc needs, or None if the usual one serves."""
    old = resources.data("layers")["cuda"]["old_nvcc"]
    return old["gcc"] if Version(cuda) < Version(old["before"]) else None
