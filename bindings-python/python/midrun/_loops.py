"""The event loops on which callbacks run: the program's, and one on a thread of the package's own."""

from __future__ import annotations

import asyncio
import atexit
import contextlib
import contextvars
import os
import socket
import threading
import weakref
from typing import TYPE_CHECKING, Any, Protocol

from . import _logs
from ._errors import ClosedError
from ._native import Waker, after_fork_in_child

if TYPE_CHECKING:
    from collections.abc import Callable, Coroutine

    from ._spans import Recorder

# What a waker gives, in place of a channel's number, when the log has records.
_LOGS = 0
_EXIT_WAIT_SECONDS = 1
_NEVER_SECONDS = 1e9


class Resident(Protocol):
    """A channel, as the loop that it is at home on sees it."""

    def dispatch(self, loop: CallbackLoop) -> None: ...
    def leave(self, closed: CallbackLoop) -> None: ...


class _Process:
    """All that the package keeps for the whole process."""

    def __init__(self) -> None:
        # Reentrant, because a finalizer may need it at any moment.
        self.lock = threading.RLock()
        self.loops: weakref.WeakKeyDictionary[asyncio.AbstractEventLoop, CallbackLoop] = weakref.WeakKeyDictionary()
        self.own: CallbackLoop | None = None
        self.channels: weakref.WeakValueDictionary[int, Resident] = weakref.WeakValueDictionary()
        # Work goes on though the program has dropped its session.
        self.busy: dict[int, Resident] = {}
        self.exiting = False
        self.recorder: Recorder | None = None


process = _Process()


class CallbackLoop:
    """One event loop, with the one waker that serves all the channels that are at home on it."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.loop = weakref.ref(loop)
        self.thread: threading.Thread | None = None
        self.closed = False
        # Each with what must happen when it ends.
        self.tasks: dict[asyncio.Task[Any], Callable[[asyncio.Task[Any]], None]] = {}
        self.channels: weakref.WeakSet[Resident] = weakref.WeakSet()
        reader, writer = socket.socketpair()
        reader.setblocking(False)
        writer.setblocking(False)
        self._descriptor = reader.fileno()
        self._relay: asyncio.AbstractEventLoop | None = None
        self.waker = Waker(reader, writer)
        # In an empty context, so that the loop does not keep the first caller's.
        contextvars.Context().run(self._listen, loop)

    def _listen(self, loop: asyncio.AbstractEventLoop) -> None:
        # A loop does not announce that it closes, but it then drops its callbacks.
        def on_readable() -> None:
            self._drain(self.waker.reset())

        weakref.finalize(on_readable, self._close).atexit = False
        try:
            loop.add_reader(self._descriptor, on_readable)
        except NotImplementedError:  # Windows' default loop
            loop.call_later(_NEVER_SECONDS, on_readable)
            self._relay = relay = own_loop().loop()
            assert relay
            relay.call_soon_threadsafe(relay.add_reader, self._descriptor, self._pass_on)

    def _pass_on(self) -> None:
        self.call_soon(self._drain, self.waker.reset())

    def _drain(self, ready: int) -> None:
        for done in range(1, ready + 1):
            number = self.waker.pop()
            channel = number and (process.busy.get(number) or process.channels.get(number))
            try:
                if channel:
                    channel.dispatch(self)
                elif number == _LOGS:
                    _logs.emit()
            except BaseException:
                self.call_soon(self._drain, ready - done)
                raise

    @property
    def is_running(self) -> bool:
        loop = self.loop()
        return not self.closed and loop is not None and (self.thread is not None or loop.is_running())

    @property
    def is_here(self) -> bool:
        """Whether the calling code runs on this loop."""
        loop = running_loop()
        return loop is not None and loop is self.loop()

    def call_soon(self, function: Callable[..., object], *arguments: object) -> bool:
        """From any thread. False if the loop has closed."""
        if loop := self.loop():
            with contextlib.suppress(RuntimeError):
                loop.call_soon_threadsafe(function, *arguments)
                return True
        return False

    def start(self, work: Coroutine[Any, Any, Any], ended: Callable[[asyncio.Task[Any]], None]) -> asyncio.Task[Any]:
        """On the loop's thread. `ended` gets the task when it is done, or when the loop closes under it."""
        task = asyncio.create_task(work)
        self.tasks[task] = ended
        task.add_done_callback(self._end)
        return task

    def forget(self, task: asyncio.Task[Any]) -> None:
        """For a task that has seen to its own end, which then costs the loop no further turn."""
        self.tasks.pop(task, None)
        task.remove_done_callback(self._end)

    def _end(self, task: asyncio.Task[Any]) -> None:
        if ended := self.tasks.pop(task, None):
            ended(task)

    def _close(self) -> None:
        if self.closed or process.exiting:
            return
        self.closed = True
        for channel in list(self.channels):
            channel.leave(self)
        for task in list(self.tasks):
            self._end(task)
            # The run has been told, so asyncio's complaints about a task that was cut off would only be noise.
            task._log_destroy_pending = False  # type: ignore[attr-defined]
            with contextlib.suppress(Exception):
                task.get_coro().close()
        if self._relay:
            self._relay.call_soon_threadsafe(self._relay.remove_reader, self._descriptor)
            self._relay.call_soon_threadsafe(self.waker.close)
        else:
            self.waker.close()


def running_loop() -> asyncio.AbstractEventLoop | None:
    return asyncio._get_running_loop()


def current_loop() -> CallbackLoop:
    """The caller's loop, or else the package's."""
    loop = running_loop()
    if loop is None:
        return own_loop()
    known = process.loops.get(loop)
    if known is None:
        known = process.loops[loop] = CallbackLoop(loop)
    return known


def own_loop() -> CallbackLoop:
    with process.lock:
        if process.exiting:
            raise ClosedError("the interpreter is shutting down", "closed")
        if process.own is None:
            loop = asyncio.SelectorEventLoop()
            known = process.own = process.loops[loop] = CallbackLoop(loop)
            known.thread = threading.Thread(target=_serve, args=(loop,), name="midrun-callbacks", daemon=True)
            known.thread.start()
        return process.own


def _serve(loop: asyncio.AbstractEventLoop) -> None:
    while not process.exiting:
        try:
            loop.run_forever()
        except (SystemExit, KeyboardInterrupt) as error:
            report("a callback", error)
    loop.close()


def report(what: str, error: BaseException) -> None:
    """As asyncio reports a callback that raises: through the loop's exception handler, which logs by default."""
    message = f"midrun: {what} failed"
    if loop := running_loop():
        loop.call_exception_handler({"message": message, "exception": error})
    else:
        import logging

        logging.getLogger("asyncio").error(message, exc_info=error)


@atexit.register
def _stop() -> None:
    """No callback may be in the middle of a `print` when the interpreter freezes daemon threads."""
    process.exiting = True
    if (own := process.own) and own.thread and (loop := own.loop()):
        own.call_soon(loop.stop)
        for task in list(own.tasks):
            task._log_destroy_pending = False  # type: ignore[attr-defined]
        own.thread.join(_EXIT_WAIT_SECONDS)


# What a forked child inherits shares its sockets and selectors with the parent, so it must never be cleaned up.
_inherited: list[object] = []


def _after_fork() -> None:
    after_fork_in_child()
    _logs.after_fork()
    for loop, known in list(process.loops.items()):
        known.closed = True
        _inherited.append((loop, known))
    process.lock, process.loops, process.own = threading.RLock(), weakref.WeakKeyDictionary(), None


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
