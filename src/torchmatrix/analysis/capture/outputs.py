"""Reading versions from the output of collect_env, nvidia-smi, ldd and torch itself."""

import re
from collections.abc import Iterator, Sequence

from torchmatrix import axes
from torchmatrix.analysis.capture.facts import Fact, Weight, cudnn_of_number

_DOTTED = r"(\d+(?:\.\d+)+)"
_TORCH = r"v?(\d+\.\d+\.\d+(?:[\w+.]*\w)?)"
_GIVES = r"""[^\d\n]{1,24}"""
# The component, its pattern, what to call the source, and its weight.
_PATTERNS = [
    ("torch", rf"^PyTorch version *: *{_TORCH}", "collect_env", Weight.LOADED),
    ("torch", rf"torch\.__version__{_GIVES}{_TORCH}", "torch.__version__", Weight.LOADED),
    ("cuda", rf"CUDA used to build PyTorch *: *{_DOTTED}", "collect_env", Weight.LOADED),
    ("cuda", rf"torch\.version\.cuda{_GIVES}{_DOTTED}", "torch.version.cuda", Weight.LOADED),
    ("cuda", rf"^- CUDA Runtime {_DOTTED}", "torch's build settings", Weight.LISTED),
    ("cudnn", rf"^- CuDNN {_DOTTED}", "torch's build settings", Weight.LISTED),
    ("cuda", rf"CUDA/cuDNN version: *(?:CUDA )?{_DOTTED}", "the form", Weight.PROSE),
    ("cudnn", rf"CUDA/cuDNN version:[^/]*/ *(?:cuDNN )?v?{_DOTTED}", "the form", Weight.PROSE),
    ("cuda", rf"NCCL version \d\.[\d.]+\+cuda{_DOTTED}", "NCCL's banner", Weight.BESIDE),
    ("cuda", rf"CUDA runtime version *: *{_DOTTED}", "the system's nvcc", Weight.BESIDE),
    ("cuda", rf"compilation tools, release {_DOTTED}", "the system's nvcc", Weight.BESIDE),
    ("cudnn", rf"cudnn\.version\(\){_GIVES}(\d{{4,5}})\b", "the loaded library", Weight.LOADED),
    ("cudnn", rf"cudnn(?:_version)?\.h\b[^.]{{0,60}}? {_DOTTED}", "the header", Weight.BESIDE),
    ("nccl", r"NCCL version (\d\.\d+\.\d+)\+cuda", "NCCL's banner", Weight.LOADED),
    ("nccl", r"NCCL version (\d\.\d+\.\d+)\b(?!\+)", "torch's message", Weight.PROSE),
    ("python", rf"^Python version *: *{_DOTTED}", "collect_env", Weight.LOADED),
    (
        "python",
        r"/lib/python(3\.\d+)/(?:site|dist)-packages/torch/",
        "torch's path",
        Weight.IMPLIED,
    ),
    ("glibc", rf"ldd \([^)]*\) {_DOTTED}", "ldd", Weight.LOADED),
    ("glibc", r"\bglibc-(2\.\d+)-\d+\.(?:el|fc|amzn)", "its package", Weight.LISTED),
    ("driver", r"(?i:(?:driver|KMD) version) *: *(\d{3}(?:\.\d+)+)", "the driver", Weight.LOADED),
    ("driver", r"NVRM version:.*? (\d{3}(?:\.\d+)+)", "the driver", Weight.LOADED),
]
_SYSTEM = [
    ("cudnn", r"libcudnn\.so\.(\d+\.\d+\.\d+)", "the system's copy"),
    ("cudnn", rf"^CUDNN_VERSION={_DOTTED}", "the image's variable"),
    ("nccl", rf"^NCCL_VERSION={_DOTTED}", "the image's variable"),
]
_GPU = re.compile(
    r"GPU \d+: ([^(\n]+)|^\| +\d+ +((?:NVIDIA|Tesla|GeForce|Quadro|TITAN|A\d)[\w .-]+?)  "
)


def facts(lines: Sequence[str], links_system: bool) -> Iterator[Fact]:
    """Yield the facts in the output of those programs.

    `links_system` says that torch was built from source, and so loads the system's libraries.
    """
    system = Weight.CONDA if links_system else Weight.BESIDE
    patterns = [*_PATTERNS, *((name, p, source, system) for name, p, source in _SYSTEM)]
    compiled = [(name, re.compile(p), source, weight) for name, p, source, weight in patterns]
    # Before 3.8, Python reports the glibc that it was built against.
    old_python = any(re.match(r"\s*Python version *: *(2\.|3\.[0-7]\b)", line) for line in lines)
    for number, whole in enumerate(lines, 1):
        line = whole.strip()[:2000]
        if line.startswith(">>>") and number < len(lines):
            line = f"{line[:200]} {lines[number][:200]}"
        for component, pattern, source, weight in compiled:
            if found := pattern.search(line):
                numbered = component == "cudnn" and found[1].isdigit()
                value = cudnn_of_number(int(found[1])) if numbered else found[1]
                yield from with_variant(
                    Fact(component, value, f"{source} on line {number}", weight)
                )
        libc = re.search(r"(?:Libc version *: *glibc-|-with-glibc)(2\.\d+)", line)
        if libc and not old_python and (libc[0].startswith("Libc") or int(libc[1][2:]) > 10):
            yield Fact("glibc", libc[1], f"Python's report on line {number}", Weight.LISTED)
    header = [
        re.search(rf"#define CUDNN_{p} +(\d+)", "\n".join(lines))
        for p in ("MAJOR", "MINOR", "PATCHLEVEL")
    ]
    if all(header):
        yield Fact(
            "cudnn", ".".join(part[1] for part in header if part), "the header", Weight.BESIDE
        )


def with_variant(fact: Fact) -> Iterator[Fact]:
    """Yield the fact, and also the CUDA that it names if it is a torch such as 2.5.1+cu121."""
    yield fact
    if fact.component == "torch" and (cuda := axes.cuda_of_variant(fact.spelled.partition("+")[2])):
        yield Fact("cuda", cuda, fact.source, fact.weight)


def gpus(lines: Sequence[str]) -> list[str]:
    """Return the GPU models that the lines name, each once."""
    found = (_GPU.search(line.strip()[:300]) for line in lines)
    return list(dict.fromkeys((each[1] or each[2]).strip() for each in found if each))
