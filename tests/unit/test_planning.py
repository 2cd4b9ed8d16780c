"""Which jobs the planner makes of a matrix, with stand-ins for the index and the resolver."""

from pathlib import Path

import pytest
from packaging.version import Version
from stand_in_sources import release, sources_with

from torchmatrix import axes
from torchmatrix.definition.matrix import Cell, Matrix
from torchmatrix.definition.requires import Requires
from torchmatrix.definition.rules import Rule
from torchmatrix.definition.workload import Workload
from torchmatrix.environments.resolve.given_lists import GivenLists
from torchmatrix.environments.resolve.hardware import Hardware
from torchmatrix.environments.resolve.planner import Planner
from torchmatrix.environments.resolve.recipe import Recipe
from torchmatrix.environments.sources.glibc import Glibc
from torchmatrix.model.lock import Lock, Locked
from torchmatrix.util.errors import Incompatible, Untestable, UsageError

PACKAGES = {
    "torch": [
        *map(release, ("2.3.0", "2.3.1", "2.4.0", "2.4.1", "2.5.0", "2.5.1", "2.6.0rc1")),
        release("2.5.2", yanked=True),
    ],
    "einops": [release("0.7.0"), release("0.8.0")],
}


def lock_of(torch, python="3.11.9", cuda=None):
    packages = (Locked("torch", torch, f"torch-{torch}.whl", ""),)
    return Lock(python, 28, packages, "2024-01-08", "", cuda=cuda)


class Stacks:
    """Resolves torch 2.3 to Python 3.10 and the rest to 3.11, and records what it is asked."""

    def __init__(self, replay=None, refused=()):
        self.replay = replay
        self.refused = refused
        self.asked = []
        self.lists = GivenLists()

    def resolve(self, wanted, glibcs):
        self.asked.append((wanted, glibcs))
        torch, cuda = wanted.values["torch"], wanted.values.get("cuda")
        if torch in self.refused:
            return dict.fromkeys(glibcs, Incompatible("no-wheel", f"torch {torch} has no wheel"))
        python = wanted.values.get("python", "3.10.14" if torch.startswith("2.3") else "3.11.9")
        lock = self.replay or lock_of(torch, python, cuda)
        return {g: Recipe(Glibc(Version(self.glibc_version(g)), ""), [], lock) for g in glibcs}

    def glibc_version(self, value):
        return value or "2.28"

    def torches(self):
        return sorted(wanted.values["torch"] for wanted, _ in self.asked)


@pytest.fixture
def stacks():
    return Stacks()


def workload(name="smoke", command="true", **more):
    return Workload(name, tuple(command.split()), Path(), **more)


def plan(named, *workloads, stacks=None, hardware=None, only_cell=None, sources=None, **more):
    """Return the jobs of a matrix. The values of each axis are separated by spaces."""
    values = {axis: tuple(text.split()) for axis, text in named.items()}
    matrix = Matrix(values, workloads or (workload(),), **more)
    planner = Planner(
        sources or sources_with(PACKAGES), stacks or Stacks(), hardware or Hardware(0)
    )
    return planner.plan(matrix, only_cell)[0]


def table(jobs, *columns):
    """Return one line for each job, with "-" for an axis that it does not have."""
    rows = ({**job.stack, "workload": job.workload.name} for job in jobs)
    return [" ".join(row.get(column, "-") for column in columns) for row in rows]


def rule(*workloads, **patterns):
    return Rule({axis: (pattern,) for axis, pattern in patterns.items()}, workloads)


def test_jobs_are_the_product_of_axes_and_workloads_in_the_order_given():
    jobs = plan({"torch": "2.5.1 2.4.0", "python": "3.12 3.10"}, workload("b"), workload("a"))
    assert table(jobs, "torch", "python", "workload") == [
        f"{torch} {python} {name}"
        for torch in ("2.5.1", "2.4.0")
        for python in ("3.12.4", "3.10.14")
        for name in "ba"
    ]


