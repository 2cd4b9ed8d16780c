"""What a release offered to other programs is still there."""

import importlib
import importlib.util
import json

import interface
import pytest
from driver import ROOT

SAVED = sorted((ROOT / "tests/cases/released").glob("*.json"))


@pytest.fixture(params=SAVED, ids=lambda path: path.stem)
def released(request):
    return json.loads(request.param.read_text())


def accepts(now, then):
    """Whether each call that fitted the parameters of then fits those of now."""
    positional = [name for name in then if not name.startswith("*")]
    in_place = all(new in (old, f"{old}?") for old, new in zip(positional, now, strict=False))
    kept = all(old in now or f"{old}?" in now for old in then)
    return in_place and kept and all(new in then or new.endswith("?") for new in now)


def test_a_changed_signature_is_noticed():
    assert accepts(["a", "b?", "c?"], ["a", "b"])
    changed = (["b", "a"], ["a"], ["a", "b?", "c"], ["a", "c?", "b?"], ["a", "b"])
    assert not any(accepts(now, ["a", "b?"]) for now in changed)


def test_every_module_path_still_imports(released):
    for name in released["modules"]:
        # The scripts of a cell start their work when they are imported.
        load = importlib.util.find_spec if ".incell." in name else importlib.import_module
        assert load(name), name
    with pytest.raises(ModuleNotFoundError):
        importlib.import_module("torchmatrix.spec.absent")


def test_an_old_path_gives_the_very_same_objects():
    old, new = (importlib.import_module(f"torchmatrix.{n}") for n in ("errors", "util.errors"))
    assert old.UsageError is new.UsageError


def test_every_name_keeps_its_signature(released):
    broken = []
    for place, then in released["names"].items():
        module, _, name = place.rpartition(".")
        now = interface.members(getattr(importlib.import_module(module), name))
        broken += [(place, m) for m in then if m not in now or not accepts(now[m], then[m])]
    assert broken == []


def test_every_flag_and_route_is_still_there(released):
    flags = interface.flags()
    for command, then in released["flags"].items():
        assert set(then) <= set(flags[command]), command
    assert set(released["routes"]) <= set(interface.routes())
