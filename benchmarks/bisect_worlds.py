"""Seeded worlds with a known history of failures, in which the real search is tried.

A world knows nothing of how the search works. It says what a stack does, and what is to blame.
"""

import dataclasses
import random
from collections.abc import Mapping
from dataclasses import dataclass, field

from simulated import PASS, Outcome, SimulatedLab

from torchmatrix.analysis import verdict_checks
from torchmatrix.analysis.search import Answer, Change, Culprit, Question, Stack, Verdict, search
from torchmatrix.model.results import Status, Trial

PASSENGER = "pkg.p"
SITE = {"exception": "ValueError", "place": "my.py:7", "raised_in": "lib.py:scale", "seconds": 2.0}
BUG = dataclasses.replace(Trial(Status.FAIL, "exception", "ValueError: bad argument"), **SITE)  # type: ignore[arg-type]
REWORDED = dataclasses.replace(BUG, root="ValueError: expected a rate that satisfies the limits")
REFUSED = Trial(Status.INCOMPATIBLE, "conflict", reason="these versions do not go together")
TOO_NEW = Trial(Status.INCOMPATIBLE, "python", reason="it needs a newer Python")
OUTAGE = Trial(Status.ERROR, "network", reason="the index is down")
UNRELATED_FLAKE = Trial(Status.FAIL, "port-in-use", "OSError: address in use", seconds=2.0)
# What a stretch of versions can do in place of passing or showing the bug.
OBSTACLES = (
    dataclasses.replace(BUG, place="my.py:3"),
    dataclasses.replace(BUG, root="ValueError: no such file", raised_in="lib.py:load"),
    dataclasses.replace(BUG, root="TypeError: not callable", exception="TypeError"),
    Trial(Status.SKIPPED, "cannot-test", reason="exit code 125"),
    REFUSED,
    OUTAGE,
)
Values = Mapping[str, int]


@dataclass
class World:
    """`first_bad` has the axes that cause the bug, all `together` or else each by itself.

    The bug was there before, and then fixed, at the values in `earlier`. `needs` says that one axis
    from some value on needs another from some value on. From `too_new` on, the first axis does not
    install. `brings` is where the first axis starts to bring the passenger's last version.
    """

    last: dict[str, int]
    first_bad: dict[str, int]
    together: bool = True
    earlier: dict[str, range] = field(default_factory=dict)
    reworded: dict[str, int] = field(default_factory=dict)
    obstacles: list[tuple[str, range, Trial]] = field(default_factory=list)
    needs: tuple[str, int, str, int] | None = None
    too_new: int | None = None
    brings: int | None = None
    is_cheap: bool = True
    rate: float = 1.0
    background: float = 0.0
    unrelated_flakes: float = 0.0
    outages: float = 0.0

    @property
    def is_flaky(self) -> bool:
        return self.rate < 1 or bool(self.background or self.unrelated_flakes)

    def installed(self, stack: Stack) -> dict[str, int]:
        named = {axis: int(value) for axis, value in stack.items()}
        if self.brings is None:
            return named
        return {PASSENGER: self.last[PASSENGER] * (named["a"] >= self.brings), **named}

    def obstacle(self, values: Values) -> Trial | None:
        if self.too_new is not None and values["a"] >= self.too_new:
            return TOO_NEW
        if self.needs and values[self.needs[0]] >= self.needs[1]:  # noqa: SIM102
            if values[self.needs[2]] < self.needs[3]:
                return REFUSED
        met = [trial for axis, span, trial in self.obstacles if values[axis] in span]
        return REFUSED if REFUSED in met else next(iter(met), None)

    def has_bug(self, values: Values) -> bool:
        broken = [
            values[axis] >= first or values[axis] in self.earlier.get(axis, ())
            for axis, first in self.first_bad.items()
        ]
        return bool(broken) and (all(broken) if self.together else any(broken))

    def trial(self, stack: Stack, chance: random.Random) -> Trial:
        values = self.installed(stack)
        if chance.random() < self.outages:
            return OUTAGE
        if obstacle := self.obstacle(values):
            return obstacle
        if chance.random() < self.unrelated_flakes:
            return UNRELATED_FLAKE
        if chance.random() >= (self.rate if self.has_bug(values) else self.background):
            return PASS
        return REWORDED if any(values[a] >= v for a, v in self.reworded.items()) else BUG


