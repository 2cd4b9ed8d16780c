"""The keys of the small records that results and runs hold as plain mappings.

A stored record may come from another release and have other keys, so it stays a mapping when it
is read. The types here say which keys this release writes, and the JSON Schemas publish them.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal, NotRequired

# Before Python 3.12, pydantic cannot read the TypedDict of the standard library.
from typing_extensions import TypedDict

Outlook = Literal["compatible", "caution", "unknown", "incompatible"]


@dataclass(frozen=True)
class ShapedAs:
    """An annotation that gives a mapping the JSON Schema of `kind`, and leaves it unchecked."""

    kind: type

    def __get_pydantic_json_schema__(self, _: object, handler: Callable[[Any], Any]) -> Any:
        import pydantic

        return handler(pydantic.TypeAdapter(self.kind).core_schema)


class Host(TypedDict):
    """The machine that ran a trial. `gpu_problem` says why its GPUs could not be used."""

    name: str
    cpu: str
    cores: int
    kernel: str
    gpu_problem: NotRequired[str]
    gpus: list[str]
    driver: str | None


class AppliedRule(TypedDict):
    """What one compatibility rule predicts for a stack on a target, and why."""

    rule: str
    prediction: Outlook
    reason: str


class Prediction(TypedDict):
    """Whether a stack can work on a target machine, judged from its wheels without running it.

    `prediction` is the worst of those of the `rules`. `cuda` is the CUDA of the torch build.
    """

    target: str
    prediction: Outlook
    cuda: str | None
    rules: list[AppliedRule]


class LoggedError(TypedDict):
    """An error in a log. `root` is its text, and `line` is the number of its line."""

    kind: str
    root: str
    rank: int | None
    line: int | None


class OtherFailure(TypedDict):
    """What identifies a failure that differs from the one that its result shows."""

    kind: str | None
    root: str | None
    signal: str | None
    exception: str | None
    test: str | None
    place: str | None
    raised_in: str | None


class Process(TypedDict):
    """A process that was still running at the timeout. `rank` is the text of its RANK variable."""

    pid: int
    rank: str | None
    command: str


class Thread(TypedDict):
    """The call stack of one thread, with the innermost frame first."""

    name: str
    frames: list[str]


class CallStacks(TypedDict):
    """The call stacks of processes that hung at the same place, with the main thread first.

    `source` names what read them. For a crash, `processes` is empty.
    """

    processes: list[Process]
    source: str
    threads: list[Thread]


class MergedRun(TypedDict):
    """One of the stored runs that a merged table was made from."""

    id: str
    date: str
    runtime: str


HostRecord = Annotated[Mapping[str, Any], ShapedAs(Host)]
PredictionRecord = Annotated[Mapping[str, Any], ShapedAs(Prediction)]
LoggedErrorRecord = Annotated[Mapping[str, Any], ShapedAs(LoggedError)]
OtherFailureRecord = Annotated[Mapping[str, Any], ShapedAs(OtherFailure)]
CallStacksRecord = Annotated[Mapping[str, Any], ShapedAs(CallStacks)]
MergedRunRecord = Annotated[Mapping[str, str], ShapedAs(MergedRun)]
