"""The GPU stack's axes on real releases, as far as a machine with no GPU can take them."""

import pytest
from driver import culprits, statuses
from repositories import Repository, little_apex

pytestmark = pytest.mark.acceptance


def test_cudnn_is_swapped_and_the_loaded_library_says_so(tm):
    results = tm.results("-wsmoke", "-atorch=2.5.1", "-aglibc=2.28", "-acudnn=9.0,9.1,9.5", code=1)
    assert statuses(results) == ["fail", "pass", "pass"]
    assert [result["loaded"]["cudnn"] for result in results] == ["9.0.0", "9.1.1", "9.5.1"]
    assert results[0]["kind"] == "cudnn-mismatch"


def test_the_oldest_nccl_that_the_newest_torch_imports_with(tm):
    ends = ("--good=nccl=2.32.3", "--bad=nccl=2.27.7")
    answer = tm.json("bisect", "-wsmoke", "-atorch=2.16.0", *ends)
    print(tm("report").stdout)
    assert (culprits(answer), answer["kind"]) == (
        [("nccl", "2.32.3", "2.31.2")],
        "undefined-symbol",
    )


def test_the_commit_that_broke_a_compiled_extension(tm):
    _, good, bad = little_apex(tm.folder.parent / "apex")
    tm.write("my.py", "import apex\nassert apex.scale(2) == 4, 'wrongly scaled'")
    ends = ("--good=apex=23.05", "--bad=apex=25.09")
    answer = tm.json("bisect", "my.py", "--git=apex=../apex", "-atorch=2.6.0", *ends)
    print(tm("report").stdout)
    assert culprits(answer) == [("apex", good, bad)]


def test_an_extension_for_cuda_13_with_no_engine(tm):
    little_apex(tm.folder.parent / "apex")
    tm.write("my.py", "import apex, amp_C\nassert amp_C.scale(2) == 4")
    arguments = ("--git=apex=../apex", "-atorch=2.16.0", "-aapex=25.04", "--runtime=process")
    assert statuses(tm.results("my.py", *arguments)) == ["pass"]


def test_an_old_nvcc_gets_a_gcc_with_which_it_can_parse_pybind11(tm):
    setup = """
        from setuptools import setup
        from torch.utils.cpp_extension import BuildExtension, CUDAExtension
        modules = [CUDAExtension("ext_C", ["ext.cu"])]
        setup(name="ext", ext_modules=modules, cmdclass={"build_ext": BuildExtension})
    """
    source = """
        #include <pybind11/pybind11.h>
        PYBIND11_MODULE(ext_C, module) { module.def("gcc", [] { return __GNUC__; }); }
    """
    Repository(tm.folder.parent / "ext").commit("One", {"setup.py": setup, "ext.cu": source})
    tm.write("my.py", "import torch, ext_C\nprint('METRIC gcc=%d' % ext_C.gcc())")
    arguments = ("my.py", "--git=ext=../ext", "-agit.ext=master", "-atorch=2.2.2")
    assert tm.result(*arguments)["metrics"] == {"gcc": 11}
    assert "expected template-name" in tm.result(*arguments, "--git=ext.gcc=12", code=1)["root"]


def test_a_baked_image_imports_real_torch_with_no_mounts(tm, docker, tag):
    tm("image", "-atorch=1.12.1", "-t", tag("old"))
    command = ["python", "-c", "import torch; print(torch.__version__, int(torch.ones(3).sum()))"]
    assert docker.containers.run(tag("old"), command, remove=True) == b"1.12.1+cu102 3\n"
    result = tm.result("-wsmoke", f"-aimage={tag('old')}", "-atorch=own")
    assert (result["status"], result["loaded"]["cudnn"]) == ("pass", "7.6.5")


def test_the_kernels_of_a_release_that_does_not_list_them(tm):
    (cell,) = tm.cells("-atorch=1.2.0", "--target=gpu=V100", "--target=gpu=H100")
    assert [each["prediction"] for each in cell["predictions"]] == ["compatible", "caution"]


def test_load_inline_builds_against_real_torch(tm, runtime):
    tm.write(
        "my.py",
        """
        import torch
        from torch.utils.cpp_extension import load_inline
        source = "at::Tensor twice(at::Tensor x) { return 2 * x; }"
        assert load_inline("twice", source, functions="twice").twice(torch.ones(1)) == 2
        """,
    )
    assert tm.result("my.py", "-atorch=2.6.0", runtime)["status"] == "pass"
