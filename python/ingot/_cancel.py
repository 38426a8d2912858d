"""Cancelling calls, and giving them deadlines."""

import contextvars
import math
from collections.abc import Callable
from concurrent.futures import Executor, Future
from typing import Any, Self

from ingot import _native

# The scopes that the current thread or task is inside.
scopes: contextvars.ContextVar[tuple[_native.Cancellation, ...]] = contextvars.ContextVar(
    "ingot_cancel_scopes", default=()
)


class CancelScope:
    """Ends the calls that are made or submitted inside `with`.

    They raise `DeadlineExceeded` from `timeout` seconds after the scope was made, and `Cancelled`
    once any thread has called `cancel`. Such a call leaves the model's state as it was.
    """

    def __init__(self, timeout: float | None = None) -> None:
        if timeout is not None and math.isnan(timeout):
            raise ValueError("the timeout is not a number")
        self._state = _native.Cancellation(math.inf if timeout is None else float(timeout))

    def cancel(self) -> None:
        self._state.cancel()

    @property
    def cancelled(self) -> bool:
        """Whether `cancel` was called."""
        return self._state.cancelled()

    def __enter__(self) -> Self:
        scopes.set((*scopes.get(), self._state))
        return self

    def __exit__(self, *exception: object) -> None:
        scopes.set(scopes.get()[:-1])


class SubmittedCall(Future[Any]):
    """A future that can be cancelled while it runs, too."""

    def __init__(self, queue: Executor, call: Callable[[], Any]) -> None:
        super().__init__()
        self._scope = CancelScope()
        queue.submit(contextvars.copy_context().run, self._run, call)

    def _run(self, call: Callable[[], Any]) -> None:
        if not self.set_running_or_notify_cancel():
            return
        try:
            with self._scope:
                result = call()
        except BaseException as error:
            self.set_exception(error)
        else:
            self.set_result(result)

    def cancel(self) -> bool:
        """For a running call this gives False, and `result` tells whether it was in time."""
        self._scope.cancel()
        return super().cancel()

    def result(self, timeout: float | None = None) -> Any:
        try:
            return super().result(timeout)
        except KeyboardInterrupt:
            # Otherwise the interpreter would wait for the call before it exits.
            self.cancel()
            raise
