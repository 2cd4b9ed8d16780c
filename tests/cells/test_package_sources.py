"""Private indexes, wheelhouses and proxies, set up as they are for pip."""

import contextlib
import json
import os
import socket

import pytest
from driver import BARE, locked, log_of
from loopback_index import LoopbackIndex, torch_options, wheel_bytes
from loopback_relay import Relay

from torchmatrix.environments.settings import Settings
from torchmatrix.environments.sources import Sources

SHOW = ("--run=python -c 'import dep; print(dep.WORD)'", *BARE, "--runtime=process")


def put(folder, name, version, code="", **options):
    folder.mkdir(exist_ok=True)
    files = {f"{name}/__init__.py": code, **options.pop("files", {})}
    content = wheel_bytes(name, version, files, **options)
    (folder / f"{name}-{version}-py3-none-any.whl").write_bytes(content)


def fetched(tm, *arguments):
    """A target makes torchmatrix read a wheel itself, beside what uv reads."""
    layers = tm.json("fetch", "--run=true", "--target=gpu=A100", *arguments)["layers"]
    return {layer["label"] for layer in layers}


@pytest.mark.parametrize("place", ["netrc", "pip", "uv"])
def test_credentials_are_found_where_pip_and_uv_keep_them(tm, index, place):
    index.add_torch("2.0.0", code=f"# {index.url}")
    index.password = "p@ss/w"
    for file in index.projects["torch"]:
        file["url"] = f"{index.url}../files/{file['filename']}"
    if place == "netrc":
        tm.env["NETRC"] = str(tm.write("../netrc", "machine 127.0.0.1 login user password p@ss/w"))
    else:
        names = ("TORCHMATRIX_INDEX", "PIP_INDEX_URL", "UV_DEFAULT_INDEX", "UV_INDEX_URL")
        tm.env |= dict.fromkeys(names, "") | {"PIP_CONFIG_FILE": os.devnull}
    if place == "pip":
        setting = f"[global]\nindex-url = {index.url.replace('//', '//user:p%40ss%2Fw@')}"
        tm.env["PIP_CONFIG_FILE"] = str(tm.write("../pip.conf", setting))
    if place == "uv":
        setting = f'[[index]]\nname = "our-own"\nurl = "{index.url}"\ndefault = true'
        tm.env["UV_CONFIG_FILE"] = str(tm.write("../uv.toml", setting))
        tm.env |= {"UV_INDEX_OUR_OWN_USERNAME": "user", "UV_INDEX_OUR_OWN_PASSWORD": "p@ss/w"}
    assert "torch 2.0.0" in fetched(tm)


def test_a_folder_serves_alone_even_offline_and_a_rebuilt_wheel_is_seen(tm):
    folder = tm.folder.parent / "wheels, ours"
    put(folder, "dep", "1.0", "WORD = 'first'")
    arguments = (*SHOW, "--requires=dep", "--index", folder)
    assert "first" in log_of(tm.result(*arguments))
    put(folder, "dep", "1.0", "WORD = 'second'")
    assert "second" in log_of(tm.result(*arguments, "--offline"))
    assert "no package 'six'" in tm.refusal("run", *arguments, "--requires=six")


def test_find_links_and_extra_indexes_add_to_the_index_unless_it_is_off(tm, index):
    folder = tm.folder.parent / "wheels"
    index.add("dep", "1.0")
    index.add("other", "1.0")
    put(folder, "dep", "2.0", requires=["other", "ours"])
    with contextlib.closing(LoopbackIndex()) as extra:
        extra.add("other", "3.0")
        extra.add("ours", "1.0")
        tm.env |= {"PIP_FIND_LINKS": f"{folder}.absent {folder}", "PIP_EXTRA_INDEX_URL": extra.url}
        assert {"dep 2.0", "other 3.0", "ours 1.0"} <= fetched(tm, *BARE, "--requires=dep")
    (cell,) = tm.cells(*BARE, "--requires=dep>1", "--offline")
    assert locked(cell) == {"dep": "2.0", "other": "3.0", "ours": "1.0"}
    index.asked.clear()
    tm.env |= {"TORCHMATRIX_INDEX": "", "PIP_INDEX_URL": index.url, "PIP_NO_INDEX": "1"}
    (cell,) = tm.cells(*BARE, "--requires=dep")
    assert (cell["status"], index.asked) == ("incompatible", [])


