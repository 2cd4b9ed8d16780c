"""Git repositories made on the spot, among them a small imitation of Apex."""

import subprocess
import textwrap

# With a fixed author and date a commit has the same hash each time, and its build is cached.
_FIXED = {
    f"GIT_{role}_{key}": value
    for role in ("AUTHOR", "COMMITTER")
    for key, value in (("NAME", "test"), ("EMAIL", "test@localhost"), ("DATE", "1700000000 +0000"))
}


class Repository:
    def __init__(self, folder):
        self.folder = folder
        folder.mkdir(exist_ok=True)
        self.git("init", "-q", "-b", "master")

    def git(self, *arguments):
        env = {"PATH": "/usr/local/bin:/usr/bin:/bin", **_FIXED}
        return subprocess.check_output(["git", *arguments], cwd=self.folder, env=env, text=True)

    def commit(self, subject, files=None, tag=None):
        """Returns its hash, as a stack has it."""
        for name, text in (files or {}).items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_text(textwrap.dedent(text))
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", subject)
        if tag:
            self.git("tag", "-a", "-m", tag, tag)
        return self.git("rev-parse", "HEAD")[:12]


_SETUP = """
    import os, subprocess, sys
    import torch
    from setuptools import setup
    from torch.utils import cpp_extension as ext

    def asked(option, variable):
        {switch}

    modules = []
    if asked({cpp}):
        modules.append(ext.CppExtension("apex_C", ["csrc/flat.cpp"]))
    if asked({cuda}):
        said = subprocess.check_output([ext.CUDA_HOME + "/bin/nvcc", "-V"], text=True)
        assert "release %s," % torch.version.cuda in said, "nvcc does not match torch"
        modules.append(ext.CUDAExtension("amp_C", ["csrc/scale.cu"], libraries=["cublas"]))
    build = {{"build_ext": ext.BuildExtension}}
    setup(name="apex", version="0.1", packages=["apex"], ext_modules=modules, cmdclass=build)
"""
SETUP_BY_OPTION = _SETUP.format(
    switch="return option in sys.argv and not sys.argv.remove(option)",
    cpp='"--cpp_ext", None',
    cuda='"--cuda_ext", None',
)
SETUP_BY_VARIABLE = _SETUP.format(
    switch='return os.environ.get(variable) == "1"',
    cpp='None, "APEX_CPP_EXT"',
    cuda='None, "APEX_CUDA_EXT"',
)
_INIT = """
    import torch
    try:
        from amp_C import scale
    except ImportError:
        scale = lambda x: 2 * x
"""
_FLAT = """
    #include <ATen/core/Tensor.h>
    #include <Python.h>
    static PyObject* dims(PyObject*, PyObject*) { return PyBool_FromLong(at::Tensor().defined()); }
    static PyMethodDef methods[] = {{"defined", dims, METH_NOARGS, nullptr}, {}};
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "apex_C", nullptr, -1, methods};
    PyMODINIT_FUNC PyInit_apex_C() { return PyModule_Create(&definition); }
"""
_SCALE = """
    #include <Python.h>
    #include <c10/cuda/CUDAFunctions.h>
    #include <cublas_v2.h>
    #include <cusparse.h>
    __host__ __device__ float scaled(float x) { return FACTOR * x; }
    __global__ void kernel(float* x) { x[threadIdx.x] = scaled(x[threadIdx.x]); }
    static PyObject* scale(PyObject*, PyObject* number) {
      float x = PyFloat_AsDouble(number), *shared;
      if (!c10::cuda::device_count()) return PyFloat_FromDouble(scaled(x));
      cudaMallocManaged(&shared, sizeof x);
      *shared = x;
      kernel<<<1, 1>>>(shared);
      cudaDeviceSynchronize();
      return PyFloat_FromDouble(*shared);
    }
    static PyMethodDef methods[] = {{"scale", scale, METH_O, nullptr}, {}};
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "amp_C", nullptr, -1, methods};
    PyMODINIT_FUNC PyInit_amp_C() { return PyModule_Create(&definition); }
"""


def little_apex(folder):
    """A real C++ and CUDA extension with Apex's habits. Returns the repository and two commits.

    Its build switch changes half-way, it falls back to Python in silence, 25.05 is older than
    25.04, and 23.05 is off the branch. The second of the commits breaks the kernel.
    """
    repository = Repository(folder)
    files = {"apex/__init__.py": _INIT, "csrc/flat.cpp": _FLAT, "setup.py": SETUP_BY_OPTION}
    repository.commit("Start", files | {"csrc/scale.cu": _SCALE.replace("FACTOR", "2")})
    repository.git("checkout", "-q", "-b", "release")
    repository.commit("Release from a branch", tag="23.05")
    repository.git("checkout", "-q", "master")
    repository.commit("Tidy", tag="25.05")
    good = repository.commit("Switch to variables", {"setup.py": SETUP_BY_VARIABLE}, tag="25.04")
    bad = repository.commit("Tune the kernel", {"csrc/scale.cu": _SCALE.replace("FACTOR", "3")})
    repository.commit("Tidy again", tag="25.09")
    return repository, good, bad
