import contextlib

import pytest
from driver import BARE, statuses
from loopback_slurm import SLURM
from serving import Server

pytestmark = pytest.mark.cluster


def test_the_service_sends_its_jobs_to_the_nodes_that_it_was_given(tm, slurm):
    arguments = ("--run=true", *BARE, *SLURM, "--device=cpu", "-anode=n1,n2")
    with contextlib.closing(Server(tm, *arguments)) as server:
        server.submit(422, kind="matrix", axes={"node": "n3"})
        results = server.report(server.submit(kind="matrix", axes={"node": "n2"}))["results"]
    assert (statuses(results), results[0]["host"]["name"]) == (["pass"], "n2")
