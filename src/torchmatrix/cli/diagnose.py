"""`torchmatrix diagnose` says why a run failed, from its log."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from torchmatrix.cli.common import options as o
from torchmatrix.cli.common import output
from torchmatrix.cli.common.text_input import text_of


def diagnose(
    log: Annotated[Path, Argument(help="A log, or - for standard input.")] = Path("-"),
    rules: o.Rules = None,
    as_json: o.Json = False,
) -> None:
    """Say why a run failed: the kind, the root line, what merely followed, and a next step."""
    from torchmatrix.diagnose import examine
    from torchmatrix.diagnose.rules import load_rules
    from torchmatrix.report import diagnosis, document

    own = [rule for path in rules or () for rule in load_rules(path)]
    with text_of(log) as text:
        found = diagnosis.document(examine(text, own))
    output.write(document.dump(found) if as_json else diagnosis.render(found))
