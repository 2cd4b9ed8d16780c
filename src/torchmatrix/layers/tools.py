"""The compilers that a package from git is built with."""

from torchmatrix.layers import paths
from torchmatrix.layers.cache import Layer
from torchmatrix.layers.conda import cuda_layer, toolchain_layer
from torchmatrix.resolve.checkouts import Checkout
from torchmatrix.resolve.recipe import Recipe
from torchmatrix.sources import Sources
from torchmatrix.spec import axes


def build_tools(sources: Sources, recipe: Recipe, checkout: Checkout) -> dict[str, Layer]:
    """By their places in a container."""
    tools = {paths.TOOLCHAIN: toolchain_layer(sources.conda)}
    lock = recipe.lock
    if checkout.cuda and (torch := lock.package("torch")):
        index = sources.index_of(torch.origin)
        cuda = lock.values(["cuda"]).get("cuda")
        cuda = cuda or sources.wheel_files.summary(index, torch.file).cuda or axes.CPU
        if cuda != axes.CPU:
            tools[paths.CUDA] = cuda_layer(sources.conda, cuda, not lock.nvidia("cublas"))
    return tools
