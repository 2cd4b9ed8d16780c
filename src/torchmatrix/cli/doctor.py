"""`torchmatrix doctor` checks this machine."""

import typer

from torchmatrix.cli.common import options as o
from torchmatrix.cli.common import output


def doctor(index: o.Index = None, as_json: o.Json = False) -> None:
    """Check that this machine can run a matrix, and say what would help."""
    from torchmatrix.environments.settings import Settings
    from torchmatrix.execution.doctor import FAILED, examine
    from torchmatrix.model.reports.commands import DoctorCheck, DoctorDocument
    from torchmatrix.report import document
    from torchmatrix.report.terminal import table
    from torchmatrix.util.json_format import FORMAT

    checks = examine(Settings.load(index))
    if as_json:
        listed = [DoctorCheck(name=c.name, status=c.status, detail=c.detail) for c in checks]
        output.write(document.dump(DoctorDocument(format=FORMAT, checks=listed)))
    else:
        output.write(table([[check.status, check.name, check.detail] for check in checks]) + "\n")
    raise typer.Exit(3 if any(check.status == FAILED for check in checks) else 0)
