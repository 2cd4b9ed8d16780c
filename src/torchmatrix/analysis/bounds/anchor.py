"""Finding a stack that passes, with which every release is then compared."""

import itertools
from dataclasses import dataclass

from packaging.version import Version

from torchmatrix.analysis.bounds.dependency import Dependency
from torchmatrix.analysis.bounds.judge import Known, judge, known_from
from torchmatrix.analysis.bounds.lab import Lab
from torchmatrix.analysis.bounds.question import Question
from torchmatrix.analysis.bounds.search import spread
from torchmatrix.analysis.bounds.stacks import Stacks, lock_of
from torchmatrix.environments.resolve.recipe import Job
from torchmatrix.model.results import Result, Status

# These are the releases of each dependency that are tried while nothing passes, in its declared
# range and outside it, and those that are tried while only some tests fail.
_MOST_DECLARED, _MOST_OUTSIDE, _MOST_TO_IMPROVE = 12, 5, 5


@dataclass(frozen=True)
class Anchor:
    """The result of a stack that passes, but for the tests that `known` excuses."""

    result: Result
    known: Known


def find_anchor(question: Question, stacks: Stacks, lab: Lab) -> Anchor | None:
    """Return the best stack that was found, starting with the newest that the project allows.

    A test that fails there may be one that a new release broke, so older releases are tried before
    it is taken for a known failure.
    """
    best = better_anchor(None, question.first, lab)
    if lab.test(question.first).result.status is Status.ERROR:
        return None
    lines = [[(each, v) for v in _candidates(each, stacks)] for each in question.dependencies]
    for number, candidates in enumerate(itertools.zip_longest(*lines)):
        for dependency, version in filter(None, candidates):
            if best and (not best.known.failed or number >= _MOST_TO_IMPROVE):
                return best
            beside = best.result.lock if best else lock_of(question.first)
            for job in stacks.jobs(dependency, version, beside):
                best = better_anchor(best, job, lab) or best
                if best and lab.test(job).result.status.ran:
                    break
    return best


def better_anchor(anchor: Anchor | None, job: Job, lab: Lab) -> Anchor | None:
    """Return a job's stack as the anchor if it is a better one, and otherwise None."""
    for runs in (1, 2):
        tested = lab.test(job, runs)
        known = known_from(tested.trials)
        if known is None:
            return None
        if anchor and not (
            anchor.known.is_improved_by(known) and judge(tested.trials, anchor.known)[0] == "pass"
        ):
            return None
        # A second run tells a test that always fails, or always passes, from a flaky one.
        if runs == 2 or not (anchor or known.failed):
            return Anchor(tested.result, known)
    return None


def _candidates(dependency: Dependency, stacks: Stacks) -> list[Version]:
    usable = [v for v in dependency.releases if not stacks.obstacle(dependency, v)]
    declared = spread([version for version in usable if dependency.allows(version)])
    outside = spread([version for version in usable if not dependency.allows(version)])
    return [*itertools.islice(declared, _MOST_DECLARED), *itertools.islice(outside, _MOST_OUTSIDE)]
