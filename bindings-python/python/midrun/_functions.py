"""The program's functions and contexts, which the core names by number."""

from __future__ import annotations

import contextvars
import functools
import inspect
import itertools
import json
from types import FunctionType
from typing import TYPE_CHECKING, Any, Protocol

from ._native import plain
from ._values import Document, Encoded, Image, simplify

if TYPE_CHECKING:
    from collections.abc import Awaitable, Callable, Iterator

_numbers = itertools.count(1)


class InvalidArguments(ValueError):
    """A tool's own validation has refused what the model sent."""


class Origin:
    """A caller's context. The functions that do that caller's work run in copies of it."""

    __slots__ = ("context", "model", "number", "prepared", "raised")

    def __init__(self) -> None:
        self.context = contextvars.copy_context()
        self.number = next(_numbers)
        # By call id: the arguments that were converted for a gate, and the values that it saw.
        self.prepared: dict[str, tuple[Any, dict[str, Any]]] = {}
        # What a handler last chose for a request, which must live until the core has read the answer.
        self.model: object = None
        self.raised: tuple[str, BaseException] | None = None

    def cause_of(self, message: str) -> BaseException | None:
        """What a function raised while it did this work, if that is what the core's error tells of."""
        return self.raised[1] if self.raised and self.raised[0] in message else None


class Call(Protocol):
    """One call of a function, as the function's `Callback` sees it."""

    origin: Origin
    item: dict[str, Any]
    """The bridge's `request` item."""

    @property
    def is_cancelled(self) -> bool: ...
    def wait_cancelled(self, timeout: float | None) -> bool: ...
    def send(self, value: Encoded) -> bool: ...
    def relay(self, values: Any, encode: Callable[[Any], Encoded]) -> Any | Awaitable[Any]: ...


class Callback:
    """One of the program's functions. This kind runs on the event loop, and its value is ignored."""

    __slots__ = ("function", "number", "on_thread", "origin")

    origin: Origin
    """That of the call which passed the function to the core. It serves for work that has none of its own."""

    def __init__(self, function: Callable[..., Any], *, may_block: bool = False) -> None:
        if not callable(function):
            raise TypeError(f"expected a function, not {type(function).__name__}")
        self.function = function
        self.number = next(_numbers)
        self.on_thread = may_block and not is_async(function)

    def call(self, argument: Any, call: Call) -> Any:
        """Gives the function's value, or an awaitable of it."""
        return self.function(argument)

    def encode(self, value: object, call: Call | None) -> Encoded:
        return "null"

    def failed(self, error: BaseException, message: str, call: Call) -> None:
        """Hears of what the function raised. The core gets only the message."""
        call.origin.raised = (message, error)


def encode_passing(value: object, passed: list[Callback]) -> Encoded:
    """With its number in place of each `Callback`, which is added to `passed`."""

    def replace(value: object) -> Any:
        if isinstance(value, Callback):
            passed.append(value)
            return value.number
        return simplify(value) if isinstance(value, Image | Document) else None

    return plain(value, replace) or json.dumps(
        value, default=lambda value: replace(value) or simplify(value), allow_nan=False
    )


def keep(passed: list[Callback], origin: Origin, table: dict[int, Callback]) -> None:
    """Puts them in a channel's table, until the core releases them."""
    for callback in passed:
        callback.origin = origin
        table[callback.number] = callback


def layers(function: Any) -> Iterator[Any]:
    """A function and all that it wraps, down to the function as it was written."""
    while True:
        yield function
        if isinstance(function, functools.partial):
            function = function.func
        elif hasattr(function, "__wrapped__"):
            function = function.__wrapped__
        else:
            return


def is_async(function: Callable[..., Any]) -> bool:
    """Whether a call only makes a coroutine or an async generator, and so cannot block."""
    return bool(_flags(function) & (inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR))


def is_generator(function: Callable[..., Any]) -> bool:
    """Whether it was written with `yield`, plain or async."""
    return bool(_flags(function) & (inspect.CO_GENERATOR | inspect.CO_ASYNC_GENERATOR))


def _flags(function: Any) -> int:
    if isinstance(function, FunctionType):
        return function.__code__.co_flags
    while isinstance(function, functools.partial):
        function = function.func
    code = getattr(function if inspect.isroutine(function) else type(function).__call__, "__code__", None)
    return code.co_flags if code else 0
