"""Parse the sbatch options that a definition or a flag gives."""

import re
from collections.abc import Iterable, Mapping

from torchmatrix.util import tables
from torchmatrix.util.errors import UsageError
from torchmatrix.util.units import MIB, parse_size

# True is a switch, such as `exclusive`. False turns off one that the definition has.
SlurmOptions = Mapping[str, str | bool]

_OURS = {
    "array job-name output error input open-mode chdir wrap export export-file get-user-env signal "
    "requeue no-requeue no-kill wait hold test-only parsable quiet help usage version clusters "
    "container uid time-min": "torchmatrix has to be in charge of it",
    "nodelist nodefile": "use the node axis",
    "nodes ntasks ntasks-per-node ntasks-per-gpu": "give the workload ranks and nodes",
    "gpus gpus-per-node gpus-per-socket gpus-per-task cpus-per-gpu": (
        "give the workload gpus; gres = 'gpu:TYPE' chooses their type"
    ),
}
_READ_HERE = ("partition", "constraint", "exclude", "gres", "cpus-per-task", "mem", "time")


def parse_options(entries: Iterable[tuple[str, object]], where: str) -> dict[str, str | bool]:
    """Return sbatch options by their long names. Refuse those that torchmatrix has to set itself.

    Whether any other option exists is left for sbatch to say.
    """
    options: dict[str, str | bool] = {}
    for spelled, value in entries:
        name = _name(spelled, where)
        if name in options:
            raise UsageError(f"{name} appears twice in {where}")
        is_switch = isinstance(value, bool) and not (value and name in _READ_HERE)
        options[name] = bool(value) if is_switch else _value(name, value, f"{name} in {where}")
    return options


def with_options(defined: SlurmOptions, flags: Iterable[str]) -> dict[str, str | bool]:
    """Return the definition's sbatch options, overridden by those of `--slurm KEY=V`."""
    switches = {"true": True, "false": False}
    pairs = (flag.partition("=") for flag in flags)
    entries = ((key, switches.get(text, text) if equals else True) for key, equals, text in pairs)
    merged = {**defined, **parse_options(entries, "--slurm")}
    return {name: value for name, value in merged.items() if value}


def _name(spelled: str, where: str) -> str:
    name = spelled.strip().lower().removeprefix("--").replace("_", "-")
    if not re.fullmatch(r"[a-z][a-z\d-]+", name):
        raise UsageError(
            f"{spelled!r} in {where} is not an option of sbatch", "use a long name, such as account"
        )
    if name in _READ_HERE:
        return name
    # sbatch takes any start of a name for the name.
    for names, tip in _OURS.items():
        if ours := next((n for n in names.split() if n.startswith(name)), None):
            raise UsageError(f"{ours} cannot be set in {where}", tip)
    if whole := next((n for n in _READ_HERE if n.startswith(name)), None):
        raise UsageError(f"{name} in {where} is cut short", f"did you mean {whole!r}?")
    return name


def _value(name: str, value: object, where: str) -> str:
    if isinstance(value, bool):
        raise UsageError(f"{where} needs a value")
    text = tables.text(",".join(map(str.strip, tables.texts(value, where))), where)
    if not text.isprintable():
        raise UsageError(f"{where} must be one line of text, not {text!r}")
    if name == "cpus-per-task" and not re.fullmatch(r"[1-9][0-9]{0,3}", text):
        raise UsageError(f"{where} must be a whole number from 1 up")
    if name == "gres" and re.search(r"(^|,)gpu(:[^,]*)?:\d+(,|$)", text):
        raise UsageError(f"{where} cannot count GPUs", "give the workload gpus, and gres the type")
    if name == "mem" and not text.isdigit():
        return f"{-(-parse_size(text, where) // MIB)}M"
    return text
