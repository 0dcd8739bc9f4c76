"""The options that hold Python's own objects, as the bridge reads them."""

from collections.abc import Mapping
from typing import Any

from ._models import describe_model
from ._tool_calls import describe_tools


def describe_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """Those of a session, a fork, a supervisor or an agent type."""
    described = dict(options)
    for name, value in options.items():
        if name == "model":
            described[name] = describe_model(value)
        elif name == "tools" and value is not None:
            described[name] = describe_tools(value)
        elif name in ("fallback_models", "fallbackModels") and isinstance(value, list | tuple):
            described[name] = [describe_model(model) for model in value]
    return described
