"""Finding GPUs. nvidia-smi is a stand-in that prints what the real one does."""

import os

import pytest

from torchmatrix.execution import gpus
from torchmatrix.execution.gpus import discover, why_none_is_usable
from torchmatrix.execution.host import detect_host
from torchmatrix.execution.trial.scheduler import Scheduler
from torchmatrix.util.errors import HarnessError

A100, T400, H100 = "NVIDIA A100-SXM4-40GB", "NVIDIA T400", "NVIDIA H100 PCIe"
LISTING = f"""\
GPU 0: {A100} (UUID: GPU-a0)
  MIG 3g.20gb     Device  0: (UUID: MIG-big)
  MIG 1g.5gb      Device  1: (UUID: MIG-small-1)
  MIG 1g.5gb      Device  2: (UUID: MIG-small-10)
GPU 1: {A100} (UUID: GPU-a1)
GPU 2: {T400} (UUID: GPU-t)
GPU 3: {H100} (UUID: GPU-h)
"""
CARDS = [
    ("GPU-a0", A100, "8.0", "Enabled"),
    ("GPU-a1", A100, "8.0", "Enabled"),
    ("GPU-t", T400, "7.5", "[N/A]"),
    ("GPU-h", H100, "9.0", "Disabled"),
]


@pytest.fixture
def install(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)

    def install(cards=CARDS, listing=LISTING, old=False):
        answers = {
            "*name": [f"{n}, {card[0]}, 550.1, {card[1]}" for n, card in enumerate(cards)],
            "-L": [listing],
        }
        if not old:
            answers["*compute_cap"] = [f"{card[0]}, {card[2]}" for card in cards]
            answers["*mig.mode.current"] = [f"{card[0]}, {card[3]}" for card in cards]
        cases = [f"{key}) echo '{chr(10).join(lines)}' ;;" for key, lines in answers.items()]
        refusal = "*) echo 'Field is not a valid field to query.'; exit 2 ;;"
        smi = tmp_path / "nvidia-smi"
        smi.write_text("\n".join(["#!/bin/sh", "case $1 in", *cases, refusal, "esac"]))
        smi.chmod(0o755)

    return install


def uuids():
    return [gpu.uuid for gpu in discover()[0]]


def test_a_gpu_in_mig_mode_offers_its_instances_and_never_itself(install):
    install(CARDS[:2])
    host = detect_host()
    assert [(gpu.uuid, gpu.name, gpu.capability) for gpu in host.gpus] == [
        ("MIG-small-1", f"{A100} MIG 1g.5gb", "8.0"),
        ("MIG-small-10", f"{A100} MIG 1g.5gb", "8.0"),
    ]
    assert [gpu.name for gpu in host.unused_gpus] == [f"{A100} MIG 3g.20gb"]


def test_whole_gpus_come_first_by_number_and_then_by_capability(install):
    install()
    assert uuids() == ["GPU-h", "GPU-t", "MIG-small-1", "MIG-small-10", "MIG-big"]
    install([*CARDS, ("GPU-t2", T400, "7.5", "[N/A]")])
    assert uuids()[:3] == ["GPU-t", "GPU-t2", "GPU-h"]


@pytest.mark.parametrize(
    ("visible", "found"),
    [
        ("2,3", ["GPU-t", "GPU-h"]),
        ("MIG-small-1", ["MIG-small-1"]),
        ("MIG-small-10, MIG-b", ["MIG-small-10", "MIG-big"]),
        ("MIG-small", []),
        ("0", ["MIG-big", "MIG-small-1", "MIG-small-10"]),
        ("GPU-a0,MIG-big", ["MIG-big", "MIG-small-1", "MIG-small-10"]),
        ("GPU-a", []),
        ("1", []),
        ("3,9,2", ["GPU-h"]),
        ("NoDevFiles", []),
        ("", []),
    ],
)
def test_only_what_a_scheduler_allows_is_found(install, monkeypatch, visible, found):
    install()
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert uuids() == found


def test_finding_none_is_explained(install, monkeypatch):
    install(CARDS[1:2])
    assert discover() == ((), "550.1")
    assert why_none_is_usable() == "GPU 0 is in MIG mode and has no instance that may be used"
    install()
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "7")
    assert "CUDA_VISIBLE_DEVICES='7' allows none" in why_none_is_usable()


def test_a_driver_that_knows_neither_mig_nor_capabilities(install):
    install(CARDS[2:], old=True)
    assert [(g.uuid, g.capability) for g in discover()[0]] == [("GPU-t", None), ("GPU-h", None)]


def test_a_lost_gpu_is_left_out(install):
    install([("[Unknown Error]", H100, "[Unknown Error]", "[Unknown Error]"), CARDS[3]])
    assert uuids() == ["GPU-h"]


def test_the_instances_of_an_old_driver_can_be_reserved(install, tmp_path):
    listing = f"GPU 0: {A100} (UUID: GPU-a0)\n  MIG 1g.5gb Device 0: (UUID: MIG-GPU-a0/7/0)"
    install(CARDS[:1], listing)
    with Scheduler(1, 1, tuple(uuids()), tmp_path).trial(0, 1, alone=False) as slot:
        assert slot.gpus == ("MIG-GPU-a0/7/0",)


def test_an_nvidia_smi_that_hangs_is_an_error_and_not_a_host_without_gpus(tmp_path, monkeypatch):
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\nexec /bin/sleep 600\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(gpus, "SMI_SECONDS", 0.1)
    with pytest.raises(HarnessError, match="nvidia-smi did not answer"):
        gpus.discover()
