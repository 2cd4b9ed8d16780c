import os
import shutil
import types
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from torchmatrix.environments.layers.cache import Layer, LayerCache
from torchmatrix.environments.layers.paths import free_shebangs
from torchmatrix.util.errors import DiskFullError
from torchmatrix.util.units import MIB
from torchmatrix.util.workspace import sweep, workspace


def layer(name, needs=()):
    return Layer(name, name, lambda root, _: (root / "f").write_bytes(os.urandom(MIB)), needs=needs)


def filled(folder, layers, budget=None):
    cache = LayerCache(folder, budget)
    for age, each in enumerate(layers):
        os.utime(cache.build(each).parent / "layer.json", (age, age))
    return cache


def names(cache):
    return sorted(entry.name for entry in cache.entries())


def test_the_least_recently_used_goes_first(tmp_path):
    cache = filled(tmp_path, map(layer, "abc"), budget=int(3.5 * MIB))
    with ExitStack() as lease:
        cache.hold(layer("a"), lease)
    assert cache.make_room(MIB)
    assert names(cache) == ["a", "c"]


def test_a_layer_in_use_is_never_evicted(tmp_path):
    cache = filled(tmp_path, map(layer, "ab"), budget=0)
    with ExitStack() as lease:
        cache.hold(layer("a"), lease)
        assert not LayerCache(tmp_path, 0).make_room(MIB)
        assert names(cache) == ["a"]
    assert [entry.name for entry in cache.trim(0)] == ["a"]


def test_what_links_to_a_layer_goes_with_it_or_keeps_it(tmp_path):
    union = layer("union", needs=("wheel",))
    cache = filled(tmp_path, [layer("wheel"), layer("other"), union])
    with ExitStack() as lease:
        cache.hold(union, lease)
        assert [entry.name for entry in cache.trim(int(2.5 * MIB))] == ["other"]
    assert [entry.name for entry in cache.trim(int(1.5 * MIB))] == ["union", "wheel"]


@pytest.mark.parametrize("total", [400 * MIB, 100_000 * MIB])
def test_the_default_budget_follows_the_free_space(tmp_path, monkeypatch, total):
    cache = filled(tmp_path, [layer("a")])
    disk = types.SimpleNamespace(total=total, free=300 * MIB)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: disk)
    assert cache.budget() == pytest.approx(0.8 * (cache.size() + 300 * MIB))
    with pytest.raises(DiskFullError, match="301 MiB"):
        cache.check_disk(301 * MIB)


def test_a_failed_build_leaves_nothing(tmp_path):
    def build(root, _):
        (root / "half").touch()
        raise RuntimeError

    cache = LayerCache(tmp_path)
    with pytest.raises(RuntimeError):
        cache.build(Layer("a", "a", build))
    assert not list(tmp_path.rglob("half"))
    assert not cache.has(layer("a"))


def test_many_askers_build_once(tmp_path):
    built = []
    once = Layer("a", "a", lambda root, _: built.append(root))
    with ThreadPoolExecutor(8) as pool:
        paths = set(pool.map(lambda _: LayerCache(tmp_path).build(once), range(8)))
    assert (len(built), len(paths)) == (1, 1)


def test_a_sweep_spares_living_workspaces(tmp_path):
    with workspace(tmp_path) as living:
        (living / "work").touch()
        shutil.copytree(living, living.with_name("dead"))
        sweep(tmp_path)
        assert list(living.parent.iterdir()) == [living]


@pytest.mark.parametrize(
    ("first", "freed"),
    [
        ("#!/opt/x/bin/python3.11", "#!/usr/bin/env python"),
        ("#!/bin/sh\n'''exec' '/a b/python' \"$0\" \"$@\"\n' '''", "#!/usr/bin/env python"),
        ("#!/cell/python/bin/bash", "#!/usr/bin/env bash"),
        ("#!/bin/sh -e", "#!/bin/sh -e"),
        ("#!/usr/bin/perl", "#!/usr/bin/perl"),
    ],
)
def test_shebangs_name_no_path_of_the_build(tmp_path, first, freed):
    (tmp_path / "script").write_text(f"{first}\nbody\n")
    free_shebangs(tmp_path)
    assert (tmp_path / "script").read_text() == f"{freed}\nbody\n"


def test_what_a_fetch_needs_is_spared(tmp_path):
    cache = filled(tmp_path, map(layer, "abc"), budget=0)
    cache.spare([layer("a")])
    assert not cache.make_room(MIB)
    assert names(cache) == ["a"]


def test_offline_only_what_can_be_made_again_is_evicted(tmp_path):
    filled(tmp_path, [layer("wheel"), layer("union", needs=("wheel",))])
    cache = LayerCache(tmp_path, 0, offline=True)
    assert not cache.make_room(MIB)
    assert names(cache) == ["wheel"]