@pytest.mark.parametrize(
    ("spelled", "versions"),
    [
        ("2.4", ["2.4.1"]),
        ("==2.4", ["2.4.0"]),
        ("latest", ["2.5.1"]),
        (">=2.4", ["2.4.1", "2.5.1"]),
        (">=2.3,<2.4.1", ["2.3.1", "2.4.0"]),
        ("2.5.2", ["2.5.2"]),
        ("2.6.0rc1", ["2.6.0rc1"]),
    ],
)
def test_a_value_becomes_versions_and_the_job_keeps_its_spelling(spelled, versions):
    jobs = plan({"torch": spelled})
    assert table(jobs, "torch") == versions
    assert all(job.asked == {"torch": spelled} for job in jobs)


def test_a_matrix_without_axes_has_the_latest_torch():
    (job,) = plan({})
    assert (job.asked, job.stack) == ({}, {"torch": "2.5.1", "python": "3.11.9", "glibc": "2.28"})


def test_a_local_label_names_the_cuda():
    (job,) = plan({"torch": "2.5.1+cu124"})
    assert job.wanted.values == {"torch": "2.5.1", "cuda": "12.4"}


def test_a_stack_is_resolved_once_for_all_its_glibcs_settings_and_workloads(stacks):
    named = {"torch": "2.5.1", "glibc": "2.17 2.34", "env.MODE": "a b"}
    jobs = plan(named, workload("a"), workload("b"), stacks=stacks)
    assert table(jobs, "glibc") == ["2.17"] * 4 + ["2.34"] * 4
    assert [(w.values, g) for w, g in stacks.asked] == [({"torch": "2.5.1"}, {"2.17", "2.34"})]


def test_workloads_with_different_requirements_are_resolved_apart(stacks):
    plan({}, workload("a"), workload("b", requires=Requires(("einops",))), stacks=stacks)
    assert sorted(wanted.requires.packages for wanted, _ in stacks.asked) == [(), ("einops",)]


def test_the_date_and_the_python_of_the_matrix_reach_the_resolver(stacks):
    plan({}, stacks=stacks, as_of="2024-06-30", python_near=9)
    assert [(w.as_of, w.python_near) for w, _ in stacks.asked] == [("2024-06-30", 9)]


def test_a_stack_that_does_not_install_is_still_a_job():
    refused, fine = plan({"torch": "2.4 2.5"}, stacks=Stacks(refused=["2.4.1"]))
    assert (refused.outcome.kind, refused.stack) == (
        "no-wheel",
        {"torch": "2.4.1", "glibc": "2.28"},
    )
    assert isinstance(fine.outcome, Recipe)


def test_included_cells_come_after_the_product_and_may_name_their_workloads():
    include = (Cell({"torch": "2.3"}, True, ("b",)),)
    jobs = plan({"torch": "2.5"}, workload("a"), workload("b"), include=include)
    assert table(jobs, "torch", "workload") == ["2.5.1 a", "2.5.1 b", "2.3.1 b"]


def test_included_cells_without_axes_are_the_whole_matrix():
    assert table(plan({}, include=(Cell({"torch": "2.3"}, True),)), "torch") == ["2.3.1"]


@pytest.mark.parametrize("workloads", [(), ("smoke",)])
def test_a_cell_of_the_product_that_is_also_included_runs_once(workloads):
    jobs = plan({"torch": "2.4 2.5"}, include=(Cell({"torch": "2.5"}, True, workloads),))
    assert table(jobs, "torch") == ["2.4.1", "2.5.1"]


def test_an_included_cell_is_never_excluded():
    include = (Cell({"torch": "2.3"}, True),)
    jobs = plan({"torch": "2.4 2.5"}, include=include, exclude=(rule(torch="<2.5"),))
    assert table(jobs, "torch") == ["2.5.1", "2.3.1"]


@pytest.mark.parametrize("spelled", ["2.4.1 2.5.1", "2.4 2.5", ">=2.4"])
def test_a_version_that_is_excluded_is_not_resolved(stacks, spelled):
    jobs = plan({"torch": spelled}, stacks=stacks, exclude=(rule(torch="<2.5"),))
    assert table(jobs, "torch") == stacks.torches() == ["2.5.1"]


