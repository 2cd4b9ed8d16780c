"""CUDA variants and nightlies, from a loopback copy of the layout of PyTorch's index."""

import pytest
from driver import culprits, locked, statuses
from repositories import Repository

from torchmatrix.environments.settings import Settings
from torchmatrix.environments.sources import Sources

IMPORT = ("--run", "python -c 'import torch'", "--runtime=process")
BUG = "raise RuntimeError('the kernel is wrong')"


@pytest.fixture(autouse=True)
def released(index, torch_index):
    index.add_torch("2.6.0", cuda="12.4")
    torch_index.add_build("2.6.0", "cpu")


def test_each_variant_is_the_one_that_is_loaded(tm, index, torch_index, runtime):
    index.add("numpy", "2.0.0", "2024-01-01")
    torch_index.add_build("2.6.0", "cu118")
    results = tm.results(*IMPORT, runtime, "-atorch=2.6.0", "-acuda=cu118,12.4,cpu,12.1")
    assert statuses(results) == ["pass", "pass", "pass", "incompatible"]
    assert [r["loaded"]["cuda"] for r in results] == ["11.8", "12.4", None, None]
    assert [r["stack"]["cuda"] for r in results] == ["11.8", "12.4", "cpu", "12.1"]
    assert "only for CUDA 11.8, 12.4" in results[3]["reason"]
    assert locked(results[0]) == {"torch": "2.6.0+cu118", "numpy": "1.0.0", "setuptools": "1.0.0"}
    assert [tm.repeated(result)["stack"] for result in results] == [r["stack"] for r in results]


@pytest.mark.parametrize("ranges", [True, False])
def test_the_build_that_pip_gives_needs_no_other_index(tm, index, torch_index, ranges):
    index.ranges = ranges
    index.add_torch("2.6.0", cuda=None, tag="cp311-none-macosx_10_9_x86_64")
    (cell,) = tm.cells("-atorch=2.6.0+cu124")
    assert tm.cells("-atorch=2.6.0+cu124", "-acuda=12.4")[0]["stack"] == cell["stack"]
    assert (cell["status"], cell["stack"]["cuda"], torch_index.asked) == ("planned", "12.4", [])


def test_latest_a_major_and_a_range_are_of_what_was_built(tm, torch_index):
    for variant in ("cu118", "cu126", "cu130"):
        torch_index.add_build("2.6.0", variant)
    cells = tm.cells("-acuda=latest,12", "-acuda=<12.6")
    assert [cell["stack"]["cuda"] for cell in cells] == ["13.0", "12.6", "11.8"]


def test_a_build_for_another_cuda_than_its_name_says_is_refused(tm, torch_index):
    torch_index.add_build("2.6.0", "cu118", cuda="12.1")
    torch_index.add_build("2.6.0", "cu126", code="version.cuda = '12.1'")
    results = tm.results(*IMPORT, "-acuda=11.8,12.6", code=3)
    assert [(r["status"], r["kind"]) for r in results] == [
        ("incompatible", "no-build"),
        ("error", "mismatch"),
    ]


def test_a_wrong_address_is_an_error_and_not_a_missing_variant(tm, torch_index):
    wrong = f"--torch-index={torch_index.url}elsewhere"
    assert "--torch-index" in tm.refusal("run", *IMPORT, "-acuda=11.8", wrong, code=3)


def test_the_default_address_is_pytorchs_own(tmp_path, index):
    url = Sources.open(Settings(tmp_path, index.url)).torch_index.url
    assert url.startswith("https://") and url.endswith("/whl/")


def test_torchvision_matches_the_variant_and_its_pin_of_torch_holds(tm, index, torch_index):
    for version, torch in (("0.20.0", "2.5.0"), ("0.21.0", "2.6.0")):
        index.add("torchvision", version, requires=[f"torch=={torch}"])
    torch_index.add_build("2.6.0", "cu118")
    torch_index.add("torchvision", "0.21.0+cu118")
    torch_index.add_build("2.6.0", "cu126")
    cells = tm.cells("-acuda=11.8,12.6", "-apkg.torchvision=0.21,0.20")
    assert statuses(cells) == ["planned", *["incompatible"] * 3]
    assert locked(cells[0])["torchvision"] == "0.21.0+cu118"


