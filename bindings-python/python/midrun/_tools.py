"""Functions as tools."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterable, Mapping
from types import MethodType
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, TypeVar, overload

from ._callbacks import Callback, Origin
from ._errors import OptionsError
from ._requests import ToolContext
from ._signatures import Signature, signature_of
from ._values import encode_result

if TYPE_CHECKING:
    from ._requests import Request

P = ParamSpec("P")
R = TypeVar("R")


class Tool(Generic[P, R]):
    """A function with what its signature and docstring do not say. It can still be called as before.

    With `parameters`, a JSON Schema, the model's arguments are passed as keywords, unconverted. A batch that calls a
    `sequential` tool runs its calls one after another.
    """

    def __init__(
        self,
        function: Callable[P, R],
        *,
        name: str | None = None,
        description: str | None = None,
        parameters: Mapping[str, Any] | None = None,
        sequential: bool = False,
    ) -> None:
        self.function = self.__wrapped__ = function
        self.name = name
        self.description = description
        self.parameters = parameters
        self.sequential = sequential

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.function(*args, **kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> Tool[..., R]:
        """Lets it decorate a method."""
        if instance is None:
            return self
        return Tool(
            MethodType(self.function, instance),
            name=self.name,
            description=self.description,
            parameters=self.parameters,
            sequential=self.sequential,
        )


@overload
def tool(
    function: Callable[P, R],
    *,
    name: str | None = None,
    description: str | None = None,
    parameters: Mapping[str, Any] | None = None,
    sequential: bool = False,
) -> Tool[P, R]: ...
@overload
def tool(
    *,
    name: str | None = None,
    description: str | None = None,
    parameters: Mapping[str, Any] | None = None,
    sequential: bool = False,
) -> Callable[[Callable[P, R]], Tool[P, R]]: ...
def tool(function: Callable[..., Any] | None = None, **settings: Any) -> Any:
    """Makes a `Tool`, as `@midrun.tool` or `@midrun.tool(name=...)`."""
    return Tool(function, **settings) if function else lambda function: Tool(function, **settings)


class _ToolCallback(Callback):
    __slots__ = ("signature",)

    def __init__(self, function: Callable[..., Any], origin: Origin, signature: Signature) -> None:
        super().__init__(function, origin, may_block=True)
        self.signature = signature

    def call(self, argument: Any, request: Request) -> Any:
        signature = self.signature
        arguments = signature.convert(argument)
        if signature.context:
            arguments[signature.context] = ToolContext(request)
        return self.function(*[arguments.pop(name) for name in signature.positional], **arguments)

    def encode(self, value: object) -> str:
        return encode_result(value)

    def failed(self, error: BaseException) -> None:
        # The model gets only the message.
        logging.getLogger("midrun").debug("the tool %s raised", self.signature.name, exc_info=error)


def describe_tool(function: object, origin: Origin) -> dict[str, Any]:
    """A tool as the bridge reads it."""
    if not callable(function):
        raise OptionsError(f"a tool must be a function, not {type(function).__name__}", "invalid_options")
    made = function if isinstance(function, Tool) else Tool(function)
    try:
        signature = signature_of(made.function, has_schema=made.parameters is not None)
    except Exception as error:
        name = made.name or getattr(made.function, "__name__", repr(made.function))
        raise OptionsError(f"tool {name!r}: its signature gives no schema: {error}", "invalid_options") from error
    return {
        "name": signature.name if made.name is None else made.name,
        "description": signature.description if made.description is None else made.description,
        "parameters": signature.schema if made.parameters is None else made.parameters,
        "sequential": made.sequential,
        "callback": _ToolCallback(made.function, origin, signature),
    }


def describe_tools(tools: object, origin: Origin) -> list[dict[str, Any]]:
    if tools is not None and not isinstance(tools, Iterable):
        raise OptionsError("tools must be a list of functions", "invalid_options")
    return [describe_tool(function, origin) for function in tools or ()]
