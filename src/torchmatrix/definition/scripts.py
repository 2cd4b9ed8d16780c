"""Tell from the source of a file whether Python would run any of it."""

import ast
import re
import warnings
from collections.abc import Iterable, Iterator

_Function = ast.FunctionDef | ast.AsyncFunctionDef
_Definition = _Function | ast.ClassDef
# Calls into other packages that find and run the tests of a module, as unittest.main() does.
_RUNNERS = re.compile(
    r"(.*\.)?(main|run_?tests|run_?module\w*|Fire|getmembers)|.*(runner|suite|nose).*\.run",
    re.IGNORECASE,
)
_STARTS_RUNNER = re.compile(r"(os|subprocess)\.\w+\(.*\b(pytest|unittest)\b")
# Calls with which a test module prepares for its tests.
_SETUP = re.compile(r"\w*seed\w*|set_\w+|\w+warnings|insert|append|importorskip|instantiate_\w+")


def parse(source: bytes) -> ast.Module | None:
    """Return the syntax tree, or None if this Python cannot read the source."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def is_data(module: ast.Module) -> bool:
    """Tell whether a module holds nothing but dicts and lists, as JSON and notebooks do."""
    values = [each.value if isinstance(each, ast.Expr) else each for each in module.body]
    literal = all(isinstance(value, ast.Dict | ast.List) for value in values)
    return bool(values) and literal and not acts(module)


def acts(module: ast.Module) -> bool:
    """Tell whether a module imports, calls, asserts or raises anything."""
    kinds = ast.Import | ast.ImportFrom | ast.Call | ast.Assert | ast.Raise
    return any(isinstance(node, kinds) for node in ast.walk(module))


def needs(node: ast.AST, package: str) -> bool:
    """Tell whether code imports a package anywhere but in a `try`, where it may do without."""
    if any(name.partition(".")[0] == package for name in _imported(node)):
        return not getattr(node, "level", 0)
    is_optional = isinstance(node, ast.Try) and bool(node.handlers)
    return not is_optional and any(needs(each, package) for each in ast.iter_child_nodes(node))


def has_idle_tests(module: ast.Module, name: str) -> bool:
    """Tell whether a module of that name defines tests and leaves them for a runner to call."""
    tests = {each.name for each in _definitions(module) if _is_test(each)}
    if not tests or _may_run(module, tests):
        return False
    imported = {part for node in ast.walk(module) for part in _imported(node)}
    for_a_runner = re.fullmatch(r"tests?(_.*)?|.*_test", name) or imported & {"pytest", "unittest"}
    # Any other script may have a function such as test_model() that it has no use for.
    return not (_has_own_main(module) if for_a_runner else _does_work(module))


def has_idle_main(module: ast.Module) -> bool:
    """Tell whether a module defines main() and does nothing else, as if its last line was lost."""
    plain = {each.name for each in _definitions(module) if not each.decorator_list}
    return "main" in plain and not _may_run(module, {"main"}) and not _does_work(module)


def _executed(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """Walk the code that runs on import. Of a function or class, only the decorators count."""
    for node in nodes:
        yield node
        if isinstance(node, _Definition):
            yield from _executed(node.decorator_list)
        elif not (isinstance(node, ast.Call) and _called(node).startswith("instantiate_")):
            # torch's instantiate_device_type_tests(TestX, globals()) only defines more classes.
            yield from _executed(ast.iter_child_nodes(node))


def _definitions(module: ast.Module) -> list[_Definition]:
    return [node for node in _executed(module.body) if isinstance(node, _Definition)]


def _is_test(definition: _Definition) -> bool:
    if not isinstance(definition, ast.ClassDef):
        return definition.name.startswith("test")
    methods = [each.name for each in definition.body if isinstance(each, _Function)]
    is_case = any(re.search(r"Test|Case$", ast.unparse(base)) for base in definition.bases)
    has_tests = any(name.startswith("test") or name == "runTest" for name in methods)
    return has_tests and (is_case or definition.name.startswith("Test"))


def _may_run(module: ast.Module, wanted: set[str]) -> bool:
    """Tell whether running a module may reach any of the `wanted` names.

    This follows the names that the top level uses, until one is wanted or can find code by itself,
    as a test runner does.
    """
    defined = {each.name: each for each in _definitions(module)}
    pending, seen = list(_executed(module.body)), set[str]()
    decorators = {ast.unparse(d) for each in defined.values() for d in each.decorator_list}
    # A call of a loop's variable or of a decorator's argument can be a call of anything.
    variables = {ast.unparse(node.target) for node in pending if isinstance(node, ast.For)}
    while pending:
        node = pending.pop()
        name = node.id if isinstance(node, ast.Name) else ""
        if name in wanted or name in ("globals", "locals", "vars"):
            return True
        callee = ast.unparse(node.func) if isinstance(node, ast.Call) else ""
        if callee not in defined and (callee in variables or _RUNNERS.fullmatch(callee)):
            return True
        # A command line may start a runner.
        if isinstance(node, ast.Call) and _STARTS_RUNNER.match(ast.unparse(node)):
            return True
        if name in defined and name not in seen:
            seen.add(name)
            definition = defined[name]
            if isinstance(definition, _Function) and name in decorators:
                variables |= {argument.arg for argument in definition.args.args}
            pending += _executed(definition.body)
    return False


def _has_own_main(module: ast.Module) -> bool:
    """Tell whether a module calls a function of its own under `if __name__ == "__main__"`."""
    defined = {each.name for each in _definitions(module)}
    guards = (s for s in module.body if isinstance(s, ast.If) and "__main__" in ast.unparse(s.test))
    calls = (node.func for node in _executed(guards) if isinstance(node, ast.Call))
    return any(isinstance(called, ast.Name) and called.id in defined for called in calls)


def _does_work(module: ast.Module) -> bool:
    """Tell whether a module's top level does more than import, define, assign and prepare."""
    return _has_own_main(module) or any(
        isinstance(node, ast.Assert | ast.Raise | ast.For | ast.While | ast.With)
        or (
            isinstance(node, ast.Expr)
            and isinstance(node.value, ast.Call)
            and not _SETUP.fullmatch(_called(node.value))
        )
        for node in _executed(module.body)
    )


def _called(call: ast.Call) -> str:
    """Return the last part of the name that is called: 'main' of unittest.main()."""
    return str(getattr(call.func, "attr", None) or getattr(call.func, "id", ""))


def _imported(node: ast.AST) -> list[str]:
    if isinstance(node, ast.Import):
        return [alias.name for alias in node.names]
    return [node.module or ""] if isinstance(node, ast.ImportFrom) else []
