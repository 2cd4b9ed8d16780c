import contextlib
import functools
import gc
import os
import secrets
import warnings

import pytest
from driver import Driver
from hypothesis import settings
from loopback_index import LoopbackIndex, LoopbackTorchIndex

from torchmatrix.errors import EngineError
from torchmatrix.runtimes import engine

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
# The tests share the user's layer cache. On a nearly full disk the default budget is nothing,
# and every test would download its Python again.
os.environ.setdefault("TORCHMATRIX_CACHE_BUDGET", "25G")


@functools.cache
def _engine_problem():
    problem = None
    # The SDK leaves its socket open when it cannot connect.
    with warnings.catch_warnings(action="ignore", category=ResourceWarning):
        try:
            engine.connect().close()
        except EngineError as error:
            problem = error.message
        gc.collect()
    return problem


@pytest.fixture
def docker():
    """A client. Without an engine the test is skipped, but in CI it fails."""
    if problem := _engine_problem():
        if os.environ.get("CI", "").lower() not in ("", "0", "false"):
            pytest.fail(f"CI needs Docker: {problem}")
        pytest.skip(f"needs Docker: {problem}")
    with contextlib.closing(engine.connect()) as client:
        yield client


@pytest.fixture(params=["docker", "process"])
def runtime(request):
    """The flag that chooses each runtime in turn."""
    if request.param == "docker":
        request.getfixturevalue("docker")
    return f"--runtime={request.param}"


@pytest.fixture(scope="session")
def no_torch_index():
    """So that no test can reach the real one by accident."""
    with contextlib.closing(LoopbackTorchIndex()) as served:
        yield served.url


@pytest.fixture
def tm(tmp_path, no_torch_index):
    folder = tmp_path / "my projéct"
    folder.mkdir()
    driver = Driver(folder)
    driver.env["CUDA_VISIBLE_DEVICES"] = ""
    driver.env["TORCHMATRIX_TORCH_GIT"] = str(tmp_path / "pytorch")
    driver.env["TORCHMATRIX_TORCH_INDEX"] = no_torch_index
    return driver


@pytest.fixture
def torch_index(tm):
    """An empty copy of PyTorch's index on loopback, which `tm` then uses."""
    with contextlib.closing(LoopbackTorchIndex()) as served:
        tm.env["TORCHMATRIX_TORCH_INDEX"] = served.url
        yield served


@pytest.fixture
def tag(docker):
    """Gives names for images, which are removed afterwards."""
    repository = f"torchmatrix-test-{secrets.token_hex(4)}"
    yield lambda name="": repository + (name and f":{name}")
    for image in docker.images.list(repository):
        for name in image.tags:
            docker.images.remove(name)


@pytest.fixture
def index(tm):
    """An empty index on loopback, which `tm` then uses."""
    with contextlib.closing(LoopbackIndex()) as served:
        tm.env["TORCHMATRIX_INDEX"] = served.url
        yield served
