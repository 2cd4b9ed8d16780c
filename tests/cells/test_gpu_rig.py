"""Cells on the host of `gpu_rig`. No kernel runs: these tests are of what a cell is given."""

import contextlib
import os
import shutil

import loopback_podman
import pynvml
import pytest
from driver import BARE, log_of, statuses
from gpu_rig import ADAPTER, DRIVER_FOLDERS, HERE, MIG, MULTIARCH, WHOLE, Rig, build_driver
from test_gpus import WORKING

PROCESS = "--runtime=process"
PODMAN = pytest.param("podman", marks=pytest.mark.acceptance)
APPTAINER = pytest.param("apptainer", marks=[pytest.mark.acceptance, pytest.mark.cluster])
VISIBLE = """
    import os, torch
    print(os.environ["CUDA_VISIBLE_DEVICES"], os.environ.get("CUDA_DEVICE_ORDER"))
"""
# It stands for a torch that finds all the GPUs which CUDA reads from the variable.
COUNTING = WORKING.replace("len(given)", "[*given, '-1'].index('-1')")


@pytest.fixture(scope="session")
def empty_driver(tmp_path_factory):
    return build_driver(tmp_path_factory.mktemp("driver"), real_libcuda=False)


@pytest.fixture(scope="session")
def real_driver(tmp_path_factory):
    folder = build_driver(tmp_path_factory.mktemp("driver"), real_libcuda=True)
    shutil.rmtree(folder / "all")
    return folder


@pytest.fixture
def host(tm, tmp_path, request, monkeypatch):
    """Give a function that moves `tm` to a rig, and returns the flag of the named runtime."""
    with contextlib.ExitStack() as held:

        def move(engine="process", layout="debian", gpus=WHOLE):
            real = request.node.get_closest_marker("acceptance")
            driver = request.getfixturevalue("real_driver" if real else "empty_driver")
            rig = Rig(tmp_path / "rig", driver, layout, gpus)
            monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
            del tm.env["CUDA_VISIBLE_DEVICES"]
            tm.prefix = rig.prefix
            if engine == "apptainer":
                request.getfixturevalue("apptainer")
            if not engine.endswith("podman"):
                return f"--runtime={engine}"
            if os.getuid():
                pytest.skip("needs root to run Podman inside the rig")
            if (loopback_podman.version() < (5, 4)) != (engine == "old podman"):
                pytest.skip(f"is not for Podman {loopback_podman.version()}")
            tm.env["DOCKER_HOST"] = held.enter_context(loopback_podman.serving(rig.prefix))
            return "--runtime=docker"

        yield move


@pytest.mark.parametrize("engine", ["process", PODMAN, APPTAINER])
def test_a_cell_gets_exactly_its_mig_instance_and_infiniband(tm, host, engine):
    runtime = host(engine, gpus=WHOLE | MIG)
    tm.env["CUDA_VISIBLE_DEVICES"] = "MIG-2,MIG-1"
    shutil.copy(pynvml.__file__, tm.folder)
    shutil.copy(HERE / "nvidia_smi.py", tm.folder)
    script = f"""
        import os, nvidia_smi
        print(os.environ["CUDA_VISIBLE_DEVICES"], open("{ADAPTER}", "r+b").read(1))
        nvidia_smi.main("-L")
    """
    tm.write("my.py", script)
    result = tm.result("my.py", *BARE, runtime)
    given, *listing = log_of(result).splitlines()
    assert given == r"MIG-2 b'\x00'"
    assert result["host"]["gpus"] == ["NVIDIA A100-SXM4-40GB MIG 1g.5gb"] * 2
    if engine == "podman":
        assert [line.split()[-1] for line in listing] == ["GPU-3)", "MIG-2)"]
    if engine != "process":
        command = f"--run=test ! -e {ADAPTER} -a ! -e /dev/nvidia3"
        assert statuses(tm.results(command, *BARE, runtime, "--device=cpu")) == ["pass"]


def test_a_trial_gets_one_mig_instance_however_many_it_wants(tm, index, host):
    host(gpus=MIG)
    index.add_torch("2.1.0", code=WORKING)
    tm.write("my.py", VISIBLE)
    result = tm.result("my.py", PROCESS, "--ranks=2")
    assert (result["tier"], log_of(result).count("MIG-1 None")) == ("reduced", 2)
    result = tm.result("my.py", PROCESS, "--gpus=2", code=1)
    assert (result["status"], "can use only one" in result["reason"]) == ("skipped", True)


@pytest.mark.parametrize(
    ("engine", "gpus", "numbered"),
    [
        ("process", WHOLE, "2,1 PCI_BUS_ID"),
        ("process", WHOLE | MIG, "GPU-2,GPU-1,-1,0,1 None"),
        pytest.param("podman", WHOLE | MIG, "1,0 PCI_BUS_ID", marks=pytest.mark.acceptance),
    ],
)
def test_torch_1_13_gets_the_numbers_that_its_gpus_have_in_the_cell(
    tm, index, host, engine, gpus, numbered
):
    runtime = host(engine, gpus=gpus)
    tm.env["CUDA_VISIBLE_DEVICES"] = "2,1"
    for version in ("1.13.1", "2.1.0"):
        index.add_torch(version, code=COUNTING)
    tm.write("my.py", VISIBLE)
    results = tm.results("my.py", runtime, "-atorch=1.13.1,2.1.0", "--gpus=2", "-j1")
    assert list(map(log_of, results)) == [f"{numbered}\n", "GPU-2,GPU-1 None\n"]


