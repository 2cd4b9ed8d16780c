"""Input as people write it gives the cell that clean input does."""

import pytest

CLEAN = """
[axes]
torch = ["2.5.1"]
cuda = ["12.4"]
glibc = ["2.28"]
memory = ["2G"]
[[expect]]
workload = ["w"]
kind = ["hang"]
[workloads.w]
run = "true"
mounts = ["data"]
repeat = 2
"""
SPELLINGS = {
    "a BOM and CRLF": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "other case": lambda text: text.title().replace("W]", "w]").replace('"W"', '"w"'),
    "v2.5.1": lambda text: text.replace("2.5.1", "v2.5.1"),
    "2.5.1+cu124": lambda text: text.replace('2.5.1"]\ncuda = ["12.4', "2.5.1+cu124"),
    "cu124": lambda text: text.replace("12.4", "cu124"),
    "pytorch": lambda text: text.replace("torch", "pytorch"),
    "2g": lambda text: text.replace("2G", "2g"),
    "2 GiB": lambda text: text.replace("2G", "2 GiB"),
    "single values": lambda text: text.replace('["', '"').replace('"]', '"'),
    "a number in quotes": lambda text: text.replace("= 2", '= "2"'),
    "spaces and accents": lambda text: text.replace("data", "mes données"),
}
STACK_FILES = (
    '\ufeff[Stack]\r\nPyTorch = "v2.5.1"\r\nCUDA = "cu124"\r\nGLIBC = "2.28"\r\n',
    '[stack]\ntorch = "2.5.1+cu124"\nglibc = 2.28\n',
    '{"stack": {"pytorch": "2.5.1", "cuda": 12.4, "glibc": "rocky8"}}',
)


@pytest.fixture
def planned(tm, index):
    index.add_torch("2.5.1", tag="cp311-cp311-manylinux2014_x86_64")
    for name in ("data", "Data", "mes données"):
        (tm.folder / name).mkdir()

    def cell(text, *flags):
        (tm.folder / "ma défn.toml").write_bytes(text.encode())
        (only,) = tm.json("plan", *flags, "ma défn.toml")["cells"]
        return only["stack"], only["lock"], only["workloads"]

    return cell


def test_definitions(planned):
    clean = planned(CLEAN, "-c")
    assert {"torch": "2.5.1", "cuda": "12.4", "memory": "2G"}.items() <= clean[0].items()
    for name, respell in SPELLINGS.items():
        assert respell(CLEAN) != CLEAN
        assert planned(respell(CLEAN), "-c") == clean, name


def test_stack_files(planned):
    flags = ("--run=true", "-a")
    clean = planned('[stack]\ntorch = "2.5.1"\ncuda = "12.4"\nglibc = "2.28"\n', *flags)
    assert (clean[0]["torch"], clean[0]["cuda"]) == ("2.5.1", "12.4")
    assert [planned(text, *flags) for text in STACK_FILES] == [clean] * len(STACK_FILES)


MANY = str([str(number) for number in range(400)])


@pytest.mark.parametrize(
    "text",
    [
        f"[axes]\nenv.A = {MANY}\nenv.B = {MANY}",
        f"[[include]]\nenv.A = {MANY}\nenv.B = {MANY}",
        f"params.a = {MANY}\n[axes]\nenv.B = {MANY}",
    ],
    ids=["axes", "include", "params"],
)
def test_a_matrix_past_the_limit_is_refused_before_the_index_is_asked(tm, index, text):
    tm.write("matrix.toml", f"[workloads.w]\nrun = 'echo {{a}}'\n{text}")
    assert "160,000 cells, and the limit is 100,000" in tm.refusal("run")
    assert index.asked == []
