"""The program's functions, as a channel keeps them."""

from __future__ import annotations

import contextvars
import functools
import inspect
import itertools
from typing import TYPE_CHECKING, Any

from ._hosts import current_host, report
from ._values import encode, encode_result

if TYPE_CHECKING:
    import asyncio
    from collections.abc import Awaitable, Callable

    from ._requests import Request

_numbers = itertools.count(1)


class Origin:
    """The context of the call that started a session's latest run. All its callbacks run in copies of it."""

    __slots__ = ("context",)

    def __init__(self) -> None:
        self.context = contextvars.copy_context()


class Callback:
    """A function that the core names by number. This kind runs on the event loop, and its value is ignored."""

    __slots__ = ("function", "number", "on_thread", "origin")

    def __init__(self, function: Callable[..., Any], origin: Origin, *, may_block: bool = False) -> None:
        if not callable(function):
            raise TypeError(f"expected a function, not {type(function).__name__}")
        self.function = function
        self.origin = origin
        self.number = next(_numbers)
        self.on_thread = may_block and not is_async(function)

    def call(self, argument: Any, request: Request) -> Any:
        """Gives the function's value, or an awaitable of it."""
        return self.function(argument)

    def encode(self, value: object) -> str:
        return "null"

    def failed(self, error: BaseException) -> None:
        """Hears of what the function raised, besides the core."""


class Listener(Callback):
    __slots__ = ()

    def failed(self, error: BaseException) -> None:
        report("a listener", error)


class Handler(Callback):
    __slots__ = ()

    def encode(self, value: object) -> str:
        # Only a dict is an answer. A short handler often returns something else by accident.
        return encode(value) if isinstance(value, dict) else "null"


class ResultHandler(Callback):
    __slots__ = ()

    def encode(self, value: object) -> str:
        return encode_result(value)


def is_async(function: Callable[..., Any]) -> bool:
    """Whether a call only makes a coroutine or an async generator, and so cannot block."""
    while isinstance(function, functools.partial):
        function = function.func
    if not inspect.isroutine(function):
        function = type(function).__call__
    return inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function)


async def resolve(awaitable: Awaitable[Any]) -> Any:
    return await awaitable


def start_unawaited(value: object, what: str) -> None:
    """Nobody waits for a listener or a command, but if it is async, it must still run."""
    if not inspect.iscoroutine(value):
        return

    def ended(task: asyncio.Task[Any]) -> None:
        if task.done() and not task.cancelled() and (error := task.exception()):
            report(what, error)

    host = current_host()
    if host.is_here:
        host.start(value, ended)
    else:
        host.call_soon(host.start, value, ended)
