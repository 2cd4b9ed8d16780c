import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from torchmatrix.execution.trial.scheduler import Scheduler


def company(gate, requests):
    """Each request's slot, with the slots that were running when it started."""
    running, mutex = [], threading.Lock()

    def run(request):
        with gate.trial(*request[:2], alone=request[2]) as slot:
            with mutex:
                others = list(running)
                running.append(slot)
            time.sleep(0.02)
            with mutex:
                running.remove(slot)
        return slot, others

    with ThreadPoolExecutor(len(requests)) as pool:
        return list(pool.map(run, requests))


@pytest.mark.parametrize(("jobs", "memory", "most"), [(3, 100, 3), (8, 20, 2), (8, 5, 1)])
def test_cores_and_memory_bound_the_trials(jobs, memory, most):
    seen = company(Scheduler(jobs, memory, ()), [(10, 0, False)] * 12)
    assert max(len(others) for _, others in seen) < most


def test_trials_do_run_together_and_know_it():
    gate = Scheduler(2, 100, ())
    with gate.trial(1, 0, alone=False) as first:
        assert not first.crowded
        with gate.trial(1, 0, alone=False) as second:
            assert (first.crowded, second.crowded) == (True, True)
    with gate.trial(1, 0, alone=False) as third, gate.background():
        assert third.crowded


def test_no_gpu_is_shared():
    seen = company(Scheduler(8, 100, ("a", "b", "c")), [(1, 1 + n % 2, False) for n in range(12)])
    assert [len(slot.gpus) for slot, _ in seen] == [1, 2] * 6
    assert not any(set(slot.gpus) & set(o.gpus) for slot, others in seen for o in others)


def test_alone_means_alone():
    seen = company(Scheduler(4, 100, ()), [(1, 0, n % 4 == 1) for n in range(12)])
    assert [slot.crowded for slot, _ in seen if slot.alone] == [False] * 3
