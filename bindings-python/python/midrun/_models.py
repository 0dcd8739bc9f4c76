"""The catalogue, and the models that live in the program: a script, or a function."""

from __future__ import annotations

import inspect
from collections.abc import AsyncIterable, Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

from ._callbacks import Handler
from ._channel import ROOT, Channel
from ._functions import Call, Callback, encode_passing, keep
from ._spelling import camel_keys, to_core
from ._values import Encoded, pass_data

if TYPE_CHECKING:
    from .types import KnownModel, ModelDelta, ModelRequest, Prices, ScriptedReply

Deltas: TypeAlias = "Iterable[str | ModelDelta] | AsyncIterable[str | ModelDelta]"
Stream: TypeAlias = Callable[["ModelRequest"], "Deltas | Awaitable[Deltas]"]


def models() -> list[KnownModel]:
    """The models whose names bring a context window, prices and thinking levels."""
    known: list[KnownModel] = Channel().call(ROOT, {"type": "models"})["value"]
    return known


class ScriptedModel:
    """A model that gives these replies in order, for tests and demos."""

    def __init__(self, replies: Sequence[str | ScriptedReply], *, context_window: int | None = None) -> None:
        script = {"replies": replies, "context_window": context_window}
        self._channel = Channel()
        self._target: int = self._channel.call(ROOT, {"type": "open_script"}, script=script)["value"]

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
    cost: Prices | None = None
    """What its tokens cost, which a budget in dollars needs."""


class _ModelCallback(Callback):
    __slots__ = ()

    def call(self, argument: Any, call: Call) -> Any:
        return _relay(self.function(argument), call)


class _Supplier(Callback):
    """Gives an endpoint's key, or its headers, for one request."""

    __slots__ = ()

    def call(self, argument: Any, call: Call) -> Any:
        return self.function()

    def encode(self, value: object, call: Call | None) -> Encoded:
        return pass_data(value)


class RequestHandler(Handler):
    """A `before_request` handler, whose answer may hold any kind of model."""

    __slots__ = ("table",)

    def __init__(self, function: Callable[..., Any], table: dict[int, Callback]) -> None:
        super().__init__(function, may_block=True)
        self.table = table

    def encode(self, value: object, call: Call | None) -> Encoded:
        if not (call and isinstance(value, Mapping) and value.get("model")):
            return super().encode(value, call)
        passed: list[Callback] = []
        answer = encode_passing(camel_keys({**value, "model": to_core(describe_model(value["model"]), {})}), passed)
        keep(passed, call.origin, self.table)
        call.origin.model = value["model"]
        return answer


def _relay(deltas: Any, call: Call) -> Any:
    if inspect.isawaitable(deltas):
        return _relay_later(deltas, call)
    return call.relay([deltas] if isinstance(deltas, str) else deltas, pass_data)


async def _relay_later(deltas: Awaitable[Any], call: Call) -> None:
    await _relay(await deltas, call)


def describe_model(model: object) -> object:
    """The `model` option as the bridge reads it."""
    if isinstance(model, ScriptedModel):
        return {"script": model._target}
    if callable(model):
        model = ModelFunction(model)
    if isinstance(model, Mapping):
        functions = [name for name in ("api_key", "apiKey", "headers") if callable(model.get(name))]
        return {**model, **{name: {"callback": _Supplier(model[name], may_block=True)} for name in functions}}
    if not isinstance(model, ModelFunction):
        return model
    described = {**vars(model), "id": model.id or getattr(model.function, "__name__", None)}
    return {"callback": _ModelCallback(described.pop("function"), may_block=True), **described}
