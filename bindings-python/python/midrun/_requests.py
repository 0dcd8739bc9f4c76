"""Runs one function for the core, and replies once."""

from __future__ import annotations

import asyncio
import contextvars
import functools
import inspect
import threading
from typing import TYPE_CHECKING, Any

from ._callbacks import resolve
from ._threads import run_on_thread
from ._values import encode, encode_failure, encode_result

if TYPE_CHECKING:
    from collections.abc import Awaitable

    from ._callbacks import Callback
    from ._channel import Channel
    from ._hosts import Host

# The requests that the running code is inside. With them, the core can refuse a wait that would never end.
within: contextvars.ContextVar[tuple[int, ...]] = contextvars.ContextVar("midrun_within", default=())
_open: set[int] = set()

_LOOP_CLOSED = encode("The event loop that ran this function has closed.")
_CANCELLED = encode("The task that ran this function was cancelled.")


class Request:
    __slots__ = ("callback", "channel", "host", "number", "stopped", "task", "tool_call_id")

    def __init__(self, channel: Channel, host: Host, callback: Callback, number: int, tool_call_id: str) -> None:
        self.channel = channel
        self.host = host
        self.callback = callback
        self.number = number
        self.tool_call_id = tool_call_id
        self.task: asyncio.Task[Any] | None = None
        self.stopped: threading.Event | None = None

    def start(self, argument: Any) -> None:
        context = self.callback.origin.context.copy()
        context.run(within.set, (*_open.intersection(context.get(within, ())), self.number))
        _open.add(self.number)
        self.channel.requests[self.number] = self
        if not self.callback.on_thread:
            context.run(self._run, argument)
            return
        try:
            run_on_thread(functools.partial(context.run, self._run, argument))
        except RuntimeError as error:  # the system has no more threads to give
            self._fail(error)

    def _run(self, argument: Any) -> None:
        try:
            value = self.callback.call(argument, self)
            if not inspect.isawaitable(value):
                self._reply(True, self.callback.encode(value))
            elif not self.callback.on_thread:
                self._await(value)
            elif not self.host.call_soon(self._await, value):
                self._reply(False, _LOOP_CLOSED)
        except BaseException as error:
            self._fail(error)
            if isinstance(error, KeyboardInterrupt | SystemExit) and not self.callback.on_thread:
                raise

    def _await(self, value: Awaitable[Any]) -> None:
        self.task = self.host.start(value if inspect.iscoroutine(value) else resolve(value), self._ended)
        if self.callback.on_thread and self.channel.bridge.is_cancelled(self.number):
            self.task.cancel()

    def _ended(self, task: asyncio.Task[Any]) -> None:
        if not task.done() or task.cancelled():
            self._reply(False, _CANCELLED if task.done() else _LOOP_CLOSED)
            return
        try:
            self._reply(True, self.callback.encode(task.result()))
        except BaseException as error:
            self._fail(error)

    def _fail(self, error: BaseException) -> None:
        message = encode(type(error).__name__)
        try:
            self.callback.failed(error)
            message = encode_failure(error)
        except Exception:  # an exception whose own `__str__` raises
            pass
        self._reply(False, message)

    def _reply(self, succeeded: bool, json: str) -> None:
        self.channel.requests.pop(self.number, None)
        _open.discard(self.number)
        self.channel.bridge.reply(self.number, succeeded, json)
        if self.stopped:
            self.stopped.set()

    def send(self, json: str) -> bool:
        """False once the request is over."""
        return self.channel.bridge.send(self.number, json)

    def cancel(self) -> None:
        if self.stopped:
            self.stopped.set()
        if self.task:
            self.host.call_soon(self.task.cancel)


class ToolContext:
    """A tool gets one through a parameter of this type, which the model does not see. It works from any thread."""

    __slots__ = ("_request", "_stopped")

    def __init__(self, request: Request) -> None:
        self._request = request
        self._stopped = request.stopped = threading.Event()

    @property
    def tool_call_id(self) -> str:
        return self._request.tool_call_id

    @property
    def cancelled(self) -> bool:
        """True once the run no longer wants the result. An async tool's task is cancelled too."""
        return self._request.channel.bridge.is_cancelled(self._request.number)

    def wait_cancelled(self, timeout: float | None = None) -> bool:
        """Blocks until the call is cancelled or `timeout` seconds pass, and says whether it was cancelled."""
        return self.cancelled or self._stopped.wait(timeout)

    def update(self, partial_result: object) -> None:
        """Emits `tool_execution_update`. It takes whatever a tool may return."""
        self._request.send(encode_result(partial_result))
