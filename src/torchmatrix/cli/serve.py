"""`torchmatrix serve` starts the service. The arguments of `run` say what clients may choose."""

import importlib.util
import os
import secrets
from typing import TYPE_CHECKING, Annotated

from typer import Option

from torchmatrix.cli.common.request import takes_request
from torchmatrix.util.errors import UsageError

if TYPE_CHECKING:
    from torchmatrix.analysis.pipeline import Request


@takes_request
def serve(
    request: "Request",
    host: Annotated[str, Option(metavar="ADDRESS", help="Where to listen.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, metavar="N", help="0 takes a free one.")] = 8000,
    public: Annotated[
        bool, Option("--public", help="Off loopback too, reading needs no token.")
    ] = False,
    watch: Annotated[
        str | None, Option(metavar="6h", help="This often, test and bisect new releases.")
    ] = None,
    max_queue: Annotated[int, Option(min=1, metavar="N", help="Jobs that may wait.")] = 50,
    max_cells: Annotated[int, Option(min=1, metavar="N", help="Stacks in one job.")] = 500,
) -> None:
    """Serve the reports live, with a queue of jobs and a JSON API."""
    from torchmatrix.cli.common.progress import Lines
    from torchmatrix.util.units import parse_duration

    if not all(map(importlib.util.find_spec, ("fastapi", "fastapi_offline", "uvicorn"))):
        raise UsageError("the service is not installed", "pip install 'torchmatrix[service]'")
    from torchmatrix.service.config import Config, Limits
    from torchmatrix.service.server import run_server

    # Taken out, so that no job and no helper program inherits it.
    given = os.environ.pop("TORCHMATRIX_TOKEN", "").strip()
    if not (given.isascii() and given.isprintable()):
        raise UsageError("TORCHMATRIX_TOKEN must be printable ASCII, as it goes in a header")
    interval = None if watch is None else parse_duration(watch, "--watch")
    config = Config(request, Limits(max_queue, max_cells), interval)
    token = given or secrets.token_urlsafe(24)

    def listening(url: str) -> None:
        Lines().note(f"serving at {url}")
        if not given:
            Lines().note(f"token: {token} (set TORCHMATRIX_TOKEN to keep one across restarts)")

    run_server(config, host, port, token, public, listening)
