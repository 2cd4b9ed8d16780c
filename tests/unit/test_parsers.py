"""Seeded properties of the parsers that we wrote: any input is read, or refused in words."""

import contextlib
import io
import json
import shlex

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from torchmatrix.analysis.capture import pasted, stackfile
from torchmatrix.axes import spelling
from torchmatrix.definition.file import load_definition
from torchmatrix.definition.repository import with_flags
from torchmatrix.definition.requires import parse_requires
from torchmatrix.definition.slurm import with_options
from torchmatrix.definition.target import chosen_targets
from torchmatrix.definition.workload import split_command, variables
from torchmatrix.diagnose import examine
from torchmatrix.diagnose.reading import blocks
from torchmatrix.diagnose.rules import load_rules
from torchmatrix.report.embed import between_markers
from torchmatrix.util.errors import UsageError
from torchmatrix.util.units import parse_duration, parse_size

# A file is written anew for each example, so sharing its folder does no harm.
many = settings(max_examples=300, suppress_health_check=list(HealthCheck))
PIECES = (
    *("2.5.1", "v2", "cu124", "+", ">=", "==", "latest", "nightly", "none", "2g", "GiB", "5m"),
    *("~", "/", ".", "..", "[", "]", "{n}", ",", "=", "-", " ", "\n", "\0", "'", "é", "²", "٣"),
    *("gpu", "driver", "glibc", "mem", "url", "env", "x", "1", "9" * 30, "x" * 300, "-r", "@"),
)
words = st.lists(st.sampled_from(PIECES), max_size=4).map("".join) | st.text(max_size=8)
values = st.recursive(
    words | st.integers(-1, 3) | st.booleans() | st.floats(0, 9),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(words, inner, max_size=2),
    max_leaves=3,
)
AXES = ("torch", "cuda", "python", "glibc", "image", "apex", "memory", "gpus", "node", "pkg.x")
PLACES = (
    *("as_of", "device", "cover", "rules", "axes", "workloads", "include", "slurm.mem", "slurm.x"),
    *(f"{table}.{axis}" for table in ("axes", "include", "exclude", "expect") for axis in AXES),
    *(f"workloads.w.{key}" for key in ("requires", "params", "timeout", "mounts", "inputs", "env")),
    *(f"workloads.w.{key}" for key in ("needs", "gpus", "ranks", "nodes", "network")),
    *(f"git.apex.{key}" for key in ("url", "build", "env", "archs", "requires", "subdirectory")),
    *(f"targets.t.{key}" for key in ("gpu", "capability", "driver", "glibc")),
    *("workloads.v.run", "expect.kind", "expect.workload"),
)


def toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{toml(key)} = {toml(each)}" for key, each in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(toml, value)) + "]"
    return json.dumps(value, ensure_ascii=False)


@contextlib.contextmanager
def read_or_refused():
    try:
        yield
    except UsageError as refusal:
        assert refusal.message


@settings(many, max_examples=1500)
@given(st.sampled_from(PLACES), words | values)
def test_any_value_anywhere_in_a_definition(tmp_path, place, value):
    workload = "" if place == "workloads" else "workloads.w.run = 'true'"
    (tmp_path / "m.toml").write_text(f"{workload}\n{place} = {toml(value)}\n")
    with read_or_refused():
        load_definition(tmp_path / "m.toml").cells()


@pytest.mark.filterwarnings("ignore::FutureWarning")
@many
@given(st.sampled_from(("kind", "pattern", "level", "means", "next")), values)
def test_any_value_in_a_rule(tmp_path, key, value):
    rule = {"kind": "mine", "pattern": "boom", key: value}
    (tmp_path / "r.toml").write_text(f"rule = [{toml(rule)}]")
    with read_or_refused():
        examine(["boom\n"], load_rules(tmp_path / "r.toml"))


@many
@given(st.sampled_from(("stack", "stack.torch", "packages", "packages.x", "bundled")), values)
def test_any_value_in_a_stack_file(tmp_path, place, value):
    glibc = "" if place == "stack" else "stack.glibc = '2.28'"
    (tmp_path / "s.toml").write_text(f"{glibc}\n{place} = {toml(value)}\n")
    with read_or_refused():
        stackfile.load(tmp_path / "s.toml")


FLAGS = {
    "size": lambda text, _: parse_size(text, "it"),
    "duration": lambda text, _: parse_duration(text, "it"),
    "--requires": lambda text, folder: parse_requires([text], folder),
    "--env": lambda text, _: variables([text]),
    "--git": lambda text, _: with_flags({}, [f"x={text}", f"x.{text}"]),
    "--slurm": lambda text, _: with_options({}, [text, f"mem={text}"]),
    "--target": lambda text, _: chosen_targets((), [f"gpu={text}", text]),
}


@pytest.mark.parametrize("flag", FLAGS)
@many
@given(words)
def test_any_text_after_a_flag(tmp_path, flag, text):
    with read_or_refused():
        FLAGS[flag](text, tmp_path)


@many
@given(st.sampled_from(AXES), words)
def test_a_value_has_one_spelling(axis, text):
    with read_or_refused():
        text = spelling.normal_value(axis, text)
        try:
            assert spelling.normal_value(axis, text) == text
        except UsageError:
            pytest.fail(f"{text!r} is refused")


@given(st.lists(st.text(st.characters(exclude_characters="\0")), min_size=1, max_size=4))
def test_a_quoted_command_comes_back_word_for_word(command):
    command = ["python", *command]
    assert list(split_command(shlex.join(command))) == command


LINES = (
    *("PyTorch version: ", "Python version: ", "Libc version: glibc-", "cuDNN version: "),
    *("CUDA used to build PyTorch: ", "[pip3] torch==", "torch==", "torch ", "  - pytorch="),
    *("Driver Version: ", "nvidia-cudnn-cu12==", "I use torch ", "numpy==", "[conda] pytorch "),
)


@many
@given(st.lists(st.tuples(st.sampled_from(LINES), words).map("".join), max_size=5))
def test_whatever_is_captured_reads_back(tmp_path, lines):
    captured = pasted.read("\n".join(lines))
    (tmp_path / "s.toml").write_text(stackfile.render(captured))
    if captured.stack:
        assert stackfile.load(tmp_path / "s.toml").stack == captured.stack


@many
@given(st.binary(max_size=60), st.sampled_from(("\n", "\r\n")))
def test_no_bytes_after_an_error_break_the_log_reader(noise, ending):
    log = f"{'fine ' * 50}{ending}RuntimeError: CUDA error: misaligned address{ending}".encode()
    with read_or_refused():
        found = examine(blocks(io.BufferedReader(io.BytesIO(log + noise)), "log"), ())
        assert found.root == "RuntimeError: CUDA error: misaligned address"


@many
@given(st.text("ab #\n", max_size=20), st.text("ab #\n\r`", max_size=20), st.text("ab|\n"))
def test_only_what_markers_enclose_is_replaced(tmp_path, before, after, report):
    start, end = f"{before}\n<!-- torchmatrix:start -->\n", f"<!-- torchmatrix:end -->\n{after}"
    (tmp_path / "README.md").write_bytes(f"{start}old\n{end}".encode())
    assert between_markers(tmp_path / "README.md", report) == f"{start}\n{report}\n{end}"
