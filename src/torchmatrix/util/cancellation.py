"""Stop work that is under way, in all of its threads and in no others.

Work runs inside a `scope`, and calls `check` between its steps. A `ThreadPool` or a `thread` that
is made inside a scope belongs to it. A signal stops every scope of the process.
"""

import contextlib
import contextvars
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from types import TracebackType
from typing import ParamSpec, TypeVar

from torchmatrix.util.errors import Cancelled

T = TypeVar("T")
P = ParamSpec("P")
POLL_SECONDS = 0.2
_signalled = threading.Event()
_scopes: contextvars.ContextVar[tuple[threading.Event, ...]] = contextvars.ContextVar(
    "scopes", default=()
)
_thread = threading.local()


@contextlib.contextmanager
def scope() -> Iterator[threading.Event]:
    """Run the block as work that stops when the yielded event, or an outer scope's, is set."""
    event = threading.Event()
    token = _scopes.set((*_scopes.get(), event))
    try:
        yield event
    finally:
        _scopes.reset(token)


def cancel() -> None:
    """Stop the other threads of the innermost scope."""
    for event in _scopes.get()[-1:]:
        event.set()


def cancel_everything() -> None:
    """Stop all the work of this process for good, as after a signal."""
    _signalled.set()


def abandon_on(event: threading.Event) -> None:
    """Let this event stop the calling thread too, but not the threads that it starts."""
    _thread.events = (event,)


def check() -> None:
    """Raise Cancelled if the calling thread has to stop."""
    events = (_signalled, *_scopes.get(), *getattr(_thread, "events", ()))
    if any(event.is_set() for event in events):
        raise Cancelled


def sleep(seconds: float = POLL_SECONDS) -> None:
    """Wait for a moment, or until a signal comes."""
    _signalled.wait(seconds)


def thread(target: Callable[..., object], *arguments: object) -> threading.Thread:
    """Start a thread that belongs to the caller's scope."""
    started = threading.Thread(target=contextvars.copy_context().run, args=(target, *arguments))
    started.start()
    return started


class ThreadPool(ThreadPoolExecutor):
    """A thread pool whose calls belong to the cancellation scope that submits them."""

    def submit(self, call: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        """Schedule a call, with a copy of the caller's context variables."""
        context = contextvars.copy_context()
        return super().submit(lambda: context.run(call, *args, **kwargs))

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        # Otherwise Ctrl-C in a user's own program would wait for every call that is left.
        if isinstance(error, KeyboardInterrupt):
            cancel()
        self.shutdown()


def interruptibly(call: Callable[[], T]) -> T:
    """Return the result of a call that can block for long, unless the work is cancelled first.

    On cancellation this raises Cancelled, and the call is left running in a daemon thread.
    """
    answer: Future[T] = Future()

    def work() -> None:
        try:
            answer.set_result(call())
        except BaseException as error:
            answer.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    while not wait([answer], POLL_SECONDS).done:
        check()
    return answer.result()
