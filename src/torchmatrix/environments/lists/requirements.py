"""Read freezes and requirements files, with their options and the files that they include."""

import dataclasses
import os
import re
from collections.abc import Iterable, Iterator

from torchmatrix.environments.lists import addresses, entries
from torchmatrix.environments.lists.files import ListFile
from torchmatrix.environments.lists.problems import Unreadable, left_out, noting
from torchmatrix.model.package_list import Listed, PackageList
from torchmatrix.model.results import NotHonoured

# What pip and uv print beside a listing, which `2>&1` puts into the file.
_CHATTER = re.compile(
    r"(?m)^(Using Python \S+ environment at|(WARNING|DEPRECATION|warning): |\[notice\] ).*"
)
_OPTION = re.compile(r"(--[a-z][a-z-]+)(?:[\s=]+(.*))?|(-[a-zA-Z])\s*(.*)")
_SHORT = {
    "-r": "--requirement",
    "-c": "--constraint",
    "-e": "--editable",
    "-i": "--index-url",
    "-f": "--find-links",
}
_HASH = re.compile(r"\s+--hash[=\s]\s*(\S+)")
_VARIABLE = re.compile(r"\$\{([A-Z0-9_]+)\}")
_MISSPELLED = re.compile(r"[\w.-]+(\[.*\])?\s*[=<>!~@;]")
_FILE_NAME = re.compile(r"(.*(requirements|constraints|freeze).*|.*\.in)", re.IGNORECASE)


def without_chatter(text: str) -> str:
    """Return a text without the warnings and notices of the program that printed it."""
    return _CHATTER.sub("", text)


def logical_lines(text: str) -> Iterator[str]:
    """Yield the lines that say something, with continuations joined and comments taken out."""
    text = re.sub(r"(?m)^[ \t]*#.*$", "", text)
    for line in re.sub(r"\\[ \t]*(\n|\Z)", "", text).split("\n"):
        if line := re.sub(r"(^|\s)#.*", "", line).strip():
            yield line


def is_requirements(file: ListFile, lines: list[str]) -> bool:
    """Return whether lines are a requirements file, as opposed to prose with pins in it."""
    wrong = [line for line in lines if not _is_well_formed(line)]
    if _FILE_NAME.fullmatch(file.path.name) and len(wrong) * 2 <= len(lines):
        return True
    return len(wrong) * 2 < len(lines) and all(map(_MISSPELLED.match, wrong))


def _is_well_formed(line: str) -> bool:
    try:
        return bool(_OPTION.fullmatch(line) or entries.split_entry(re.split(r"\s+--", line)[0]))
    except Unreadable:
        return False


def read_requirements(file: ListFile, lines: Iterable[str]) -> PackageList:
    """Return the list that the logical lines of a requirements file make."""
    reader = _Reader()
    reader.read(file, lines, is_constraint=False)
    packages = tuple(dict.fromkeys(reader.packages))
    return PackageList(
        file.name,
        packages,
        is_resolved=all(package.version or package.source for package in packages),
        constraints=tuple(dict.fromkeys(reader.constraints)),
        index=reader.index,
        extra_indexes=tuple(dict.fromkeys(reader.extra_indexes)),
        links=tuple(dict.fromkeys(reader.links)),
        unread=tuple(reader.unread),
    )


class _Reader:
    """Collects what a requirements file and the files that it includes say."""

    def __init__(self) -> None:
        self.packages: list[Listed] = []
        self.constraints: list[str] = []
        self.index: str | None = None
        self.extra_indexes: list[str] = []
        self.links: list[str] = []
        self.unread: list[NotHonoured] = []
        self._seen: set[tuple[str, bool]] = set()

    def read(self, file: ListFile, lines: Iterable[str], is_constraint: bool) -> None:
        """Read the lines of one file, unless that file has been read."""
        if (key := (os.path.realpath(file.path), is_constraint)) in self._seen:
            return
        self._seen.add(key)
        for line in lines:
            # The line is reported as it was written, because a variable may hold a secret.
            with noting(self.unread, line):
                expanded = _VARIABLE.sub(_value, line)
                if not expanded.startswith("-"):
                    self._requirement(file, expanded, line, is_constraint)
                    continue
                for option in re.split(r"\s+(?=--?[a-z])", expanded):
                    self._option(file, option, line)

    def _option(self, file: ListFile, text: str, line: str) -> None:
        if not (found := _OPTION.fullmatch(text)):
            raise Unreadable("it is not an option of pip")
        option = found[1] or _SHORT.get(found[3], found[3])
        value = (found[2] or found[4] or "").strip().strip("\"'")
        if option in ("--prefer-binary", "--require-hashes", "--trusted-host", "--use-feature"):
            self.unread.append(left_out(line, f"{option} is not passed on", limits_verdict=False))
        elif option not in (*_SHORT.values(), "--extra-index-url"):
            raise Unreadable(f"the option {option} is not supported")
        elif not value:
            raise Unreadable(f"{option} needs a value")
        elif option == "--editable":
            self._requirement(file, value, line, is_constraint=False, editable=True)
        elif option == "--index-url":
            self.index = None if addresses.is_default_index(value) else value
        elif option == "--extra-index-url":
            self.extra_indexes += [] if addresses.is_default_index(value) else [value]
        elif option == "--find-links":
            self.links.append(value if "://" in value else str(file.place(value)))
        elif "://" in value:
            raise Unreadable("a file is not included from an address; download it first")
        elif (included := file.beside(value.removeprefix("file:"))).exists():
            self.read(included, logical_lines(included.text()), option == "--constraint")
        else:
            raise Unreadable("the file that it includes does not exist")

    def _requirement(
        self, file: ListFile, text: str, line: str, is_constraint: bool, editable: bool = False
    ) -> None:
        hashes = _HASH.findall(text)
        text, *options = re.split(r"\s+(?=--[a-z]|-C)", _HASH.sub("", text))
        if is_constraint:
            if entries.split_entry(text)[1]:
                raise Unreadable("a constraint cannot be an address or a path")
            self.constraints.append(text)
            return
        try:
            package = entries.read_entry(text, file.path.parent, editable)
        except addresses.MissingPath as error:
            package = error.from_index(line, self.unread)
        accepted = package.hashes | addresses.sha256s(hashes)
        self.packages.append(dataclasses.replace(package, hashes=accepted))
        if hashes and not accepted:
            raise Unreadable("it is installed unchecked, because none of its hashes is a SHA-256")
        if options:
            raise Unreadable("it is installed without its options, which are not supported")


def _value(variable: re.Match[str]) -> str:
    if value := os.environ.get(variable[1]):
        return value
    raise Unreadable(f"the variable {variable[1]} is not set")
