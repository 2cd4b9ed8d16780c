"""Seeded upgrades with a known effect on each workload, which the real sorting is given."""

import dataclasses
import random
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

from bisect_worlds import BUG, OBSTACLES, OUTAGE, REFUSED, REWORDED
from simulated import Outcome

from torchmatrix.analysis.search.question import Tolerance
from torchmatrix.analysis.upgrade.command import USUAL_RUNS, runs_needed
from torchmatrix.analysis.upgrade.document import Entry, document
from torchmatrix.analysis.upgrade.sides import Limits, Side
from torchmatrix.analysis.upgrade.sorting import sort_pair
from torchmatrix.definition.workload import Workload
from torchmatrix.environments.resolve.recipe import Job
from torchmatrix.execution.trial.summary import summarize
from torchmatrix.model.results import Status, Trial
from torchmatrix.util.errors import Incompatible

TOLERANCE = Tolerance(0.05, relative=True)
ABORT = Trial(Status.FAIL, "crash", "killed by SIGABRT", signal="SIGABRT")


@dataclass(frozen=True)
class Behaviour:
    """What a workload does on one side. A `loss` of None is not printed."""

    failure: Trial = BUG
    rate: float = 0.0
    tier: str = "faithful"
    loss: float | None = 1.0
    noise: float = 0.0
    nan_rate: float = 0.0
    tests_passed: int | None = None

    @property
    def is_flaky(self) -> bool:
        return 0 < self.rate < 1 or 0 < self.nan_rate < 1 or bool(self.noise)

    def trial(self, chance: random.Random) -> Trial:
        trial = self.failure if chance.random() < self.rate else Trial(Status.PASS, seconds=2.0)
        if not trial.status.ran:
            return trial
        metrics: dict[str, float | None] = {}
        if self.loss is not None and trial.status is Status.PASS:
            is_nan = chance.random() < self.nan_rate
            metrics["loss"] = None if is_nan else chance.gauss(self.loss, self.noise)
        device = "cpu" if self.tier == "cpu" else "gpu"
        return dataclasses.replace(
            trial, metrics=metrics, tier=self.tier, device=device, tests_passed=self.tests_passed
        )


@dataclass(frozen=True)
class Effect:
    """`harm` is the share of runs in which the upgrade makes things worse or hides how they are."""

    before: Behaviour
    after: Behaviour
    harm: float = 0.0
    is_fix: bool = False


def _harmless(chance: random.Random) -> Effect:
    fine, flaky = Behaviour(), Behaviour(rate=0.3)
    return chance.choice(
        [
            *[Effect(fine, fine)] * 6,
            Effect(fine, Behaviour(loss=1.02)),
            Effect(Behaviour(tier="cpu"), fine),
            Effect(Behaviour(rate=1), fine, is_fix=True),
            Effect(Behaviour(REFUSED, 1), fine, is_fix=True),
            Effect(Behaviour(rate=1), Behaviour(rate=1)),
            Effect(flaky, flaky),
            Effect(Behaviour(noise=0.01), Behaviour(noise=0.01)),
        ]
    )


def _harmful(chance: random.Random) -> Effect:
    fine, broken = Behaviour(), Behaviour(rate=1)
    rate = chance.choice((1.0, 1.0, 1.0, 0.9, 0.7, 0.3))
    other = chance.choice((*OBSTACLES[:3], REWORDED, ABORT))
    lower = chance.choice(("cpu", "reduced"))
    return chance.choice(
        [
            Effect(fine, Behaviour(rate=rate), rate),
            Effect(fine, Behaviour(chance.choice((REFUSED, OUTAGE, OBSTACLES[3])), 1), 1),
            Effect(Behaviour(rate=rate), Behaviour(other, rate), rate),
            Effect(Behaviour(rate=0.3), broken, 1),
            Effect(Behaviour(rate=1, tests_passed=7), Behaviour(rate=1, tests_passed=7), 1),
            Effect(Behaviour(tests_passed=7), Behaviour(tests_passed=6), 1),
            Effect(chance.choice((fine, broken)), Behaviour(tier=lower), 1),
            Effect(chance.choice((fine, broken)), Behaviour(nan_rate=rate), rate),
            Effect(fine, Behaviour(loss=chance.choice((0.5, 1.06, 9.0))), 1),
            Effect(Behaviour(noise=0.1), Behaviour(loss=1.3, noise=0.1), 1),
            Effect(Behaviour(rate=0.3), Behaviour(rate=0.3, loss=2.0), 1),
            Effect(fine, Behaviour(loss=None), 1),
        ]
    )


def _sides(name: str, effect: Effect, limits: Limits, chance: random.Random) -> list[Side]:
    """Run both sides as often as the command would."""
    job = Job({}, {}, Workload(name, (), Path()), Incompatible("", ""), cast(Any, None))
    trials: list[list[Trial]] = [[], []]
    wanted = USUAL_RUNS
    for _ in range(3):
        for own, behaviour in zip(trials, (effect.before, effect.after), strict=True):
            own += [behaviour.trial(chance) for _ in range(wanted - len(own))]
        sides = [Side(summarize(job, own, (), reused=False), list(own)) for own in trials]
        wanted = runs_needed(sides[0], sides[1], limits)
    return sides


def outcome(seed: int) -> Outcome:
    """Make one upgrade of a few workloads, sort it, and judge the verdict by its truth."""
    chance = random.Random(f"upgrade {seed}")
    makers: list[Callable[[random.Random], Effect]] = [_harmless] * chance.randint(0, 2)
    makers += [_harmful] * (chance.random() < 0.6)
    effects = [Effect(Behaviour(), Behaviour()), *(make(chance) for make in makers)]
    limits, entries = Limits(TOLERANCE), []
    for number, effect in enumerate(effects):
        before, after = _sides(str(number), effect, limits, chance)
        entries.append(Entry(str(number), {}, before, after, sort_pair(before, after, limits)))
    found = document(entries, ["before", "after"], "auto", limits)
    harm, verdict = max(effect.harm for effect in effects), found["verdict"]
    fixed = [effects[int(c["workload"])] for c in found["changes"] if c["change"] == "fixed"]
    false_claim = None
    # A verdict of safe says which failure rates it could have missed.
    if verdict == "safe" and harm > found["could_miss"]:
        false_claim = "safe, and it does harm"
    elif verdict == "regressed" and not harm:
        false_claim = "regressed, and it does no harm"
    elif any(not e.is_fix and (not e.harm or e.harm > found["could_miss"]) for e in fixed):
        false_claim = "fixed, and it is not"
    return Outcome(
        any(effect.before.is_flaky or effect.after.is_flaky for effect in effects),
        false_claim,
        is_right=not false_claim and (verdict == "safe") == (not harm),
        confidence=None if verdict == "incomplete" else 0.95,
    )
