import pytest
from driver import ROOT

from torchmatrix.definition.file import find_definition, load_definition
from torchmatrix.util.errors import UsageError

WHOLE = """
as_of = 2024-06-30
[axes]
torch = ["2.6.0", "latest"]
glibc = "rocky8"
pkg.NumPy = ["1.26", "2.1"]
env.MODE = [1, 0.10, true]
[[exclude]]
torch = "latest"
pkg.numpy = "1.26"
[[include]]
torch = "2.6.0"
cudnn = ["9.5", "9.6"]
[[expect]]
glibc = ">=2.41"
kind = "executable-stack"
[workloads.train]
run = "python train.py --amp {amp} 'a b'"
requires = ["einops"]
params = { amp = ["off", "fp16"] }
gpus = 2
timeout = "5m"
env = ["TOKEN", "A=b=c"]
"""


def load(tmp_path, text, encoding="utf-8"):
    (tmp_path / "m.toml").write_bytes(text.encode(encoding))
    return load_definition(tmp_path / "m.toml")


def test_every_part_is_read(tmp_path):
    matrix = load(tmp_path, WHOLE)
    assert matrix.axes == {
        "torch": ("2.6.0", "latest"),
        "glibc": ("rocky8",),
        "pkg.numpy": ("1.26", "2.1"),
        "env.MODE": ("1", "0.10", "true"),
    }
    assert matrix.as_of == "2024-06-30"
    assert [cell.asked["cudnn"] for cell in matrix.include] == ["9.5", "9.6"]
    assert matrix.expect[0].kinds == ("executable-stack",)
    (train,) = matrix.workloads
    assert train.argv({"amp": "x; y"}) == ["python", "train.py", "--amp", "x; y", "a b"]
    assert (train.gpus, train.gpus_wanted, train.timeout) == (2, 2, 300)
    assert train.env == {"TOKEN": None, "A": "b=c"}
    assert len(matrix.cells()) == 2 * 2 * 3 - 3 + 2


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_from_windows_read_the_same(tmp_path, encoding):
    assert load(tmp_path, WHOLE.replace("\n", "\r\n"), encoding) == load(tmp_path, WHOLE)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("[axes]\ntorch = [2.10]", ["torch = 2.10", 'quotes: "2.10"']),
        ("[[exclude]]\npython = 3.10", ['"3.10"']),
        ("[axes]\ntorhc = '2.5'", ["unknown axis 'torhc'", "did you mean 'torch'"]),
        ("[axes]\nscipy = '1.0'", ["pkg.scipy"]),
        ("[axes]\ntorch = []", ["no values"]),
        ("[axes]\ntorch = '2.5'\npytorch = '2.6'", ["twice"]),
        ("[axes]\nglibc = 'roky8'", ["did you mean 'rocky8'"]),
        ("[axes]\nmemory = 512", ["no unit"]),
        ("[axes]\npkg.apex = '0.9'", ["not NVIDIA's"]),
        ("[axis]\ntorch = '2.5'", ["unknown key 'axis'", "did you mean 'axes'"]),
        ("[axes\n", ["not valid TOML", "line 1"]),
        pytest.param("[axes]\ngpus = " + "9" * 5000, ["not valid TOML"], id="an endless number"),
        ("axes = 3", ["must be a table"]),
        ("as_of = 'June'", ["not a date"]),
        ("[[exclude]]", ["empty"]),
        ("[[expect]]\nkind = 'segfalt'", ["did you mean 'segfault'"]),
        ("[[expect]]\nworkload = 'b'\n[workloads.a]\nrun = 'x'", ["unknown workload 'b'"]),
        ("[workloads.a]\ntimeout = '1m'", ["no 'run'"]),
        ("[workloads.a]\nrun = 'x'\ntimout = '1m'", ["did you mean 'timeout'"]),
        ("[workloads.a]\nrun = 'x'\nrepeat = 0", ["from 1 up"]),
        ("[workloads.a]\nrun = 'x'\nnetwork = 'no'", ["true or false"]),
        ("[workloads.a]\nrun = 'x'\nmounts = ['gone']", ["gone does not exist"]),
        ("[workloads.a]\nrun = 'x {bach}'\nparams.batch = [1]", ["never uses its param 'batch'"]),
    ],
)
def test_a_mistake_is_named_with_its_remedy(tmp_path, text, words):
    with pytest.raises(UsageError) as raised:
        load(tmp_path, text)
    for word in ["m.toml", *words]:
        assert word in str(raised.value)


def test_a_partial_version_is_not_excluded_before_it_is_resolved(tmp_path):
    matrix = load(tmp_path, "[axes]\ntorch = ['2.5', '2.4.1']\n[[exclude]]\ntorch = '<2.5.1'")
    assert [cell.asked for cell in matrix.cells()] == [{"torch": "2.5"}]


def test_a_huge_product_is_refused_unbuilt(tmp_path):
    text = "[axes]\n" + "\n".join(f"env.V{n} = {list(range(10))}" for n in range(12))
    with pytest.raises(UsageError, match="limit is 100,000"):
        load(tmp_path, text).cells()


def test_the_order_in_which_definitions_are_found(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert find_definition() == ROOT / "matrix/default.toml"
    (tmp_path / "matrix").mkdir()
    for name in ("matrix/default.toml", "matrix.toml"):
        (tmp_path / name).touch()
        assert str(find_definition()) == name
