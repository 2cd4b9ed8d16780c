"""The engine goes away in the middle of a run. Here it is a relay to the real one that does."""

import contextlib
import json
import os
import secrets
import select
import socket
import socketserver
import tempfile
import threading

import pytest
from driver import BARE, lacking, processes_with, statuses, wait_until


class Relay(socketserver.ThreadingUnixStreamServer):
    """While `down` is set, it drops every connection."""

    def __init__(self, path, engine):
        super().__init__(path, None)
        self.engine = engine
        self.down = threading.Event()

    def finish_request(self, client, _):
        with socket.socket(socket.AF_UNIX) as engine, contextlib.suppress(OSError):
            engine.connect(self.engine)
            while not self.down.is_set():
                for ready in select.select([client, engine], [], [], 0.02)[0]:
                    if not (data := ready.recv(1 << 16)):
                        return
                    (engine if ready is client else client).sendall(data)


@pytest.fixture
def relay(tm, docker):
    address = os.environ.get("DOCKER_HOST") or "unix:///var/run/docker.sock"
    if not address.startswith("unix://"):
        lacking("an engine on a Unix socket")
    with (
        tempfile.TemporaryDirectory() as folder,
        Relay(f"{folder}/engine", address.removeprefix("unix://")) as server,
    ):
        tm.env["DOCKER_HOST"] = f"unix://{folder}/engine"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.down.set()
        server.shutdown()


def test_what_ran_is_kept_and_the_rest_is_an_error(tm, docker, relay):
    mark = f"600.{secrets.randbelow(10**9)}"
    arguments = ("--run", "sleep {time}", *BARE, "--runtime=docker", "-j2")
    with tm.start("run", "--json", *arguments, f"-aparam.time=0,{mark}") as process:
        wait_until(lambda: processes_with(mark) and "pass" in tm("report").stdout)
        relay.down.set()
        results = json.loads(process.communicate()[0])["results"]
    assert process.returncode == 3
    assert [(r["status"], r["kind"]) for r in results] == [("pass", None), ("error", "engine")]
    ours = {"name": f"torchmatrix-{process.pid}-"}
    wait_until(lambda: not processes_with(mark))
    relay.down.clear()
    after = tm.results(*arguments, "-aparam.time=0,0.1")
    assert (statuses(after), after[0]["reused"]) == (["pass", "pass"], True)
    wait_until(lambda: not docker.api.containers(all=True, filters=ours), 30)
