"""Runs one function for the core, and replies once."""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import functools
import inspect
import time
from collections.abc import AsyncIterable
from types import CoroutineType
from typing import TYPE_CHECKING, Any

from ._ends import End
from ._functions import InvalidArguments
from ._loops import running_loop
from ._native import FULL, OVER
from ._threads import run_on_thread
from ._values import Encoded, encode, failure_message

if TYPE_CHECKING:
    from collections.abc import Awaitable, Callable

    from ._functions import Callback, Origin
    from ._loops import CallbackLoop
    from ._native import Bridge
    from ._spans import Span

# The requests that the running code is inside. With them, the core can refuse a wait that would never end.
within: contextvars.ContextVar[tuple[int, ...]] = contextvars.ContextVar("midrun_within", default=())
# By number, which is unique in the process.
running: dict[int, Request] = {}

_LOOP_CLOSED = encode("The event loop that ran this function has closed.")
_CANCELLED = encode("The task that ran this function was cancelled.")
# A generator that never awaits would otherwise keep the loop from the listeners, and from an abort.
_VALUES_PER_STEP = 64


class Request:
    __slots__ = ("_interrupted", "_news", "_waiters", "bridge", "callback", "item", "loop", "number", "origin", "task")

    def __init__(
        self, bridge: Bridge, loop: CallbackLoop, callback: Callback, origin: Origin, item: dict[str, Any]
    ) -> None:
        self.bridge = bridge
        self.loop = loop
        self.callback = callback
        self.origin = origin
        self.item = item
        self.number: int = item["request"]
        self.task: asyncio.Task[Any] | None = None
        self._interrupted = False
        # How often the request has got room to send, been cancelled or ended, and who waits for the next time.
        self._news = 0
        self._waiters: list[End] = []

    def start(self, span: Span | None) -> None:
        context = self.origin.context.copy()
        if span:
            context.run(span.enter)
        enclosing = filter(running.__contains__, context.get(within, ()))
        context.run(within.set, (*enclosing, self.number))
        running[self.number] = self
        if not self.callback.on_thread:
            context.run(self._run)
            return
        try:
            run_on_thread(functools.partial(context.run, self._run))
        except RuntimeError as error:  # the system has no more threads to give
            self._fail(error)

    def _run(self) -> None:
        try:
            value = self.callback.call(self.item["input"], self)
            if not inspect.isawaitable(value):
                self._reply(True, self.callback.encode(value, self))
            elif not self.callback.on_thread:
                self._await(value)
            elif not self.loop.call_soon(self._await, value):
                self._reply(False, _LOOP_CLOSED)
        except BaseException as error:
            self._fail(error)
            if isinstance(error, KeyboardInterrupt | SystemExit) and not self.callback.on_thread:
                raise

    def _await(self, work: Awaitable[Any]) -> None:
        self.task = self.loop.start(self._answer(work), functools.partial(self._ended, work))
        if self.callback.on_thread and self.is_cancelled:
            self.task.cancel()

    async def _answer(self, work: Awaitable[Any]) -> None:
        self._reply(True, self.callback.encode(await work, self))
        if self.task:  # an eager one comes this far before it is known
            self.loop.forget(self.task)

    def _ended(self, work: Awaitable[Any], task: asyncio.Task[Any]) -> None:
        if isinstance(work, CoroutineType) and inspect.getcoroutinestate(work) == inspect.CORO_CREATED:
            work.close()
        if not task.done() or task.cancelled():
            self._reply(False, _CANCELLED if task.done() else _LOOP_CLOSED)
        elif (error := task.exception()) is not None:
            self._fail(error)

    def _fail(self, error: BaseException) -> None:
        message = failure_message(error)
        with contextlib.suppress(Exception):  # the core must get its reply, whatever the program's logging does
            self.callback.failed(error, message, self)
        if isinstance(error, InvalidArguments):
            self.bridge.refuse(self.number, encode(message))
        self._reply(False, encode(message))

    def _reply(self, succeeded: bool, value: Encoded) -> None:
        running.pop(self.number, None)
        self.bridge.reply(self.number, succeeded, value)
        self.wake()

    @property
    def is_cancelled(self) -> bool:
        return self.bridge.is_cancelled(self.number)

    def cancel(self) -> None:
        self.wake()
        if self.task:
            self.loop.call_soon(self._interrupt, self.task)

    def _interrupt(self, task: asyncio.Task[Any]) -> None:
        self._interrupted = True
        task.cancel()

    def wake(self) -> None:
        self._news += 1
        while self._waiters:
            with contextlib.suppress(IndexError):  # another thread took the last one
                self._waiters.pop().set()

    def _news_after(self, seen: int) -> End:
        waiter = End()
        self._waiters.append(waiter)
        if self._news != seen:
            self.wake()
        return waiter

    def wait_cancelled(self, timeout: float | None) -> bool:
        deadline = None if timeout is None else time.monotonic() + timeout
        while True:
            seen = self._news
            if self.is_cancelled:
                return True
            waiter = self._news_after(seen)
            if not waiter.wait(deadline and deadline - time.monotonic()):
                with contextlib.suppress(ValueError):
                    self._waiters.remove(waiter)
                return self.is_cancelled

    def send(self, value: Encoded) -> bool:
        """False once the request is over. A function that has a thread to itself waits for slow listeners here."""
        seen = self._news
        sent = self.bridge.send(self.number, value)
        if sent == FULL and self.callback.on_thread and running_loop() is None:
            self._news_after(seen).wait()
        return sent != OVER

    def relay(self, values: Any, encode: Callable[[Any], Encoded]) -> Any:
        """Sends each of the values, no faster than they are read, and then closes their source.

        Gives what a generator returned or else its last value, or an awaitable of that. If it was cut off, `None`.
        """
        if isinstance(values, AsyncIterable):
            return self._relay_async(values, encode)
        if running_loop():
            return self._relay_async(_as_async(values), encode)
        last, iterator = None, iter(values)
        with _closing(values):
            while True:
                try:
                    last = next(iterator)
                except StopIteration as end:
                    return last if end.value is None else end.value
                if not self.send(encode(last)):
                    return None

    async def _relay_async(self, values: Any, encode: Callable[[Any], Encoded]) -> Any:
        last, count = None, 0
        async with contextlib.aclosing(values) if hasattr(values, "aclose") else contextlib.nullcontext():
            async for last in values:
                if self._interrupted:  # it caught the cancellation in order to say this
                    return last
                seen, count = self._news, count + 1
                sent = self.bridge.send(self.number, encode(last))
                if sent == OVER:
                    return None
                if sent == FULL:
                    await self._news_after(seen).on_loop()
                elif count % _VALUES_PER_STEP == 0:
                    await asyncio.sleep(0)
        return last


async def _as_async(values: Any) -> Any:
    with _closing(values):
        for value in values:
            yield value


def _closing(values: Any) -> contextlib.AbstractContextManager[object]:
    return contextlib.closing(values) if hasattr(values, "close") else contextlib.nullcontext()
