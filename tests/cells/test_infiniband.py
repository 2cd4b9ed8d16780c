"""A cell that spans nodes gets InfiniBand from the real engine. The device is a stand-in."""

import contextlib

from torchmatrix.analysis import pipeline
from torchmatrix.definition.flags import Flags
from torchmatrix.execution.runtimes import infiniband
from torchmatrix.execution.trial.ranks import Share
from torchmatrix.store import Store
from torchmatrix.util.progress import Progress


def test_a_container_can_open_the_adapter_only_if_it_spans_nodes(tm, docker, tmp_path, monkeypatch):
    monkeypatch.chdir(tm.folder)
    for name, value in tm.env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(infiniband, "FOLDER", tmp_path)
    (tmp_path / "uverbs0").symlink_to("/dev/zero")
    flags = Flags(run="head -c1 /dev/infiniband/uverbs0", axes=["torch=none"], ranks=1)
    request, codes = pipeline.Request(flags, runtime="docker"), []
    with contextlib.ExitStack() as held:
        plan = held.enter_context(pipeline.planned(request, Progress()))
        store = held.enter_context(contextlib.closing(Store(request.results)))
        _, runner = pipeline.start(plan, store, Progress())
        task, cell = runner.task(plan.jobs[0]), runner.ready(plan.jobs[0], held)
        for share in (Share(0, 1, "127.0.0.1", 20000), None):
            with runner.cell_commands.workload(task, cell, (), None, share) as outcome:
                codes.append(outcome.code)
    assert codes == [0, 1]
