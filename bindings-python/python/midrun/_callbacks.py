"""Listeners, handlers and commands."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from ._errors import OptionsError
from ._functions import Call, Callback, is_generator
from ._loops import current_loop, report
from ._spelling import camel_keys
from ._values import Encoded, encode, pass_data, pass_result

if TYPE_CHECKING:
    import asyncio
    from collections.abc import Callable


class Reaction(Callback):
    """A function that is told of something."""

    __slots__ = ()

    def __init__(self, function: Callable[..., Any], *, may_block: bool = False) -> None:
        super().__init__(function, may_block=may_block)
        if is_generator(function):
            raise OptionsError(f"{function!r} is a generator, so a call would not run it", "invalid_options")


class Command(Reaction):
    """In a store it comes as a request, which must not wait for an async one either."""

    __slots__ = ()

    def call(self, argument: Any, call: Call) -> None:
        start_unawaited(self.function(argument), "a command")


class Listener(Reaction):
    __slots__ = ()

    def failed(self, error: BaseException, message: str, call: Call) -> None:
        report("a listener", error)


class Handler(Reaction):
    """What an answer means is for the core to say. Only `None` may reach it as no answer, which lets a call run."""

    __slots__ = ()

    def encode(self, value: object, call: Call | None) -> Encoded:
        if value is None:
            return "null"
        if isinstance(value, Mapping):
            return pass_data(camel_keys(value))
        try:
            json = encode(value)
        except (TypeError, ValueError):  # a short handler often returns some object by accident
            json = "null"
        return encode(f"<{type(value).__name__}>") if json in ("null", "{}") else json


class ResultHandler(Reaction):
    __slots__ = ()

    def encode(self, value: object, call: Call | None) -> Encoded:
        return pass_result(value)


def start_unawaited(value: object, what: str) -> None:
    """Nobody waits for a listener or a command, but if it is async, it must still run."""
    if not inspect.iscoroutine(value):
        return

    def ended(task: asyncio.Task[Any]) -> None:
        if task.done() and not task.cancelled() and (error := task.exception()):
            report(what, error)

    loop = current_loop()
    if loop.is_here:
        loop.start(value, ended)
    else:
        loop.call_soon(loop.start, value, ended)
