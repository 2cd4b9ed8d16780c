"""What is asked of engines that are not here. The SDK is real, and the engine is a stand-in."""

import hashlib
import http.server
import json
import threading
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest

from torchmatrix.environments.layers.builder import CellLayers
from torchmatrix.execution.runtimes import container, engine, infiniband
from torchmatrix.execution.runtimes.docker import DockerRuntime
from torchmatrix.execution.runtimes.interface import Conditions, Launch
from torchmatrix.util.errors import EngineError, Incompatible

# The start of runc's complaints, as Docker passes them on.
RUNC = (
    "failed to create task for container: failed to create shim task: OCI runtime create failed: "
    "runc create failed: unable to start container process: error during container init: "
)


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        state = {"ExitCode": 0, "OOMKilled": False}
        answers = {
            "/version": {"ApiVersion": "1.44"},
            "/v1.44/info": self.server.info,
            "/v1.44/containers/json": [],
            "/v1.44/images/json": [{"RepoTags": self.server.tags}],
        }
        self.answer(200, answers.get(urlsplit(self.path).path, {"Id": "one", "State": state}))

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if "/create" in self.path:
            self.server.created.append(json.loads(body)["HostConfig"])
        refusal = "/start" in self.path and self.server.refusal(self.server.created[-1])
        self.answer(500 if refusal else 200, {"message": refusal, "Id": "one"})

    def do_DELETE(self):
        self.server.removed.append(urlsplit(self.path).path.split("/", 3)[3])
        self.answer(200, {})

    def answer(self, code, document):
        self.send_response(code)
        self.end_headers()
        self.wfile.write(json.dumps(document).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def served(monkeypatch, tmp_path):
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        vars(server).update(info={}, tags=[], created=[], removed=[], notes=[])
        server.refusal = lambda config: None
        server.address = f"tcp://127.0.0.1:{server.server_port}"
        monkeypatch.setenv("DOCKER_HOST", server.address)
        monkeypatch.setattr(infiniband, "FOLDER", tmp_path / "infiniband")
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.fixture
def launch(served, tmp_path):
    """Give a function that starts a cell once for each set of options, in one runtime."""

    def launch(*cells):
        progress = SimpleNamespace(note=served.notes.append)
        builder = SimpleNamespace(cache=SimpleNamespace(folder=tmp_path), progress=progress)
        runtime = DockerRuntime(builder)
        cell = container.ready_cell(CellLayers(Path("base-1/root"), tmp_path, tmp_path, "3.11"), {})
        for options in cells:
            runtime.execute(Launch(cell, tmp_path, {}, Conditions(), **{"gpus": (), **options}))

    return launch


@pytest.fixture
def adapter(served):
    infiniband.FOLDER.mkdir()
    (infiniband.FOLDER / "by-path").mkdir()
    (infiniband.FOLDER / "uverbs0").symlink_to("/dev/zero")


GPU = {"gpus": ("GPU-a",)}


def test_only_cells_with_gpus_or_other_nodes_get_infiniband(served, launch, adapter):
    launch(GPU, {"peer": "n1"}, {})
    given = [[device["PathInContainer"] for device in c.get("Devices", ())] for c in served.created]
    assert given == [["/dev/infiniband/uverbs0"], ["/dev/infiniband/uverbs0"], []]
    unlimited = [{"Name": "memlock", "Soft": -1, "Hard": -1}]
    assert [config.get("Ulimits") for config in served.created] == [unlimited, unlimited, None]


def test_an_engine_that_refuses_unlimited_locked_memory_is_asked_once(served, launch, adapter):
    refusal = RUNC + "error setting rlimit type 8: operation not permitted"
    served.refusal = lambda config: "Ulimits" in config and refusal
    launch(GPU, GPU)
    assert ["Ulimits" in config for config in served.created] == [True, False, False]
    assert all(config["DeviceRequests"] for config in served.created)
    assert (len(served.removed), len(served.notes)) == (3, 1)


@pytest.mark.parametrize(
    "refusal",
    [
        'could not select device driver "" with capabilities: [[gpu]]',
        "failed to discover GPU vendor from CDI: no known GPU vendor found",
    ],
)
def test_a_missing_toolkit_is_named_after_cdi_was_tried(served, launch, refusal):
    no_cdi = "CDI device injection failed: unresolvable CDI devices nvidia.com/gpu=GPU-a"
    served.refusal = lambda config: no_cdi if config["DeviceRequests"][0]["Driver"] else refusal
    with pytest.raises(EngineError, match="install the NVIDIA Container Toolkit") as raised:
        launch(GPU)
    assert refusal in raised.value.message
    no_cdi = None
    launch(GPU)
    assert served.created[-1]["DeviceRequests"][0]["DeviceIDs"] == ["nvidia.com/gpu=GPU-a"]


def test_an_image_that_needs_a_newer_driver_is_incompatible(served, launch):
    served.refusal = lambda _: (
        f"{RUNC}error running prestart hook #0: exit status 1, stdout: , stderr: Auto-detected "
        "mode as 'legacy'\nnvidia-container-cli: requirement error: unsatisfied condition: "
        "cuda>=12.6, please update your driver to a newer version"
    )
    with pytest.raises(Incompatible, match=r"cuda>=12\.6"):
        launch(GPU)


def test_only_a_podman_that_honours_the_request_is_asked_for_gpus(served, launch):
    served.info = {"BuildahVersion": "1.33.7", "ServerVersion": "4.9.3"}
    with pytest.raises(EngineError, match=r"Podman 4\.9\.3 ignores"):
        launch({}, GPU)
    served.info = {"BuildahVersion": "1.39.0", "ServerVersion": "5.4.0"}
    launch(GPU)
    assert ["DeviceRequests" in config for config in served.created] == [False, True]


def test_base_images_are_pruned_under_podmans_names(served, tmp_path):
    served.tags = [f"docker.io/library/torchmatrix-base:{name}" for name in ("old", "kept")]
    served.tags.append("docker.io/library/mine:1")
    assert engine.remove_images(tmp_path, keep={"base-kept"}) == 1
    assert served.removed == ["torchmatrix-base:old"]


def test_a_cell_keeps_our_uid_where_the_engine_remaps_users(served, launch):
    launch({})
    served.info = {"SecurityOptions": ["name=seccomp,profile=builtin", "name=userns"]}
    launch({})
    assert [config.get("UsernsMode") for config in served.created] == [None, "host"]


@pytest.mark.parametrize("info", [{"Rootless": True}, {"SecurityOptions": ["name=rootless"]}])
def test_in_a_rootless_engine_our_files_are_roots(info, monkeypatch):
    monkeypatch.setattr("os.getuid", lambda: 1000)
    assert (engine.user(info), engine.user({})[0]) == ((0, 0), 1000)


def test_a_rootless_engine_is_not_trusted_to_limit_memory_without_systemd():
    info = {"MemoryLimit": True, "CgroupDriver": "cgroupfs"}
    assert engine.limits_memory(info)
    assert not engine.limits_memory(info | {"Rootless": True})


def test_a_shell_attaches_in_the_context_that_made_its_container(
    served, launch, tmp_path, monkeypatch
):
    context = tmp_path / "contexts/meta" / hashlib.sha256(b"lab").hexdigest()
    context.mkdir(parents=True)
    endpoints = {"docker": {"Host": served.address, "SkipTLSVerify": False}}
    meta = {"Name": "lab", "Metadata": {}, "Endpoints": endpoints}
    (context / "meta.json").write_text(json.dumps(meta))
    (tmp_path / "config.json").write_text("{}")
    (tmp_path / "docker").write_text(f'#!/bin/sh\necho "$DOCKER_CONTEXT" > {tmp_path}/context')
    (tmp_path / "docker").chmod(0o755)
    monkeypatch.delenv("DOCKER_HOST")
    for name, value in (("DOCKER_CONFIG", tmp_path), ("PATH", tmp_path), ("DOCKER_CONTEXT", "lab")):
        monkeypatch.setenv(name, str(value))
    launch({"interactive": True})
    assert (len(served.created), (tmp_path / "context").read_text()) == (1, "lab\n")
