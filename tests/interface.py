"""Describes what the installed torchmatrix offers to other programs.

At a release, save the description: python tests/interface.py > tests/cases/released/COMMIT.json
"""

import enum
import importlib
import inspect
import json
import pkgutil
import tempfile
from pathlib import Path

import typer

import torchmatrix

# What the manual names or `program.py` imports, beyond each module's `__all__`.
NAMED = {
    "errors": ["EngineError", "UsageError"],
    "lock": ["Lock"],
    "progress": ["Progress"],
    "results": ["Result", "Run", "Status"],
    "runtimes": ["RUNTIMES"],
    "runtimes.interface": ["Conditions", "Runtime"],
    "sessions": ["register"],
    "spec.flags": ["Flags"],
    "trial.runner": ["Options"],
}


def parameters(function):
    """Each parameter's name, with a ? if it is optional and a * if it needs its keyword."""
    try:
        listed = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return []
    return [
        "*" * (each.kind is each.KEYWORD_ONLY) + each.name + "?" * (each.default is not each.empty)
        for each in listed
    ]


def members(value):
    """The parameters of a function, or of a class and each of its public members, by name."""
    if isinstance(value, enum.EnumType):
        return {name: [] for name in value.__members__}
    found = {"": parameters(value) if callable(value) else []}
    for name, member in list(vars(value).items()) if inspect.isclass(value) else ():
        if not name.startswith("_") and name not in getattr(value, "__annotations__", ()):
            found[name] = parameters(getattr(value, name)) if inspect.isroutine(member) else []
    return found


def flags():
    """Every spelling of every flag, by command."""
    from torchmatrix.cli import app

    commands = typer.main.get_command(app).commands
    return {
        name: sorted(flag for each in command.params for flag in each.opts if flag[0] == "-")
        for name, command in commands.items()
    }


def routes():
    """Each route of the service's API, as its method and path."""
    from torchmatrix.service.access import Access
    from torchmatrix.service.app import create_app
    from torchmatrix.service.config import Config, Limits
    from torchmatrix.store import Store

    request = importlib.import_module("torchmatrix.pipeline").Request
    plain = request(importlib.import_module("torchmatrix.spec.flags").Flags())
    with tempfile.TemporaryDirectory() as folder:
        store = Store(Path(folder))
        app = create_app(Config(plain, Limits(1, 1)), store, Access("token", True, False))
        paths = app.openapi()["paths"]
        store.close()
    return sorted(f"{method.upper()} {path}" for path in paths for method in paths[path])


def describe():
    found = pkgutil.walk_packages(torchmatrix.__path__, "torchmatrix.")
    modules = sorted(each.name for each in found if not each.name.endswith("__main__"))
    names = {}
    for name in (name for name in modules if ".incell." not in name):
        module = importlib.import_module(name)
        for each in [*getattr(module, "__all__", ()), *NAMED.get(name.partition(".")[2], ())]:
            names[f"{name}.{each}"] = members(getattr(module, each))
    return {"modules": modules, "names": names, "flags": flags(), "routes": routes()}


if __name__ == "__main__":
    print(json.dumps(describe(), indent=1))