class WorldLab(SimulatedLab):
    """As in the real lab, that a stack does not resolve is known without a run."""

    def __init__(self, world: World, chance: random.Random) -> None:
        values = {axis: list(map(str, range(last + 1))) for axis, last in world.last.items()}
        super().__init__(values, lambda stack: world.trial(stack, chance))
        self._truth = world

    def recall(self, stack: Stack) -> list[Trial]:
        obstacle = self._truth.obstacle(self._truth.installed(stack))
        return [obstacle] if obstacle and obstacle in (REFUSED, TOO_NEW) else super().recall(stack)

    def changes(self, good: Stack, bad: Stack) -> list[Change]:
        old, new = map(self._truth.installed, (good, bad))
        return [Change(a, str(old[a]), str(new[a])) for a in new if old[a] != new[a]]

    def installed_value(self, stack: Stack, axis: str) -> str:
        return str(self._truth.installed(stack)[axis])

    def is_cheap(self, axis: str, good: Stack, bad: Stack) -> bool:
        return self._truth.is_cheap


def make_world(chance: random.Random) -> World:
    """Draw each complication by itself, so that most worlds have several."""

    def sometimes(share: float) -> bool:
        return chance.random() < share

    named = list("abc"[: chance.choice((1, 1, 2, 2, 3))])
    world = World({axis: chance.randint(3, 40) for axis in named}, {}, together=sometimes(0.6))
    # The highest value of each axis that installs. Both ends are kept clear of obstacles.
    top = dict(world.last)
    if sometimes(0.15):
        world.too_new = chance.randint(max(3, top["a"] // 2), top["a"])
        top["a"] = world.too_new - 1
    if sometimes(0.2):
        world.brings = chance.randint(1, top["a"])
        world.last[PASSENGER] = top[PASSENGER] = chance.randint(1, 8)
    causes = chance.sample(list(top), min(len(top), chance.choices((0, 1, 2), (1, 14, 5))[0]))
    world.first_bad = {axis: chance.randint(1, top[axis]) for axis in causes}
    for axis, first in world.first_bad.items():
        if first > 3 and sometimes(0.2):
            start = chance.randint(1, first - 2)
            world.earlier[axis] = range(start, chance.randint(start + 1, first - 1))
        if sometimes(0.25):
            world.reworded[axis] = chance.randint(first, top[axis])
    for _ in range(chance.choice((0, 0, 1, 2))):
        axis = chance.choice(named)
        start = chance.randint(1, top[axis] - 1)
        span = range(start, min(start + chance.randint(1, 4), top[axis]))
        world.obstacles.append((axis, span, chance.choice(OBSTACLES)))
    if len(named) > 1 and sometimes(0.35):
        one, other = chance.sample(named, 2)
        world.needs = (one, chance.randint(1, top[one]), other, chance.randint(1, top[other]))
    world.is_cheap = sometimes(0.7)
    world.outages = 0.03 * sometimes(0.2)
    if sometimes(0.4):
        world.rate = chance.choice((1.0, 1.0, 0.8, 0.5, 0.3, 0.2))
        world.unrelated_flakes = 0.04 * sometimes(0.3)
        if world.rate >= 0.5 and (world.rate == 1 or sometimes(0.3)):
            world.background = chance.choice((0.02, 0.05, 0.1))
    return world


def ask(world: World, chance: random.Random) -> Answer:
    """Search the world from end to end, and check the answer as the command does."""
    ends = {axis: str(last) for axis, last in world.last.items() if axis != PASSENGER}
    lab, question = WorldLab(world, chance), Question(Stack(dict.fromkeys(ends, "0")), Stack(ends))
    return verdict_checks.checked_answer(search(lab, question), question, lab)


def outcome(seed: int) -> Outcome:
    """Make one world, search it, and judge the answer by the world's truth."""
    chance = random.Random(f"bisect {seed}")
    world = make_world(chance)
    answer = ask(world, chance)
    false_claim = _false_claim(world, answer)
    return Outcome(
        world.is_flaky,
        false_claim,
        is_right=not false_claim and _is_whole(world, answer),
        confidence=answer.confidence if answer.verdict is not Verdict.INCONCLUSIVE else None,
    )


def _false_claim(world: World, answer: Answer) -> str | None:
    flakes = world.background or world.unrelated_flakes
    if answer.verdict is Verdict.NEVER_FAILS and world.first_bad:
        return "never-fails, and the bad end has the bug"
    if answer.verdict is Verdict.ALWAYS_FAILS and (world.first_bad or not flakes):
        return "always-fails, and the good end is good"
    for culprit in answer.culprits:
        if culprit.failure.status is Status.INCOMPATIBLE:
            if not _spans(culprit, "a", world.too_new):
                return f"installing does not stop at {culprit.axis} {culprit.bad}"
            if world.first_bad and not world.is_flaky:
                return "the limit of installing is blamed, and the bug is missed"
        elif not _is_last_break(world, culprit) and not _is_earlier_break(world, culprit):
            return f"{culprit.axis} {culprit.bad} is blamed"
    is_about_bug = any(c.failure.status is Status.FAIL for c in answer.culprits)
    # The first axis is innocent itself where it only brings the guilty passenger along.
    guilty = [axis for axis in answer.cleared if axis in world.first_bad and is_about_bug]
    return f"{guilty[0]} is cleared" if guilty else None


def _spans(culprit: Culprit, axis: str, first_bad: int | None) -> bool:
    is_between = first_bad is not None and int(culprit.good) < first_bad <= int(culprit.bad)
    return culprit.axis == axis and is_between


def _is_last_break(world: World, culprit: Culprit) -> bool:
    return _spans(culprit, culprit.axis, world.first_bad.get(culprit.axis))


def _is_earlier_break(world: World, culprit: Culprit) -> bool:
    """An earlier break is no false claim if the answer admits that later values were not seen.

    Nor is it if no later value passes, as when a guilty passenger arrives before the fix.
    """
    earlier = world.earlier.get(culprit.axis)
    if not earlier or not _spans(culprit, culprit.axis, earlier.start):
        return False
    fixed = range(earlier.stop, world.first_bad[culprit.axis])
    later = (world.installed(culprit.bad_stack | {culprit.axis: str(value)}) for value in fixed)
    return bool(culprit.unseen_after) or all(map(world.has_bug, later))


def _causes_to_name(world: World) -> set[str]:
    """A passenger is no cause to name if the first axis decides the matter before it moves."""
    causes = set(world.first_bad)
    if world.brings is None or not causes >= {"a", PASSENGER}:
        return causes
    gap = world.first_bad["a"] - world.brings
    return {"a"} if (gap > 0 if world.together else gap < 0) else causes


def _is_whole(world: World, answer: Answer) -> bool:
    """Return whether it names every cause at its last break, or rightly says that there is none."""
    if world.first_bad:
        blamed = {c.axis for c in answer.culprits if _is_last_break(world, c)}
        has_limit = (answer.install_limit is not None) == (world.too_new is not None)
        return blamed >= _causes_to_name(world) and has_limit
    if world.too_new is not None and answer.culprits:
        return True
    return answer.verdict in (Verdict.NEVER_FAILS, Verdict.ALWAYS_FAILS)
