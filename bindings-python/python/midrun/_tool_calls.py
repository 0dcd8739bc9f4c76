"""A tool as the bridge reads it, and what happens when the core calls it."""

from __future__ import annotations

import functools
import inspect
import logging
import weakref
from collections.abc import AsyncGenerator, Callable, Generator, Iterable
from inspect import Parameter
from types import FunctionType
from typing import Any

from ._callbacks import Handler
from ._errors import OptionsError
from ._functions import Call, Callback, layers
from ._native import ToolDefinition
from ._signatures import Signature, signature_of
from ._spelling import respell
from ._tools import Tool, ToolContext, ToolSettings
from ._values import Encoded, encode, pass_data, pass_result

Json = dict[str, Any]

# A blocked call never takes its values back, and one prompt may go on for days.
_MAX_PREPARED = 1024

_bare: weakref.WeakKeyDictionary[FunctionType, tuple[Signature, ToolDefinition]] = weakref.WeakKeyDictionary()


def describe_tools(tools: object) -> list[Json]:
    if tools is not None and not isinstance(tools, Iterable):
        raise OptionsError("tools must be a list of functions", "invalid_options")
    return [describe_tool(function) for function in tools or ()]


def describe_tool(function: object) -> Json:
    # Most tools are bare functions, which a server gives to one session after another.
    if isinstance(function, FunctionType) and not function.__dict__:
        if (known := _bare.get(function)) is None:
            known = _bare[function] = _read(function, {})[:2]
        return {"definition": known[1].number, "callback": _ToolCallback(function, *known)}
    settings = _settings_of(function)
    while isinstance(function, Tool):
        function = function.function
    if not callable(function):
        raise OptionsError(f"a tool must be a function, not {type(function).__name__}", "invalid_options")
    signature, definition, approval = _read(function, settings)
    callback = _ToolCallback(function, signature, definition)
    return {"definition": definition.number, "callback": callback, "needsApproval": approval}


def _read(function: Callable[..., Any], settings: Json) -> tuple[Signature, ToolDefinition, object]:
    """The last is what says whether a call needs approval."""
    approval, parameters = settings.pop("needs_approval", False), settings.pop("parameters", None)
    try:
        signature = signature_of(function, has_schema=parameters is not None)
    except Exception as error:
        name = settings.get("name") or getattr(function, "__name__", repr(function))
        raise OptionsError(f"tool {name!r}: its signature gives no schema: {error}", "invalid_options") from error
    name = settings.pop("name", signature.name)
    try:
        schema = signature.schema_json if parameters is None else encode(parameters)
        description = settings.pop("description", signature.description)
        definition = _define(name, description, schema, signature.show is not None, **settings)
        if not isinstance(approval, bool):
            approval = _Approval(approval, signature, (parameters or signature.schema).get("properties", {}))
    except (TypeError, ValueError) as error:
        message = respell(str(error), {"onSteer": "on_steer"})
        raise OptionsError(
            message if message.startswith("tool ") else f"tool {name!r}: {message}", "invalid_options"
        ) from error
    return signature, definition, approval


def _settings_of(function: object) -> Json:
    """Those of every `Tool` inside it, so that no wrapper drops a need for approval. The outer ones win."""
    settings: Json = {}
    for layer in layers(function):
        if isinstance(layer, Tool):
            for name in ToolSettings.__optional_keys__:
                if (value := getattr(layer, name)) is not None and value is not False:
                    settings.setdefault(name, value)
    return settings


@functools.lru_cache(maxsize=1024)
def _define(
    name: str, description: str, schema: str, prepare: bool, on_steer: str | None = None, **flags: bool
) -> ToolDefinition:
    """The core reads and compiles a tool once, however many sessions offer it."""
    fields = encode({"name": name, "description": description, "prepare": prepare, "onSteer": on_steer, **flags})
    return ToolDefinition(f'{fields[:-1]},"parameters":{schema}}}')


class _ToolCallback(Callback):
    __slots__ = ("definition", "signature")

    def __init__(self, function: Callable[..., Any], signature: Signature, definition: ToolDefinition) -> None:
        super().__init__(function, may_block=True)
        self.signature = signature
        # Its number is good only while it lives.
        self.definition = definition

    def call(self, argument: Json, call: Call) -> Any:
        signature, prepared, call_id = self.signature, call.origin.prepared, call.item["toolCallId"]
        seen, values = prepared.pop(call_id, (None, {}))
        if "prepare" in call.item and signature.show:
            values = signature.convert(argument)
            if len(prepared) >= _MAX_PREPARED:
                prepared.pop(next(iter(prepared.copy())), None)
            prepared[call_id] = (argument, values)
            return signature.show(argument, values)
        # The tool gets the very values that the gate saw, and validators run once.
        values = values if seen == argument else signature.convert(argument)
        if signature.context:
            values[signature.context] = ToolContext(call)
        result = self.function(*[values.pop(name) for name in signature.positional], **values)
        # A function that merely returns a generator, such as of rows, means it as data.
        if isinstance(result, AsyncGenerator) or (signature.yields and isinstance(result, Generator)):
            return call.relay(result, pass_result)
        return result

    def encode(self, value: object, call: Call | None) -> Encoded:
        return pass_data(value) if call and "prepare" in call.item else pass_result(value)

    def failed(self, error: BaseException, message: str, call: Call) -> None:
        logging.getLogger("midrun").debug("the tool %s raised", self.signature.name, exc_info=error)


class _Approval(Handler):
    """Says whether one call needs approval."""

    __slots__ = ("names", "signature", "takes_dict")

    def __init__(self, function: Callable[..., Any], signature: Signature, properties: Iterable[str]) -> None:
        if not callable(function):
            raise TypeError(f"needs_approval is True, False or a function, not {function!r}")
        super().__init__(function, may_block=True)
        self.signature = signature
        own = inspect.signature(function).parameters.values()
        named = [each for each in own if each.kind not in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)]
        required = [each.name for each in named if each.default is Parameter.empty]
        unknown = [name for name in required if name not in signature.names and name not in properties]
        self.takes_dict = len(required) == len(unknown) == 1
        if unknown and not self.takes_dict:
            raise TypeError(f"needs_approval takes {unknown[0]!r}, which is not one of the model's arguments")
        takes_all = any(each.kind is Parameter.VAR_KEYWORD for each in own)
        self.names = None if takes_all else {each.name for each in named}

    def call(self, argument: Json, call: Call) -> Any:
        if self.takes_dict:
            return self.function(argument)
        prepared = call.origin.prepared.get(call.item["toolCallId"])
        values = prepared[1] if prepared else self.signature.convert(argument)
        return self.function(**{name: values[name] for name in values if self.names is None or name in self.names})
