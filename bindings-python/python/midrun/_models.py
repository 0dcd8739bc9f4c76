"""The models that live in the program: a script, or a function."""

from __future__ import annotations

import asyncio
import contextlib
import inspect
from collections.abc import AsyncIterable, Awaitable, Callable, Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

from ._callbacks import Callback, Origin
from ._channel import ROOT, Channel
from ._spelling import to_core
from ._values import encode

if TYPE_CHECKING:
    from ._requests import Request
    from .types import ModelDelta, ModelRequest, ScriptedReply

Deltas: TypeAlias = "Iterable[str | ModelDelta] | AsyncIterable[str | ModelDelta]"
Stream: TypeAlias = Callable[["ModelRequest"], "Deltas | Awaitable[Deltas]"]

# A generator that never awaits would otherwise keep the loop from the listeners, and from an abort.
_DELTAS_PER_STEP = 64


class ScriptedModel:
    """A model that gives these replies in order, for tests and demos."""

    def __init__(self, replies: Sequence[str | ScriptedReply], *, context_window: int | None = None) -> None:
        spellings: dict[str, str] = {}
        script = to_core({"replies": replies, "context_window": context_window}, spellings)
        self._channel = Channel()
        self._target: int = self._channel.call(ROOT, {"type": "open_script", "script": script}, spellings)["value"]

    @property
    def requests(self) -> list[ModelRequest]:
        """What it has been asked so far."""
        requests: list[ModelRequest] = self._channel.call(self._target, {"type": "get_requests"})["value"]
        return requests


@dataclass(frozen=True)
class ModelFunction:
    """A generator function as the model, with what the session should know of it. A bare function works too."""

    function: Stream
    _: KW_ONLY
    id: str | None = None
    context_window: int | None = None
    """Without it, the session compacts only after an overflow."""
    max_tokens: int | None = None


class _ModelCallback(Callback):
    __slots__ = ()

    def call(self, argument: Any, request: Request) -> Any:
        return _forward(self.function(argument), request)


def _forward(deltas: Any, request: Request) -> Awaitable[None] | None:
    if inspect.isawaitable(deltas) or isinstance(deltas, AsyncIterable):
        return _forward_async(deltas, request)
    with contextlib.closing(deltas) if hasattr(deltas, "close") else contextlib.nullcontext():
        for delta in [deltas] if isinstance(deltas, str) else deltas:
            if not request.send(encode(delta)):
                break
    return None


async def _forward_async(deltas: Any, request: Request) -> None:
    if inspect.isawaitable(deltas):
        if rest := _forward(await deltas, request):
            await rest
        return
    async with contextlib.aclosing(deltas) if hasattr(deltas, "aclose") else contextlib.nullcontext():
        count = 0
        async for delta in deltas:
            if not request.send(encode(delta)):
                break
            count += 1
            if count % _DELTAS_PER_STEP == 0:
                await asyncio.sleep(0)


def describe_model(model: object, origin: Origin) -> object:
    """The `model` option as the bridge reads it."""
    if isinstance(model, ScriptedModel):
        return {"script": model._target}
    if callable(model):
        model = ModelFunction(model)
    if not isinstance(model, ModelFunction):
        return model
    callback = _ModelCallback(model.function, origin, may_block=True)
    name = model.id or getattr(model.function, "__name__", None)
    return {"callback": callback, "id": name, "context_window": model.context_window, "max_tokens": model.max_tokens}