@pytest.mark.acceptance
@pytest.mark.parametrize(("gpus", "visible"), [(WHOLE, "2,1"), (MIG, "MIG-2")])
def test_the_real_torch_1_13_counts_its_gpus(tm, host, gpus, visible):
    host(gpus=gpus)
    tm.env["CUDA_VISIBLE_DEVICES"] = visible
    number = len(visible.split(","))
    command = "--run=python -c 'import torch; print(torch.cuda.device_count())'"
    # A shell has no probe, which would need a kernel to run.
    assert (
        tm("shell", command, "-atorch=1.13.1", f"-agpus={number}", PROCESS).stdout == f"{number}\n"
    )


@pytest.mark.acceptance
@pytest.mark.parametrize("layout", DRIVER_FOLDERS)
@pytest.mark.parametrize("engine", ["process", PODMAN, APPTAINER])
def test_the_real_libcuda_loads_wherever_the_host_keeps_it(tm, host, engine, layout):
    runtime = host(engine, layout)
    script = """
        import ctypes
        version = ctypes.c_int()
        ctypes.CDLL("libcuda.so.1").cuDriverGetVersion(ctypes.byref(version))
        print(version.value)
    """
    tm.write("my.py", script)
    results = tm.results("my.py", *BARE, runtime, "-aglibc=2.17,2.41")
    assert list(map(log_of, results)) == ["13020\n"] * 2


def test_each_way_that_triton_looks_for_libcuda_leads_to_the_driver_alone(tm, host):
    host(layout="wsl2")
    script = """
        import os, subprocess
        found = subprocess.getoutput("whereis libcuda.so").split()[1:]
        listed = subprocess.getoutput("ldconfig -p").splitlines()
        found += [line.split()[-1] for line in listed if "libcuda.so" in line]
        folder = os.environ["TRITON_LIBCUDA_PATH"]
        assert found == [folder + "/libcuda.so"] * 2, found
        print(sorted(os.listdir(folder)), os.path.dirname(os.path.realpath(found[0])))
    """
    tm.write("my.py", script)
    result = tm.result("my.py", *BARE, PROCESS, "-apython=3.6", "-aglibc=2.17")
    assert log_of(result) == "['bin', 'libcuda.so', 'libcuda.so.1'] /usr/lib/wsl/lib\n"


TRITON = {
    "3.2.0": "from triton.backends.nvidia.driver import CudaUtils; CudaUtils()",
    "2.1.0": """
        import sys, unittest.mock
        sys.modules["torch"] = unittest.mock.Mock(**{"version.hip": None})
        from triton.runtime.driver import CudaUtils
        CudaUtils()
    """,
}


def triton_cell(tm, version):
    """Return the arguments of a run in which Triton compiles and loads its module for CUDA."""
    tm.write("my.py", TRITON[version])
    needs = (f"-apkg.triton={version}", "--requires=setuptools", "--compiler")
    return "my.py", *BARE, *needs, "-aglibc=2.17"


@pytest.mark.acceptance
@pytest.mark.parametrize("version", TRITON)
@pytest.mark.parametrize("engine", ["process", PODMAN, APPTAINER])
def test_the_real_triton_links_the_driver_on_an_old_glibc(tm, host, engine, version):
    assert statuses(tm.results(*triton_cell(tm, version), host(engine))) == ["pass"]


@pytest.mark.acceptance
def test_the_real_triton_would_fail_with_the_hosts_own_folder(tm, host):
    hosts_folder = f"--env=TRITON_LIBCUDA_PATH=/{MULTIARCH}"
    assert "GLIBC_2" in tm.result(*triton_cell(tm, "3.2.0"), host(), hosts_folder, code=1)["root"]


@pytest.mark.acceptance
def test_a_podman_that_would_ignore_the_gpus_is_an_error(tm, host):
    result = tm.result("--run=true", *BARE, host("old podman"), code=3)
    assert (result["kind"], "ignores a request for GPUs" in result["reason"]) == ("engine", True)
    checks = {check["name"]: check for check in tm.json("doctor")["checks"]}
    assert checks["docker"]["status"] == "warning"


@pytest.mark.acceptance
def test_a_gpu_that_the_cdi_file_lacks_is_an_error_with_advice(tm, tmp_path, host):
    runtime = host("podman")
    cdi = tmp_path / "rig/etc/cdi/nvidia.json"
    cdi.write_text(cdi.read_text().replace("GPU-0", "GPU-replaced"))
    assert "nvidia-ctk cdi generate" in tm.result("--run=true", *BARE, runtime, code=3)["reason"]
