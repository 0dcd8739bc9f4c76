"""Reads a tool's description and schema from its function."""

from __future__ import annotations

import functools
import inspect
import math
import re
import sys
import typing
import weakref
from collections.abc import Callable
from inspect import Parameter
from types import CodeType, FunctionType, MethodType, SimpleNamespace
from typing import Any

from ._docstrings import split_docstring
from ._functions import InvalidArguments, is_generator, layers
from ._tools import ToolContext
from ._values import encode

Json = dict[str, Any]

# Importing pydantic costs more than starting the interpreter, and these need none of it.
_SCALARS = {str: "string", int: "integer", float: "number", bool: "boolean"}

# How many of a function's arguments a method or a partial has fixed, by which keywords, and whether it brings a schema.
_Shape = tuple[int, tuple[str, ...], bool]
_by_function: weakref.WeakKeyDictionary[Any, dict[_Shape, Signature]] = weakref.WeakKeyDictionary()
# A server often makes the same closures anew for each tenant, perhaps many from one `def`. Each has its annotations.
_Declarations = dict[object, tuple[object, dict[_Shape, "Signature"]]]
_by_code: weakref.WeakKeyDictionary[CodeType, _Declarations] = weakref.WeakKeyDictionary()
_MAX_DECLARATIONS = 1024


class Signature:
    """It holds no reference to the function, so that the cache does not keep one alive."""

    def __init__(self, function: Callable[..., Any], *, has_schema: bool) -> None:
        *_, source = wrapped = list(layers(function))
        # The model must not change what a partial has fixed.
        self._fixed = {name for layer in wrapped if isinstance(layer, functools.partial) for name in layer.keywords}
        self.name: str = getattr(function, "__name__", None) or getattr(source, "__name__", type(source).__name__)
        self.yields = any(map(is_generator, wrapped))
        declared = [each for each in inspect.signature(function).parameters.values() if each.name not in self._fixed]
        self.positional = [each.name for each in declared if each.kind is Parameter.POSITIONAL_ONLY]
        self.context = next((each.name for each in declared if _is_context(each.annotation)), None)
        parameters = [
            each.replace(annotation=_resolve(each, source))
            for each in ([] if has_schema else declared)
            if each.name != self.context and each.kind is not Parameter.VAR_POSITIONAL
        ]
        self.names = {each.name for each in parameters}

        self.schema: Json
        self._convert: Callable[[Json], Json]
        # Gives the converted arguments as JSON, if they can differ from what the core has made of them.
        self.show: Callable[[Json, Json], Json] | None = None
        if has_schema:
            self.schema, self._convert = {}, dict
        elif all(map(_is_scalar, parameters)):
            self.schema, self._convert = _describe_scalars(parameters)
        else:
            from ._validation import describe_parameters

            self.schema, self._convert, self.show = describe_parameters(parameters)
        properties = self.schema.get("properties", {})
        undescribed = {name for name in properties if "description" not in properties[name]}
        hidden = {*self._fixed, self.context or ""}
        self.description, descriptions = split_docstring(_docstring(source), undescribed | hidden)
        for name, schema in properties.items():
            if descriptions.get(name):
                schema["description"] = descriptions[name]
            if isinstance(schema.get("default"), float) and not math.isfinite(schema["default"]):
                del schema["default"]  # JSON cannot say it
        self.schema_json = encode(self.schema)

    def convert(self, arguments: Json) -> Json:
        """The values that the function is called with."""
        if fixed := self._fixed.intersection(arguments):
            raise InvalidArguments(f"{min(fixed)}: there is no such parameter")
        return self._convert(arguments)


def signature_of(function: Callable[..., Any], *, has_schema: bool) -> Signature:
    inner, fixed, keywords = function, 0, tuple[str, ...]()
    if isinstance(function, functools.partial) and not vars(function):
        inner, fixed, keywords = function.func, len(function.args), tuple(function.keywords)
    if isinstance(inner, MethodType):
        inner, fixed = inner.__func__, fixed + 1
    try:
        known = _by_function.get(inner) or _by_function.setdefault(inner, _of_same_declaration(inner))
    except TypeError:  # an object without a hash, or without weak references
        known = {}
    shape = (fixed, keywords, has_schema)
    if shape not in known:
        known[shape] = Signature(function, has_schema=has_schema)
    return known[shape]


def _of_same_declaration(function: object) -> dict[_Shape, Signature]:
    """What is known of another closure of the same `def`, if nothing that a signature reads sets the two apart."""
    wrapped = list(layers(function))
    declared = tuple(map(_declaration, wrapped))
    if None in declared:
        return {}
    known, annotations = _by_code.setdefault(wrapped[-1].__code__, {}), {**wrapped[-1].__annotations__}
    if len(known) >= _MAX_DECLARATIONS:
        known.clear()
    latest = known.get(declared)
    if latest is None or latest[0] != annotations:
        latest = known[declared] = (annotations, {})
    return latest[1]


def _declaration(function: object) -> object:
    """What a signature reads of one layer, but for its annotations. `None` if that cannot be told apart by value."""
    if not isinstance(function, FunctionType) or vars(function).keys() - {"__wrapped__"}:
        return None
    defaults = [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
    if not all(value is None or type(value) in _SCALARS for value in defaults):
        return None
    return function.__name__, function.__doc__, function.__code__.co_flags, id(function.__globals__), repr(defaults)


def _is_context(annotation: Any) -> bool:
    if isinstance(annotation, str):  # it may have been imported for the type checker alone
        return ToolContext.__name__ in re.findall(r"\w+", annotation)
    return annotation is ToolContext or ToolContext in typing.get_args(annotation)


def _resolve(parameter: Parameter, source: Any) -> Any:
    """One annotation at a time, so that the return type may be a name that only the type checker knows."""
    if parameter.annotation is Parameter.empty:
        return Any
    names = getattr(source, "__globals__", None) or vars(sys.modules[source.__module__])
    holder: Any = SimpleNamespace(__annotations__={"type": parameter.annotation})
    return typing.get_type_hints(holder, names, include_extras=True)["type"]


def _docstring(source: Any) -> str:
    own = None if inspect.isroutine(source) or inspect.isclass(source) else type(source).__call__.__doc__
    return inspect.cleandoc(own) if own else inspect.getdoc(source) or ""


def _is_scalar(parameter: Parameter) -> bool:
    return (
        parameter.kind is not Parameter.VAR_KEYWORD
        and any(parameter.annotation is kind for kind in _SCALARS)
        and (parameter.default is Parameter.empty or type(parameter.default) is parameter.annotation)
    )


def _describe_scalars(parameters: list[Parameter]) -> tuple[Json, Callable[[Json], Json]]:
    kinds = {each.name: each.annotation for each in parameters}
    defaults = {each.name: each.default for each in parameters if each.default is not Parameter.empty}
    properties = {
        name: {"type": _SCALARS[kind]} | ({"default": defaults[name]} if name in defaults else {})
        for name, kind in kinds.items()
    }
    schema = {"type": "object", "properties": properties, "additionalProperties": False}
    if required := [name for name in kinds if name not in defaults]:
        schema["required"] = required
    # The core has checked them, but JSON Schema lets 2.0 be an integer and 2 a number.
    return schema, lambda arguments: defaults | {name: kinds[name](value) for name, value in arguments.items()}