def test_a_cudnn_inside_torchs_own_wheel_is_replaced_whole(tm, index, torch_index):
    old = {"torch/lib/libcudnn.so.8": "old", "torch/lib/libcudnn_ops.so.8": "old"}
    torch_index.add_build("2.6.0", "cu118", files=old)
    index.add("nvidia-cudnn-cu11", "8.9.0.1", files={"nvidia/cudnn/lib/libcudnn.so.8": "new"})
    index.add("nvidia-nccl-cu11", "2.20.5")
    torch_index.add_build("2.6.0", "cu117", files=old, code=GRAFTED)
    result = tm.result(*IMPORT, "-acuda=11.7", "-acudnn=8.9")
    assert (result["status"], result["loaded"]["cudnn"]) == ("pass", "8.9.0")
    (cell,) = tm.cells("-acuda=11.8", "-anccl=2.20")
    assert "linked statically" in cell["reason"]


GRAFTED = """
import pathlib, types
files = {p.name: p.read_text() for p in pathlib.Path(__file__).with_name("lib").iterdir()}
number = 8900 if files == {"libcudnn.so.8": "new"} else 8700
backends = types.SimpleNamespace(cudnn=types.SimpleNamespace(version=lambda: number))
"""


def test_a_bisect_over_cuda(tm, torch_index):
    for variant in ("cu118", "cu121", "cu126", "cu128"):
        torch_index.add_build("2.6.0", variant, code=BUG if variant > "cu124" else "")
    answer = tm.json("bisect", *IMPORT, "--good=cuda=cu118", "--bad=cuda=12.8")
    assert culprits(answer) == [("cuda", "12.4", "12.6")]


def test_nightlies_their_commits_and_a_bisect(tm, index, torch_index):
    pytorch = Repository(tm.folder.parent / "pytorch")
    for day in (1, 2, 3, 5, 6):
        pytorch.commit(f"2026-11-0{day} nightly release ({str(day) * 40})")
        torch_index.add_build(
            f"2.7.0.dev2026110{day}",
            "cu126",
            commit=pytorch.git("rev-parse", "HEAD").strip(),
            code=BUG if day > 3 else "import pytorch_triton",
            requires=["pytorch-triton==3.0+git1"],
        )
    torch_index.add_build("2.7.0.dev20261107", "cpu")
    torch_index.variant = "nightly/cu126"
    torch_index.add("pytorch-triton", "3.0+git1")
    index.add("pytorch-triton", "99.0", code="raise SystemExit('not this one')")
    days = "-atorch=nightly-2026-11-02,2.7.0.dev20261104,nightly"
    second, missing, newest = tm.results(*IMPORT, days, code=1)
    assert statuses([second, missing, newest]) == ["pass", "incompatible", "fail"]
    assert (second["lock"]["cut_from"], second["as_of"]) == ("2" * 40, "2026-11-09")
    assert newest["stack"]["torch"] == "2.7.0.dev20261106"
    assert "cut from main at 222222222222" in tm("report").stdout
    assert tm.repeated(second)["lock"] == second["lock"]
    answer = tm.json("bisect", *IMPORT, "--good=nightly-20261101", "--bad=nightly")
    assert culprits(answer) == [("torch", "2.7.0.dev20261103", "2.7.0.dev20261105")]
    gap = tm.json("bisect", *IMPORT, "--good=nightly-20261101", "--bad=nightly-20261107", code=1)
    assert (gap["verdict"], gap["culprits"]) == ("inconclusive", [])
    assert answer["culprits"][0]["compare"].endswith(f"/{'3' * 40}...{'5' * 40}")


def test_a_nightly_torchvision_is_the_one_that_pins_this_torch(tm, index, torch_index):
    index.add("torchvision", "0.21.0", requires=["torch==2.6.0"])
    for day in (1, 2):
        torch_index.add_build(f"2.7.0.dev2026110{day}", "cu126")
        pin = f"torch==2.7.0.dev2026110{day}"
        torch_index.add("torchvision", f"0.22.0.dev2026110{day + 1}+cu126", requires=[pin])
    days = "-atorch=nightly-2026-11-01,nightly-2026-11-02"
    cells = tm.cells(days, "-acuda=12.6", "--requires=torchvision")
    assert [locked(cell)["torchvision"] for cell in cells] == [
        f"0.22.0.dev2026110{day}+cu126" for day in (2, 3)
    ]
