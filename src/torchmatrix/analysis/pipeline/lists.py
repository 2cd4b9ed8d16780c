"""Finding the package lists that a request names, before anything is resolved."""

import dataclasses
from collections.abc import Iterable, Sequence

from torchmatrix import axes
from torchmatrix.analysis.capture.use import is_file
from torchmatrix.axes import spelling
from torchmatrix.axes.spelling import Assignment
from torchmatrix.definition.flags import Flags
from torchmatrix.definition.matrix import Matrix
from torchmatrix.environments.resolve.conda_environment import name_of, python_name
from torchmatrix.environments.resolve.given_lists import GivenLists
from torchmatrix.environments.settings import Settings
from torchmatrix.model.results import NotHonoured
from torchmatrix.util.progress import Progress
from torchmatrix.util.text import without_credentials


def with_lists_as_axis(flags: Flags, lists: GivenLists) -> Flags:
    """Return the flags with each package list that -a names as a value of the packages axis.

    Like a stack file, such a list takes the place of a definition's own axes.
    """
    found = [str(text) for text in flags.axes if is_file(text) and lists.is_only_a_list(str(text))]
    if not found:
        return flags
    others = [text for text in flags.axes if text not in found]
    return dataclasses.replace(flags, axes=[Assignment(axes.PACKAGES, found), *others], only=True)


def with_implied_axes(matrix: Matrix, flags: Flags, lists: GivenLists, has_stack: bool) -> Matrix:
    """Add the script's own block of dependencies, and leave torch to conda if --conda names it.

    `has_stack` says that a file describes the stack, which then takes the place of the block.
    """
    implied: dict[str, tuple[str, ...]] = {}
    script = flags.script[0] if flags.script else ""
    if script.endswith(".py") and not has_stack and lists.find(script):
        implied[axes.PACKAGES] = (script,)
    by_conda = ([python_name(name_of(s)) for s in w.requires.conda] for w in matrix.workloads)
    if all({"torch", "pytorch-cpu", "pytorch-gpu"}.intersection(names) for names in by_conda):
        implied["torch"] = (axes.AUTO,)
    return dataclasses.replace(matrix, axes={**implied, **matrix.axes})


def block_set_aside(flags: Flags, matrix: Matrix, lists: GivenLists) -> list[NotHonoured]:
    """Return a note if the script has a block of dependencies that the matrix does not use."""
    script = flags.script[0] if flags.script else ""
    is_used = script in matrix.axes.get(axes.PACKAGES, ())
    if is_used or not script.endswith(".py") or not lists.find(script):
        return []
    why = "a file describes the stack in their place"
    return [NotHonoured(f"the dependencies in {script}", why, limits_verdict=False)]


def named_lists(matrix: Matrix, ends: Sequence[str | Assignment], lists: GivenLists) -> list[str]:
    """Return the package lists of a matrix, and of the ends of a bisect or an upgrade."""
    named = [*matrix.axes.get(axes.PACKAGES, ())]
    named += (cell.asked.get(axes.PACKAGES, axes.NONE) for cell in matrix.include)
    for text in ends:
        if is_file(text):
            named += [str(text)] if lists.find(str(text)) else []
        elif isinstance(text, Assignment) or text.lower().startswith(f"{axes.PACKAGES}="):
            axis, values = spelling.parse_assignment(text)
            named += values if axis == axes.PACKAGES else []
    return [name for name in dict.fromkeys(named) if name != axes.NONE]


def with_indexes(
    settings: Settings,
    names: Iterable[str],
    lists: GivenLists,
    index: str | None,
    progress: Progress,
) -> Settings:
    """Return the settings with the index options of these lists. The flag --index wins."""
    found = list(map(lists.get, names))
    own = list(dict.fromkeys(each.index for each in found if each.index))
    if index and own:
        progress.note(f"--index takes the place of {without_credentials(own[0])}")
    # If only some of the lists name an index, the others still need the usual one.
    first = own[0] if own and not index and all(each.index for each in found) else None
    extra = [*([] if index else own), *(url for each in found for url in each.extra_indexes)]
    extra += (package.index for each in found for package in each.packages if package.index)
    return settings.with_sources(first, extra, [url for each in found for url in each.links])
