"""All that needs pydantic, which is imported only when a tool or an output does."""

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterator
from inspect import Parameter
from typing import Any

from pydantic import TypeAdapter, ValidationError
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import to_json

from ._functions import InvalidArguments
from ._values import encode, to_plain

Json = dict[str, Any]
Described = tuple[Json, Callable[[Any], Any]]


class _Schema(GenerateJsonSchema):
    ignored_warning_kinds = {"skipped-choice", "non-serializable-default"}  # noqa: RUF012

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def describe_parameters(
    parameters: list[Parameter],
) -> tuple[Json, Callable[[Json], Json], Callable[[Json, Json], Json]]:
    """The schema of a function's arguments, what turns the model's JSON into them, and what shows them to a gate."""

    def collect(**arguments: Any) -> dict[str, Any]:
        return arguments

    by_keyword = [
        each if each.kind is Parameter.VAR_KEYWORD else each.replace(kind=Parameter.KEYWORD_ONLY) for each in parameters
    ]
    collect.__signature__ = inspect.Signature(by_keyword)  # type: ignore[attr-defined]
    collect.__annotations__ = {each.name: each.annotation for each in parameters}
    schema, convert = _describe(collect)
    for field in schema["properties"].values():
        field.pop("title", None)
    names = [each.name for each in parameters if each.kind is not Parameter.VAR_KEYWORD]
    properties = list(schema["properties"])
    aliases = dict(zip(names, properties, strict=True)) if len(names) == len(properties) else {}

    def show(arguments: Json, values: Json) -> Json:
        """A value that has no JSON form is shown as the model wrote it, or not at all if it is a default."""
        shown = dict(arguments)
        for name, value in values.items():
            key = aliases.get(name, name)
            if (key in properties or key in arguments) and not isinstance(value, Iterator):
                with contextlib.suppress(TypeError, ValueError):
                    encode(plain := to_plain(value))
                    shown[key] = plain
        return shown

    return schema, convert, show


def describe_output(kind: Any) -> Described:
    return _describe_cached(kind) if isinstance(kind, type) else _describe(kind)


def _describe(kind: Any) -> Described:
    adapter: TypeAdapter[Any] = TypeAdapter(kind)

    def convert(value: Any) -> Any:
        try:
            # As JSON, where even a strict model takes a string for a date.
            return adapter.validator.validate_json(to_json(value))
        except ValidationError as error:
            faults = [f"{'.'.join(map(str, fault['loc'])) or 'value'}: {fault['msg']}" for fault in error.errors()]
            raise InvalidArguments("\n".join(faults)) from error

    return adapter.json_schema(schema_generator=_Schema), convert


_describe_cached = functools.lru_cache(maxsize=256)(_describe)
