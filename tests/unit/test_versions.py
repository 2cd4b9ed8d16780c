import pytest
from packaging.version import Version

from torchmatrix.environments.resolve.versions import nearest, select
from torchmatrix.environments.resolve.wheels import best_wheel

KNOWN = [
    Version(v) for v in ["1.13.1", "2.0", "2.0.1", "2.1.0", "2.1.2", "2.1.3", "2.10.0", "2.11.0rc1"]
]


@pytest.mark.parametrize(
    ("pattern", "chosen"),
    [
        ("2.1", "2.1.2"),
        ("2.1.0", "2.1.0"),
        ("2.1.3", "2.1.3"),
        ("2.0", "2.0.1"),
        ("==2.0", "2.0"),
        ("2", "2.10.0"),
        ("latest", "2.10.0"),
        ("2.11.0rc1", "2.11.0rc1"),
        (">=2,<2.11", "2.0.1 2.1.2 2.10.0"),
        ("2.2", ""),
    ],
)
def test_select(pattern, chosen):
    assert " ".join(map(str, select(pattern, KNOWN, yanked=[Version("2.1.3")]))) == chosen


def test_nearest_names_both_neighbours():
    assert nearest("2.5", KNOWN) == "nearest: 2.1.3 and 2.10.0"
    assert nearest("0.4", KNOWN) == "nearest: 1.13.1"


def test_the_best_wheel_has_the_highest_build_tag_that_fits():
    names = [
        "t-1-cp311-cp311-manylinux1_x86_64.whl",
        "t-1-cp311-cp311-manylinux_2_28_x86_64.whl",
        "t-1-3-cp311-cp311-manylinux_2_28_x86_64.whl",
        "t-1-cp311-cp311-musllinux_1_2_x86_64.whl",
    ]
    assert best_wheel(names, Version("3.11.1"), 28) == names[2]
    assert best_wheel(names, Version("3.11.1"), 17) == names[0]
    assert best_wheel(names, Version("3.12.1"), 28) is None
