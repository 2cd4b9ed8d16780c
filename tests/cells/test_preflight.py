"""Predictions from the real wheels, of which only a few megabytes are read; and pairwise cover."""

import itertools

import pytest
from driver import BARE, ROOT


def predicted(tm, *arguments):
    found = [p for cell in tm.cells(*arguments) for p in cell["predictions"]]
    return [
        (p["prediction"], *(r["rule"] for r in p["rules"] if r["prediction"] != "compatible"))
        for p in found
    ]


@pytest.mark.parametrize(
    ("axes", "target", "prediction"),
    [
        ("torch=1.12.1", "gpu=H100", ("incompatible", "kernels")),
        ("torch=1.12.1", "gpu=V100,driver=535,glibc=centos7", ("compatible",)),
        ("torch=1.12.1", "glibc=2.41", ("incompatible", "executable-stack")),
        ("torch=2.16.0", "gpu=V100", ("incompatible", "kernels", "cudnn")),
        ("torch=2.16.0", "driver=535", ("incompatible", "driver")),
        ("torch=2.16.0", "glibc=2.27", ("incompatible", "glibc")),
        ("torch=2.16.0 glibc=2.17", "gpu=L40S,driver=595,glibc=2.35", ("compatible",)),
        ("torch=2.6.0", "gpu=H100,driver=535,glibc=2.43", ("caution", "driver")),
        ("torch=2.6.0 cudnn=9.0", "gpu=A100", ("incompatible", "cudnn")),
    ],
)
def test_real_releases(tm, axes, target, prediction):
    flags = [f"-a{axis}" for axis in axes.split()]
    assert predicted(tm, *flags, f"--target={target}") == [prediction]


def test_a_prediction_is_apart_from_the_status_in_every_format(tm, index):
    flags = {"torch/lib/libtorch_python.so": b"\0sm_60 sm_70\0"}
    index.add_torch("2.1.0", cuda="11.8", files=flags)
    tm.write("matrix.toml", '[targets.new]\ngpu = "H100"\n[workloads.w]\nrun = "true"')
    result = tm.result("--runtime=process")
    assert (result["status"], result["predictions"][0]["prediction"]) == ("pass", "incompatible")
    for command in (["plan"], ["report"], ["report", "-fmarkdown"]):
        text = tm(*command).stdout
        assert "predicted no" in text and "no kernels for H100" in text
    assert "unknown GPU" in tm.refusal("plan", "--target=gpu=H1000")


def test_binaries_that_do_not_say_give_no_green(tm, index):
    index.add_torch("2.1.0")
    assert predicted(tm, "--target=gpu=A100") == [("unknown", "kernels")]


def test_pairwise_covers_every_pair_that_can_be_installed(tm, index):
    for version in ("1.0", "2.0", "3.0"):
        tag = "py3-none-" + ("manylinux_2_28_x86_64" if version == "3.0" else "any")
        index.add("a", version, tag=tag)
        index.add("b", version, requires=["a<2"] if version == "1.0" else [])
    arguments = (*BARE, "-apkg.a=1,2,3", "-apkg.b=1,2,3", "-aglibc=2.17,2.28", "-amemory=1G,2G,3G")

    def pairs(cells):
        return {pair for c in cells for pair in itertools.combinations(c["asked"].items(), 2)}

    everything = [cell for cell in tm.cells(*arguments) if cell["status"] == "planned"]
    chosen = tm.cells(*arguments, "--cover=pairwise")
    assert {cell["status"] for cell in chosen} == {"planned"}
    assert pairs(chosen) == pairs(everything)
    assert len(chosen) <= 13 < len(everything)
    assert chosen == tm.cells(*arguments, "--cover=pairwise")
    narrow = (*BARE, "--run=true", "-apkg.a=1,3", "-aglibc=2.17", "--cover=pairwise")
    assert tm.json("run", *narrow)["coverage"].endswith("can be installed has pkg.a=3.0.")


def test_the_gpu_matrix_needs_a_gpu_and_has_every_workload(tm):
    arguments = (
        "-c",
        ROOT / "matrix/gpu.toml",
        "-atorch=2.6.0",
        "-acuda=default",
        "-acudnn=bundled",
    )
    results = tm.results(*arguments, code=3)
    assert {(r["status"], r["kind"]) for r in results} == {("skipped", "no-gpu")}
    scripts = {path.stem.replace("_", "-") for path in (ROOT / "matrix/workloads").glob("*.py")}
    assert {result["workload"] for result in results} == scripts - {"support"}


def test_an_index_that_refuses_ranges_from_the_end_still_sends_only_a_part(tm, index):
    index.suffix_ranges = False
    index.add_torch("2.6.0", files={"torch/weights": bytes(20 << 20)})
    (cell,) = tm.cells("-atorch=2.6.0", "--target=gpu=V100,driver=535")
    assert cell["predictions"][0]["cuda"] == "12.4"
    assert index.bytes_sent < 0.05 * len(index.files["torch-2.6.0-py3-none-any.whl"])
