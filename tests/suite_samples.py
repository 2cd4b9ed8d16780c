"""Results of test suites that are made up."""

from samples import result

from torchmatrix.model.results import Status
from torchmatrix.model.suites import CaseRecord, failures, suite_of


def case(name, status="pass", root=None):
    return CaseRecord(id=name, status=status, kind=root and "assertion", root=root)


def passing(number):
    return [case(f"t.py::test_{n}") for n in range(number)]


def suite_result(torch, cases, followed=(), **more):
    """Return a result that has the status and the root of its first failed test."""
    suite = suite_of(cases, followed)
    first = next(iter(failures(suite)), None)
    facts = first and {"status": Status.FAIL, "kind": first["kind"], "root": first["root"]}
    name = "tests (some tests)" if followed else "tests"
    return result({"torch": torch}, name, tests=suite, **(facts or {}) | more)
