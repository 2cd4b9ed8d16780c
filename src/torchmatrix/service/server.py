"""Starting the HTTP server, and beside it the dispatcher that runs the jobs."""

import contextlib
import socket
from collections.abc import Callable

import uvicorn

from torchmatrix.analysis.capture.use import is_file
from torchmatrix.execution.executors import check_executor
from torchmatrix.execution.runtimes import check_runtime_name
from torchmatrix.service.access import Access, is_loopback
from torchmatrix.service.app import create_app
from torchmatrix.service.config import Config
from torchmatrix.service.dispatcher import Dispatcher
from torchmatrix.service.orders import AllowedChoices
from torchmatrix.store import Store
from torchmatrix.util.errors import UsageError
from torchmatrix.util.workspace import locked

_GRACE_SECONDS = 5


def run_server(
    config: Config, host: str, port: int, token: str, public: bool, listening: Callable[[str], None]
) -> None:
    """Serve until interrupted. `listening` is called with the URL once the port is open."""
    request = config.request
    if (
        request.options.fresh
        or request.cell
        or request.lock
        or any(map(is_file, request.flags.axes))
    ):
        raise UsageError("--fresh, --cell, --lock and stack files do not go with serve")
    check_runtime_name(request.runtime)
    check_executor(request.executor, request.flags.slurm)
    AllowedChoices(config)
    with contextlib.ExitStack() as stack:
        store = stack.enter_context(contextlib.closing(Store(request.results)))
        try:
            stack.enter_context(locked(store.folder / "server.lock", wait=False))
        except BlockingIOError:
            raise UsageError(
                f"another server is using {request.results}", "stop it, or use another --results"
            ) from None
        listener = stack.enter_context(_listen(host, port))
        address, port = listener.getsockname()[:2]
        app = create_app(config, store, Access(token, is_loopback(address), public))
        settings = uvicorn.Config(
            app, log_level="warning", ws="none", timeout_graceful_shutdown=_GRACE_SECONDS
        )
        stack.enter_context(Dispatcher(config, store).running())
        listening(f"http://{f'[{address}]' if ':' in address else address}:{port}/")
        uvicorn.Server(settings).run([listener])


def _listen(host: str, port: int) -> socket.socket:
    if not host.strip():
        raise UsageError("--host is empty", "write 0.0.0.0 to listen on every address")
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host.strip("[] "), port), family=family)
    except (OSError, TypeError) as error:
        reason = str(getattr(error, "strerror", error)).partition(" (")[0].lower()
        raise UsageError(
            f"cannot listen on {host}, port {port}: {reason}", "choose with --host and --port"
        ) from None
