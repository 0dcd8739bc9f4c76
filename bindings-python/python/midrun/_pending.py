"""The end of something that a call has set going."""

from __future__ import annotations

import asyncio
import contextlib
import time
from collections.abc import Coroutine
from typing import TYPE_CHECKING, Any, TypeVar

from ._channel import ROOT
from ._errors import MidrunError, WouldDeadlockError, from_wire
from ._loops import report

if TYPE_CHECKING:
    from collections.abc import Callable, Generator

    from ._channel import Channel, Json
    from ._ends import End

T_co = TypeVar("T_co", covariant=True)

# Windows delivers Ctrl-C only between waits, and the loop that was dispatching may have stopped.
_WAIT_SLICE_SECONDS = 0.1


class Pending(Coroutine[Any, Any, T_co]):
    """Await it, give it to `asyncio.create_task` or `asyncio.run`, block on `wait()`, or ignore it."""

    def __init__(
        self,
        channel: Channel,
        call: Callable[[bool], Json],
        convert: Callable[[Any], T_co] = lambda value: value,
        *,
        deferred: bool = False,
        cancels: bool = False,
        on_cancel: Callable[[], None] | None = None,
    ) -> None:
        """`call` is told whether its caller will block. With `cancels`, the core hears of a cancelled wait."""
        self._channel = channel
        self._call: Callable[[bool], Json] | None = call
        self._convert = convert
        self._cancels = cancels
        self._on_cancel = on_cancel
        self._called: Json = {}
        self._end: End | None = None
        self._refusal: MidrunError | None = None
        self._observed = False
        self._steps: Generator[Any, Any, T_co] | None = None
        if not deferred:
            self._begin(blocking=False)

    def _begin(self, *, blocking: bool) -> None:
        call, self._call = self._call, None
        if call is None:
            return
        try:
            self._called = call(blocking)
        except MidrunError as refusal:
            # The traceback would tie this object into a cycle, and so delay the report if nobody awaits it.
            self._refusal = refusal.with_traceback(None)
        if "ticket" in self._called:
            self._end = self._channel.end_of(self._called["ticket"])

    def _value(self) -> T_co:
        if self._refusal:
            raise self._refusal
        end = self._end.value if self._end else self._called
        if "error" in end:
            origin = self._called.get("origin")
            raise from_wire(end["error"]) from (origin and origin.cause_of(end["error"]["message"]))
        return self._convert(end["value"])

    def _cancel(self) -> None:
        if self._end and not self._end.is_done:
            with contextlib.suppress(MidrunError):
                if self._on_cancel:
                    self._on_cancel()
                if self._cancels:
                    self._channel.call(ROOT, {"type": "cancel", "ticket": self._called["ticket"]})

    def done(self) -> bool:
        """Whether a wait would end at once."""
        return self._call is None and (self._end is None or self._end.is_done)

    def wait(self, timeout: float | None = None) -> T_co:
        """Blocks until the end. Ctrl-C acts as a cancelled task does; a `TimeoutError` changes nothing."""
        self._observed = True
        if not self.done() and (not self._channel.can_block() or self._channel.has_tasks_here()):
            raise WouldDeadlockError(
                "this thread runs midrun's callbacks and must not block; use await", "would_deadlock"
            )
        return self._block(timeout)

    def _block(self, timeout: float | None = None) -> T_co:
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        try:
            self._begin(blocking=True)
            while self._end and not self._end.is_done and (left := deadline - time.monotonic()) > 0:
                self._channel.ensure_dispatch(blocking=True)
                self._end.wait(min(left, _WAIT_SLICE_SECONDS))
        except BaseException:
            self._cancel()
            raise
        if not self.done():
            raise TimeoutError(f"still waiting after {timeout} s")
        return self._value()

    def __await__(self) -> Generator[Any, Any, T_co]:
        self._observed = True
        self._begin(blocking=False)
        if self._end and not self._end.is_done:
            try:
                self._channel.ensure_dispatch(blocking=False)
                yield from self._end.on_loop().__await__()
            except (asyncio.CancelledError, KeyboardInterrupt):
                self._cancel()
                raise
        return self._value()

    def send(self, value: Any) -> Any:
        self._steps = self._steps or self.__await__()
        return self._steps.send(value)

    def throw(self, *thrown: Any) -> Any:
        if self._steps is None:  # a task that was cancelled before its first step
            self._observed = True
            self._cancel()
            self._steps = self.__await__()
        return self._steps.throw(*thrown)

    def close(self) -> None:
        self._observed = True
        if self._steps:
            self._steps.close()

    def __del__(self) -> None:
        if self._refusal and not self._observed:
            report("a call that nobody awaited", self._refusal)


def wait_for_close(closing: Pending[Any]) -> None:
    """Ends a `with` block. Where no wait is possible, the closing goes on by itself."""
    if closing._channel.can_block():
        closing._observed = True
        closing._block()
