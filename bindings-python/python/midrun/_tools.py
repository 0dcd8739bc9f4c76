"""Functions as tools."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping
from types import MethodType
from typing import TYPE_CHECKING, Any, Generic, Literal, ParamSpec, TypedDict, TypeVar, overload

from ._values import pass_result

if TYPE_CHECKING:
    from collections.abc import Awaitable

    from typing_extensions import Unpack

    from ._functions import Call

P = ParamSpec("P")
R = TypeVar("R")


class ToolSettings(TypedDict, total=False):
    """What a function's signature and docstring do not say."""

    name: str | None
    description: str | None
    parameters: Mapping[str, Any] | None
    """A JSON Schema of your own. The model's arguments are then passed as keywords, unconverted."""
    sequential: bool
    """A batch that calls this tool runs its calls one after another."""
    needs_approval: bool | Callable[..., bool | Awaitable[bool]]
    """A function takes any of the tool's parameters by name, or else one dict of them all."""
    external: bool
    """The function never runs: each call waits until `resolve_call` brings its result."""
    idempotent: bool
    """A call that a crash cut off is run again, with the same id."""
    on_steer: Literal["detach", "cancel", "wait"] | None
    """What a steer that cannot wait does to a running call."""


class Tool(Generic[P, R]):
    """A function with its settings. It can still be called as before, and a partial or a wrapper of it keeps them."""

    def __init__(self, function: Callable[P, R], **settings: Unpack[ToolSettings]) -> None:
        if unknown := settings.keys() - ToolSettings.__optional_keys__:
            raise TypeError(f"a tool has no setting {min(unknown)!r}, only {', '.join(ToolSettings.__annotations__)}")
        self.function = self.__wrapped__ = function
        self.name = settings.get("name")
        self.description = settings.get("description")
        self.parameters = settings.get("parameters")
        self.sequential = settings.get("sequential", False)
        self.needs_approval = settings.get("needs_approval", False)
        self.external = settings.get("external", False)
        self.idempotent = settings.get("idempotent", False)
        self.on_steer = settings.get("on_steer")

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.function(*args, **kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> Tool[..., R]:
        """Lets it decorate a method."""
        if instance is None:
            return self
        bound: Tool[..., R] = copy.copy(self)
        bound.function = bound.__wrapped__ = MethodType(self.function, instance)
        return bound


@overload
def tool(function: Callable[P, R], **settings: Unpack[ToolSettings]) -> Tool[P, R]: ...
@overload
def tool(**settings: Unpack[ToolSettings]) -> Callable[[Callable[P, R]], Tool[P, R]]: ...
def tool(function: Callable[..., Any] | None = None, **settings: Unpack[ToolSettings]) -> Any:
    """Makes a `Tool`, as `@midrun.tool` or `@midrun.tool(name=...)`."""
    return (lambda function: Tool(function, **settings)) if function is None else Tool(function, **settings)


class ToolContext:
    """A tool gets one through a parameter of this type, which the model does not see. It works from any thread."""

    __slots__ = ("_call",)

    def __init__(self, call: Call) -> None:
        self._call = call

    @property
    def tool_call_id(self) -> str:
        tool_call_id: str = self._call.item["toolCallId"]
        return tool_call_id

    @property
    def session_id(self) -> str:
        """In a store, the id that `get` takes, also for a child agent's tools."""
        session_id: str = self._call.item["sessionId"]
        return session_id

    @property
    def metadata(self) -> dict[str, Any]:
        """That of the stored session. Outside a store it is empty."""
        metadata: dict[str, Any] = self._call.item.get("metadata", {})
        return metadata

    @property
    def cancelled(self) -> bool:
        """True once the run no longer wants the call to go on. An async tool's task is cancelled too."""
        return self._call.is_cancelled

    def wait_cancelled(self, timeout: float | None = None) -> bool:
        """Blocks until the call is cancelled or `timeout` seconds pass, and says whether it was cancelled."""
        return self._call.wait_cancelled(timeout)

    def update(self, partial_result: object) -> None:
        """Emits `tool_execution_update`. It takes whatever a tool may return.

        While a listener is far behind, a plain tool waits here. An async tool that wants the same yields its progress.
        """
        self._call.send(pass_result(partial_result))
