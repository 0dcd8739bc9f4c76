"""Python writes options in snake_case, and the core in camelCase."""

import re
from collections.abc import Mapping
from typing import Any

from ._records import camel, snake

# What is under these options is the user's own data.
_VERBATIM = frozenset({"arguments", "env", "extraBody", "headers", "messages", "tools"})
# These map the user's own names to options.
_BY_NAME = frozenset({"agents", "mcpServers"})
# The arguments of methods, which no type of options lists.
_ARGUMENTS = frozenset({"streaming_behavior", "message_id", "tool_call_id"})


def camel_keys(answer: Mapping[str, Any]) -> dict[str, Any]:
    """A handler may spell the fields of its answer either way."""
    renamed = {camel(str(key)): value for key, value in answer.items()}
    if len(renamed) < len(answer):
        raise ValueError(f"a field is given in both spellings, among {', '.join(answer)}")
    return renamed


def to_core(options: Any, spellings: dict[str, str]) -> Any:
    """Renames options at any depth, and notes in `spellings` how each was written."""
    if options is None or isinstance(options, str | int | float):
        return options
    if isinstance(options, list | tuple):
        return [to_core(item, spellings) for item in options]
    if not isinstance(options, Mapping):
        return options
    renamed = {}
    for written, value in options.items():
        name = camel(str(written))
        if name in renamed:
            raise ValueError(f"{written} and {spellings[name]} are the same option")
        spellings[name] = str(written)
        if name in _VERBATIM:
            renamed[name] = value
        elif name in _BY_NAME and isinstance(value, Mapping):
            spellings.update((key, key) for key in value)
            renamed[name] = {key: to_core(item, spellings) for key, item in value.items()}
        else:
            renamed[name] = to_core(value, spellings)
    return renamed


def respell(message: str, spellings: Mapping[str, str]) -> str:
    """Names the options in an error as the user wrote them, or would. Quoted values and paths stay."""
    from .types import OPTION_NAMES

    def replace(match: re.Match[str]) -> str:
        word = match[0]
        return spellings.get(word) or (snake(word) if snake(word) in OPTION_NAMES | _ARGUMENTS else word)

    return re.sub(r'"[^"]*"|(?<![\w/\\])[a-z]+[A-Z]\w*', replace, message)
