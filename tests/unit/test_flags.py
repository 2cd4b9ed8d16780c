import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from torchmatrix.axes.spelling import assignment, parse_assignment
from torchmatrix.definition.flags import Flags, build_matrix
from torchmatrix.definition.requires import parse_requires
from torchmatrix.definition.rules import Rule
from torchmatrix.definition.workload import mount_path, split_command
from torchmatrix.util.errors import UsageError


@pytest.fixture(autouse=True)
def _elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "my.py").touch()


@pytest.mark.parametrize(
    ("text", "parsed"),
    [
        ("torch=2.5.1, 2.6", ("torch", ["2.5.1", "2.6"])),
        ("PyTorch=>=2.1,<2.6", ("torch", [">=2.1,<2.6"])),
        ("torch>=2.1,<2.6", ("torch", [">=2.1,<2.6"])),
        ("torch==2.5.1", ("torch", ["==2.5.1"])),
        ("env.A=x,y=z", ("env.A", ["x,y=z"])),
        ("env.A=", ("env.A", [""])),
        (r"param.shape=2\,3,4", ("param.shape", ["2,3", "4"])),
    ],
)
def test_assignments(text, parsed):
    assert parse_assignment(text) == parsed


@given(st.text(st.characters(exclude_characters="\0")))
def test_any_variable_value_survives_the_command_line(value):
    assert parse_assignment(assignment("env.A", value)) == ("env.A", [value])


@given(st.text())
def test_any_text_is_parsed_or_refused_in_words(text):
    try:
        axis, values = parse_assignment(f"torch={text}")
    except UsageError as error:
        assert error.message
    else:
        assert axis == "torch"
        assert values


def test_a_script_is_the_whole_matrix():
    matrix = build_matrix(Flags(script=["my.py", "--n", "{n}"], axes=["param.n=1", "param.n=2"]))
    assert matrix.axes == {"param.n": ("1", "2")}
    assert [w.argv({"n": "1"}) for w in matrix.workloads] == [["python", "my.py", "--n", "1"]]


def test_a_flag_replaces_its_axis_and_drops_includes_that_it_contradicts():
    assert build_matrix(Flags(axes=["torch=2.6.0"])).include
    matrix = build_matrix(Flags(axes=["torch=2.5.1"], workloads=["smoke"]))
    assert matrix.axes == {"torch": ("2.5.1",), "glibc": ("2.17", "2.28", "2.41")}
    assert (matrix.include, [w.name for w in matrix.workloads]) == ((), ["smoke"])


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (Flags(workloads=["smok"]), "did you mean 'smoke'"),
        (Flags(script=["mu.py"]), "did you mean 'my.py'"),
        (Flags(script=["my.py"], run="true"), "only one of"),
        (Flags(script=["my.py"], axes=["param.n=1,2"]), "no workload uses param.n"),
        (Flags(axes=["torch"]), "not AXIS=VALUE"),
        (Flags(axes=["cuda=rocm"]), "not a version"),
    ],
)
def test_wrong_flags(flags, words):
    with pytest.raises(UsageError, match=words):
        build_matrix(flags)


@pytest.mark.parametrize("text", ["a && b", "a | b", "a > out", "a; b", "X=1 a", "a $HOME", "a\nb"])
def test_shell_syntax_is_refused_rather_than_half_run(text):
    with pytest.raises(UsageError, match="sh -c"):
        split_command(text)


@pytest.mark.parametrize(
    ("flag", "text"),
    [
        ("axes", "torch=N"),
        ("axes", "torch=2.6.0+cuN"),
        ("axes", "pkg.a>=1.N"),
        ("axes", "cuda=12.N.0"),
        ("requires", "six==N"),
        ("targets", "driver=535.N"),
        ("targets", "glibc=2.N"),
    ],
)
def test_a_version_with_an_endless_number_is_refused(flag, text):
    with pytest.raises(UsageError, match="over 100 digits"):
        build_matrix(Flags(run="true", **{flag: [text.replace("N", "9" * 5000)]}))


def test_quoted_shell_syntax_is_text():
    assert split_command("""sh -c 'a && b' "x > $y" k=v""") == (
        "sh",
        "-c",
        "a && b",
        "x > $y",
        "k=v",
    )


def test_a_mount_may_not_hide_the_cell(tmp_path):
    with pytest.raises(UsageError, match="would hide"):
        mount_path("/usr", tmp_path)


def test_requirements_files_and_projects(tmp_path):
    (tmp_path / "pkg").mkdir()
    (tmp_path / "pkg/setup.py").touch()
    (tmp_path / "more.txt").write_text("six==1.16 \\\n  --hash=sha256:00\n-r requirements.txt\n")
    (tmp_path / "requirements.txt").write_text(
        "# pins\nnumpy<2  # old\n-r more.txt\n-e pkg[test]\n"
    )
    requires = parse_requires(["requirements.txt"], tmp_path)
    assert requires.packages == ("numpy<2", "six==1.16")
    assert [(p.path, p.extras) for p in requires.projects] == [(tmp_path / "pkg", ("test",))]


@pytest.mark.parametrize("entry", ["./gone", "a b", "git+https://localhost/x", "apex", "--pre"])
def test_wrong_requirements(tmp_path, entry):
    with pytest.raises(UsageError):
        parse_requires([entry], tmp_path)


@pytest.mark.parametrize(
    ("axis", "pattern", "resolved", "matches"),
    [
        ("torch", "2.1", "2.1.2", True),
        ("torch", "2.1", "2.10.0", False),
        ("torch", "<2", "1.13.1", True),
        ("torch", "<2", "none", False),
        ("glibc", "debian13", "2.41", True),
        ("glibc", ">=2.41", "2.39", False),
        ("torch", "2.6", "2.6.0.dev20241112", True),
        ("torch", "2.6.0", "2.6.0.dev20241112", False),
        ("cudnn", "9.1", "9.10.2.21", False),
        ("cudnn", "9.1.0", "9.1.0.70", True),
        ("pkg.a", "2.0", "1!2.0", False),
        ("git.ext", "ab12", "ab12cd34ef56", True),
        ("git.ext", "AB12CD34EF5678", "ab12cd34ef56", True),
        ("git.ext", "1234567", "123456789012", True),
    ],
)
def test_rules_match_resolved_versions(axis, pattern, resolved, matches):
    assert Rule({axis: (pattern,)}).matches({axis: "latest"}, {axis: resolved}) is matches


@pytest.mark.parametrize(
    ("axis", "short", "long"),
    [
        ("git.ext", "v1.1", "v1.10"),
        ("git.ext", "main", "maintenance"),
        ("git.ext", "2024", "20240101"),
        ("git.ext", "face", "faced"),
        ("git.ext", "none", "nonesuch"),
        ("apex", "23.05", "23.05-devel"),
        ("python", "3.1", "3.10"),
        ("cuda", "12.1", "12.10"),
        ("image", "base:1", "base:10"),
        ("node", "gpu1", "gpu10"),
        ("gpus", "1", "10"),
        ("env.A", "fast", "faster"),
        ("param.n", "1000", "10000"),
    ],
)
def test_a_rule_does_not_match_a_value_that_only_starts_alike(axis, short, long):
    for pattern, value in itertools.product((short, long), repeat=2):
        cell = {axis: value}
        assert Rule({axis: (pattern,)}).matches(cell, cell) is (pattern == value)


def test_a_requirements_file_with_its_name_in_capitals(tmp_path):
    (tmp_path / "REQUIREMENTS.TXT").write_text("einops")
    assert parse_requires(["REQUIREMENTS.TXT"], tmp_path).packages == ("einops",)