def test_an_exclude_is_compared_with_the_patch_that_a_minor_stands_for():
    assert table(plan({"torch": "2.4"}, exclude=(rule(torch="<2.4.1"),)), "torch") == ["2.4.1"]
    assert plan({"torch": "2.4"}, exclude=(rule(torch=">=2.4.1"),)) == []


def test_an_exclude_of_what_only_resolving_decides_applies_afterwards(stacks):
    jobs = plan({"torch": "2.3 2.5"}, stacks=stacks, exclude=(rule(python="3.10"),))
    assert (table(jobs, "torch"), stacks.torches()) == (["2.5.1"], ["2.3.1", "2.5.1"])


def test_an_exclude_needs_all_its_axes_and_its_workload_to_match():
    named = {"torch": "2.4 2.5", "python": "3.9 3.12"}
    exclude = (rule("a", torch="2.4", python="3.12"),)
    everything, kept = (
        set(table(plan(named, workload("a"), workload("b"), **more), "torch", "python", "workload"))
        for more in ({}, {"exclude": exclude})
    )
    assert everything - kept == {"2.4.1 3.12.4 a"}


def test_the_params_of_a_workload_multiply_only_its_own_jobs():
    train = workload("train", "t {size} {dtype}", params={"size": ("1", "2"), "dtype": ("a", "b")})
    commands = [" ".join(job.argv) for job in plan({}, train, workload())]
    assert commands == ["t 1 a", "t 1 b", "t 2 a", "t 2 b", "true"]


def test_a_param_axis_replaces_the_values_of_a_workload_and_skips_one_without_it():
    train = workload("train", "t {size}", params={"size": ("1", "2")})
    jobs = plan({"param.size": "8 16"}, train, workload())
    assert [(job.workload.name, job.asked) for job in jobs] == [
        ("train", {"param.size": "8"}),
        ("smoke", {}),
        ("train", {"param.size": "16"}),
    ]


def test_a_workload_runs_only_in_cells_that_have_what_it_needs():
    jobs = plan({"pkg.einops": "none 0.8"}, workload(), workload("needy", needs=("pkg.einops",)))
    assert table(jobs, "pkg.einops", "workload") == ["none smoke", "0.8.0 smoke", "0.8.0 needy"]


def test_only_the_named_cell_is_resolved(stacks):
    jobs = plan({"torch": "2.4 2.5"}, stacks=stacks, only_cell=axes.label({"torch": "2.4"}))
    assert table(jobs, "torch") == stacks.torches() == ["2.4.1"]


def test_a_named_cell_is_resolved_with_the_glibcs_that_share_its_lock(stacks):
    jobs = plan({"glibc": "2.17 2.34"}, stacks=stacks, only_cell=axes.label({"glibc": "2.34"}))
    assert (table(jobs, "glibc"), stacks.asked[0][1]) == (["2.34"], {"2.17", "2.34"})


@pytest.mark.parametrize(
    ("named", "of_workload", "message"),
    [
        ({"torch": "2.5 2.2"}, {}, "there is no torch 2.2 on the index"),
        ({"python": "3.11 3.7"}, {}, "there is no python 3.7"),
        ({"glibc": "2.28 2.30"}, {}, "glibc 2.30 has no source"),
        ({"torch": "2.5.1+cu124", "cuda": "12.1"}, {}, "contradicts cuda=12.1"),
        ({"partition": "debug"}, {}, "needs a cluster"),
        ({}, {"needs": ("apex",)}, "smoke needs apex, and no cell has it"),
        ({}, {"requires": Requires(("absent",))}, "the index has no package 'absent'"),
        ({}, {"requires": Requires(("einops>1",))}, "no release on the index satisfies einops>1"),
    ],
)
def test_wrong_usage_is_refused_before_anything_is_resolved(stacks, named, of_workload, message):
    with pytest.raises(UsageError, match=message):
        plan(named, workload(**of_workload), stacks=stacks)
    assert stacks.asked == []


def test_a_cell_that_does_not_exist_is_refused():
    with pytest.raises(UsageError, match="there is no cell"):
        plan({"torch": "2.5"}, only_cell=axes.label({"torch": "2.4"}))