def test_another_build_in_a_wheelhouse_is_not_taken_for_the_release(tm, index):
    index.add_torch("2.0.0")
    folder = tm.folder.parent / "wheels"
    put(folder, "torch", "2.0.0+cu118", **torch_options("2.0.0+cu118", "11.8", "0" * 40))
    tm.env["PIP_FIND_LINKS"] = str(folder)
    assert locked(tm.cells("-atorch=2.0.0")[0])["torch"] == "2.0.0"
    for name in ("numpy", "setuptools"):
        put(folder, name, "1.0")
    (cell,) = tm.cells("-atorch=2.0.0", "--index", folder, "--target=gpu=A100")
    assert (locked(cell)["torch"], cell["predictions"][0]["cuda"]) == ("2.0.0+cu118", "11.8")


@pytest.mark.parametrize("variable", ["http_proxy", "PIP_PROXY"])
def test_everything_goes_through_a_proxy_unless_it_is_exempt(tm, index, variable):
    index.add_torch("2.0.0", code=f"# {index.url}")
    index.add("dep", "1.0")
    server = index.url.rsplit("/", 3)[0]

    def route(url):
        return url if url.startswith(server) else None

    with contextlib.closing(Relay(route, "me:hunter2", "Proxy-Authorization")) as proxy:
        tm.env |= {variable: f"http://me:hunter2@{proxy.address}", "no_proxy": "", "NO_PROXY": ""}
        assert "torch 2.0.0" in fetched(tm)
    assert len(proxy.asked) == len(index.asked) > 0
    message = tm.refusal("plan", "--run=true", *BARE, "--requires=dep", code=3)
    assert ("through the proxy" in message, "hunter2" in message) == (True, False)
    tm.env["no_proxy"] = tm.env["NO_PROXY"] = "127.0.0.1"
    assert locked(tm.cells(*BARE, "--requires=dep")[0]) == {"dep": "1.0"}


@pytest.mark.parametrize(
    "condarc",
    [
        "custom_channels: {{conda-forge: '{good}'}}",
        "mirrored_channels: {{conda-forge: ['{dead}/conda-forge', '{good}/conda-forge']}}",
        "channel_alias: {dead}\nproxy_servers: {{http: '{good}'}}",
    ],
)
def test_condas_mirrors_and_proxy_are_used(index, tmp_path, monkeypatch, condarc):
    record = {"name": "python", "version": "3.99.0", "build": "0", "build_number": 0, "depends": []}
    index.files["linux-64"] = json.dumps({"packages": {"python-3.99.0-0.tar.bz2": record}}).encode()
    index.files["noarch"] = b'{"packages": {}}'

    def route(target):
        *_, channel, subdir, name = target.split("/")
        return index.url + subdir if (channel, name) == ("conda-forge", "repodata.json") else None

    with contextlib.closing(Relay(route)) as mirror, socket.socket() as unlistened:
        unlistened.bind(("127.0.0.1", 0))
        dead = f"http://127.0.0.1:{unlistened.getsockname()[1]}"
        (tmp_path / "rc").write_text(condarc.format(good=f"http://{mirror.address}", dead=dead))
        for name, value in (("CONDARC", str(tmp_path / "rc")), ("no_proxy", ""), ("NO_PROXY", "")):
            monkeypatch.setenv(name, value)
        pythons = Sources.open(Settings(tmp_path, index.url)).conda.builds("python")
    assert list(map(str, pythons)) == ["3.99.0"]
