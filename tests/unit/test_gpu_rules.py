import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st
from packaging.version import Version

from torchmatrix.analysis.preflight import rules
from torchmatrix.definition.target import parse_target
from torchmatrix.environments.resolve.cover import pairwise
from torchmatrix.execution.runtimes.docker_gpus import device_request
from torchmatrix.util.errors import UsageError


@pytest.mark.parametrize(
    ("archs", "capability", "prediction"),
    [
        ("sm_80", "8.6", "compatible"),
        ("sm_86", "8.0", "incompatible"),
        ("sm_80 sm_86", "9.0", "incompatible"),
        ("sm_100", "10.3", "compatible"),
        ("sm_100", "12.0", "incompatible"),
        ("sm_100a", "10.3", "incompatible"),
        ("sm_75 compute_50", "9.0", "caution"),
        ("compute_90", "8.9", "incompatible"),
        ("compute_90a", "10.0", "incompatible"),
    ],
)
def test_kernels(archs, capability, prediction):
    assert rules.kernels(archs.split(), Version(capability), "it").prediction == prediction


@pytest.mark.parametrize(
    ("cuda", "driver", "prediction"),
    [
        ("10.2", "418.87", "incompatible"),
        ("12.4", "525.60.12", "incompatible"),
        ("12.4", "525", "caution"),
        ("12.4", "550.54.14", "compatible"),
        ("12.2", "535", "caution"),
        ("13.0", "575", "incompatible"),
        ("13.9", "580", "caution"),
        ("14.0", "700", "unknown"),
    ],
)
def test_drivers(cuda, driver, prediction):
    assert rules.driver(cuda, Version(driver)).prediction == prediction


def test_a_driver_that_dropped_the_gpu_or_came_before_it():
    assert rules.driver_for_gpu(Version("10.0"), Version("535"), "it").prediction == "incompatible"
    assert rules.driver_for_gpu(Version("7.0"), Version("590"), "it").prediction == "incompatible"
    assert rules.driver_for_gpu(Version("7.0"), Version("580.9"), "it") is None


@pytest.mark.parametrize(
    ("gpu", "capability"),
    [
        ("NVIDIA A100-SXM4-80GB", "8.0"),
        ("a10", "8.6"),
        ("NVIDIA GeForce RTX 4090", "8.9"),
        ("rtx4090", "8.9"),
        ("Tesla V100-PCIE-32GB", "7.0"),
        ("sm_120", "12.0"),
        ("8.6", "8.6"),
    ],
)
def test_gpus_as_people_name_them(gpu, capability):
    assert parse_target("t", {"gpu": gpu}).capability == Version(capability)


@pytest.mark.parametrize(
    "entry", [{}, {"gpu": "A7000"}, {"driver": "12.4"}, {"glibc": "host"}, {"cuda": "12"}]
)
def test_targets_that_are_refused(entry):
    with pytest.raises(UsageError):
        parse_target("t", entry)


def test_gpus_are_requested_by_uuid_in_the_form_that_the_engine_knows():
    classic = device_request(["GPU-a"], {})
    assert (classic.device_ids, classic.capabilities, classic.count) == (["GPU-a"], [["gpu"]], 0)
    for info in ({"DiscoveredDevices": [{"ID": "nvidia.com/gpu=GPU-a"}]}, {"BuildahVersion": "1"}):
        cdi = device_request(["GPU-a"], info)
        assert (cdi.driver, cdi.device_ids) == ("cdi", ["nvidia.com/gpu=GPU-a"])


ITEM = st.tuples(st.sampled_from("abcd"), st.sampled_from("012"))


@given(
    st.lists(st.integers(2, 3), min_size=2, max_size=4),
    st.lists(st.lists(ITEM, min_size=1, max_size=3).map(dict), max_size=4),
)
def test_a_cover_has_every_possible_pair_and_no_impossible_cell(sizes, conflicts):
    values = itertools.product(*("012"[:size] for size in sizes))
    points = [dict(zip("abcd", point, strict=False)) for point in values]

    def obstacle(point):
        return next((c for c in conflicts if c.items() <= point.items()), None)

    def pairs(some):
        return {pair for point in some for pair in itertools.combinations(point.items(), 2)}

    cover = pairwise(points, obstacle)
    chosen = [points[position] for position in cover.chosen]
    assert not any(map(obstacle, chosen))
    assert pairs(chosen) == pairs(point for point in points if not obstacle(point))
    assert cover.covered + cover.impossible == len(pairs(points))