def test_the_limit_on_cells_counts_the_versions_in_a_range(monkeypatch):
    monkeypatch.setattr("torchmatrix.definition.matrix.MAX_CELLS", 5)
    with pytest.raises(UsageError, match="the matrix has 6 cells"):
        plan({"torch": ">=2.3", "python": "3.10 3.11"})


def test_the_index_is_read_afresh_before_a_requirement_is_refused():
    sources = sources_with(PACKAGES)
    sources.index.unseen["einops"] = [release("0.9.0")]
    assert plan({}, workload(requires=Requires(("einops>=0.9",))), sources=sources)


@pytest.mark.parametrize("named", [{}, {"torch": "latest"}, {"torch": "2.4"}, {"torch": ">=2.3"}])
def test_a_lock_decides_the_version_of_an_axis_that_allows_it(named):
    stacks = Stacks(replay=lock_of("2.4.0"))
    plan(named, stacks=stacks)
    assert stacks.torches() == ["2.4.0"]


@pytest.mark.parametrize(
    ("axis", "value", "locked"),
    [
        ("torch", "2.5", "2.4.0"),
        ("torch", ">2.4.0", "2.4.0"),
        ("torch", "none", "2.4.0"),
        ("python", "3.12", "3.11.9"),
        ("pkg.einops", "0.8", "none"),
    ],
)
def test_an_axis_that_contradicts_the_lock_is_refused(axis, value, locked):
    lock = lock_of("2.4.0")
    with pytest.raises(UsageError) as refusal:
        plan({axis: value}, stacks=Stacks(replay=lock))
    assert refusal.value.message == f"{axis}={value} contradicts lock {lock.id}, which has {locked}"


def test_a_lock_leaves_the_glibc_free():
    jobs = plan({"glibc": ">=2.28"}, stacks=Stacks(replay=lock_of("2.4.0")))
    assert table(jobs, "glibc") == ["2.28", "2.34"]


@pytest.mark.parametrize(
    ("named", "needed", "hardware", "reason"),
    [
        ({}, 2, Hardware(1), "it needs 2 GPUs, and this host has 1"),
        ({}, 0, Hardware(0, "gpu"), "it needs 1 GPU, and this host has 0"),
        ({}, 1, Hardware(4, "cpu"), "it needs 1 GPU, and --device is cpu"),
        ({}, 2, Hardware(4, mig=True), "it needs 2 GPUs, and this host has MIG instances"),
        ({"gpus": "1"}, 2, Hardware(4), "it needs 2 GPUs, and the cell has 1"),
        ({"gpus": "8"}, 0, Hardware(4), "it needs 8 GPUs, and this host has 4"),
    ],
)
def test_a_job_with_too_few_gpus_is_untestable(named, needed, hardware, reason):
    (job,) = plan(named, workload(gpus=needed), hardware=hardware)
    assert (type(job.outcome), job.outcome.kind) == (Untestable, "no-gpu")
    assert job.outcome.reason.startswith(reason)


def test_a_job_with_just_enough_gpus_is_planned():
    (job,) = plan({}, workload(gpus=2), hardware=Hardware(2))
    assert isinstance(job.outcome, Recipe)


def test_a_lack_of_gpus_does_not_hide_that_a_stack_is_incompatible():
    (job,) = plan({}, workload(gpus=1), stacks=Stacks(refused=["2.5.1"]))
    assert job.outcome.kind == "no-wheel"


@pytest.mark.parametrize("gpus", [0, 1])
def test_a_cpu_build_is_incompatible_with_a_gpu_workload_on_any_host(gpus):
    needy, plain = plan({"cuda": "cpu"}, workload("a", gpus=1), workload(), hardware=Hardware(gpus))
    assert (type(needy.outcome), needy.outcome.kind) == (Incompatible, "cpu-build")
    assert isinstance(plain.outcome, Recipe)


@pytest.mark.parametrize(("gpus", "fetched"), [(0, False), (1, True)])
def test_an_image_is_fetched_only_for_a_job_that_can_run(stacks, gpus, fetched):
    named = {"torch": "2.5", "image": "base:1"}
    plan(named, workload(gpus=1), stacks=stacks, hardware=Hardware(gpus))
    assert [wanted.fetch for wanted, _ in stacks.asked] == [fetched]
