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
from types import SimpleNamespace
from typing import Any

from ._requests import ToolContext

Json = dict[str, Any]

# Importing pydantic costs more than starting the interpreter, and these need none of it.
_SCALARS = {str: "string", int: "integer", float: "number", bool: "boolean"}

# By function, then by whether it is bound and whether it brings its own schema.
_cache: weakref.WeakKeyDictionary[Any, dict[tuple[bool, bool], Signature]] = weakref.WeakKeyDictionary()


class Signature:
    """It holds no reference to the function, so that the cache does not keep one alive."""

    def __init__(self, function: Callable[..., Any], *, has_schema: bool) -> None:
        source, bound = _unwrap(function)
        self.name: str = getattr(function, "__name__", None) or getattr(source, "__name__", type(source).__name__)
        self.description, descriptions = _read_docstring(source)
        declared = [each for each in inspect.signature(function).parameters.values() if each.name not in bound]
        self.positional = [each.name for each in declared if each.kind is Parameter.POSITIONAL_ONLY]
        self.context: str | None = None
        parameters = []
        for parameter in declared:
            if _is_context(parameter.annotation):
                self.context = parameter.name
            elif not has_schema and parameter.kind is not Parameter.VAR_POSITIONAL:
                parameters.append(parameter.replace(annotation=_resolve(parameter, source)))

        self.schema: Json
        self.convert: Callable[[Json], Json]
        if has_schema:
            self.schema, self.convert = {}, dict
        elif all(map(_is_scalar, parameters)):
            self.schema, self.convert = _describe_scalars(parameters)
        else:
            from ._validation import describe_parameters

            self.schema, self.convert = describe_parameters(parameters)
        for name, schema in self.schema.get("properties", {}).items():
            if name in descriptions:
                schema.setdefault("description", descriptions[name])
            if isinstance(schema.get("default"), float) and not math.isfinite(schema["default"]):
                del schema["default"]  # JSON cannot say it


def signature_of(function: Callable[..., Any], *, has_schema: bool) -> Signature:
    is_method = inspect.ismethod(function)
    try:
        known = _cache.setdefault(function.__func__ if inspect.ismethod(function) else function, {})
    except TypeError:  # an object without a hash, or without weak references
        known = {}
    if (is_method, has_schema) not in known:
        known[is_method, has_schema] = Signature(function, has_schema=has_schema)
    return known[is_method, has_schema]


def _unwrap(function: Any) -> tuple[Any, set[str]]:
    """The function as it was written, and the keywords that partials have fixed, which the model must not change."""
    bound: set[str] = set()
    while True:
        if isinstance(function, functools.partial):
            bound |= function.keywords.keys()
            function = function.func
        elif hasattr(function, "__wrapped__"):
            function = function.__wrapped__
        else:
            return function, bound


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


def _read_docstring(source: Any) -> tuple[str, dict[str, str]]:
    """The description of the tool, and those of its parameters."""
    own = None if inspect.isroutine(source) or inspect.isclass(source) else type(source).__call__.__doc__
    text = inspect.cleandoc(own) if own else inspect.getdoc(source) or ""
    if "\n" not in text:
        return text, {}
    import docstring_parser

    parsed = docstring_parser.parse(text)
    descriptions = {each.arg_name: each.description for each in parsed.params if each.description}
    # With no parameters to take out, every word stays, such as a section of notes.
    return ((parsed.description or "").strip() if descriptions else text), descriptions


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
