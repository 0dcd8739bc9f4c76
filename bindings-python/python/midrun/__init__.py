"""An agent loop that you can talk to while it works."""

import importlib
from typing import TYPE_CHECKING

from ._errors import (
    BusyError,
    ClosedError,
    FileError,
    InputError,
    LimitError,
    MidrunError,
    ModelError,
    OptionsError,
    WouldDeadlockError,
)
from ._events import EventStream, text_delta
from ._inputs import ReturnedMessage, WithdrawnText
from ._models import ModelFunction, ScriptedModel, models
from ._native import VERSION
from ._pending import Pending
from ._results import Outcome
from ._run import Run
from ._session import Session
from ._tools import Tool, ToolContext, tool
from ._values import Document, Image

__version__ = VERSION

__all__ = [
    "Agent",
    "AgentRecord",
    "AgentType",
    "BusyError",
    "ClosedError",
    "Document",
    "EventStream",
    "FileError",
    "Image",
    "InputError",
    "LimitError",
    "MidrunError",
    "ModelError",
    "ModelFunction",
    "OptionsError",
    "Outcome",
    "Pending",
    "ReturnedMessage",
    "Run",
    "ScriptedModel",
    "Session",
    "SessionHandle",
    "SessionStore",
    "Supervisor",
    "Tool",
    "ToolContext",
    "WithdrawnText",
    "WouldDeadlockError",
    "models",
    "otel",
    "text_delta",
    "tool",
    "types",
]

if TYPE_CHECKING:
    from . import otel, types
    from ._agent_types import AgentType
    from ._handle import SessionHandle
    from ._store import SessionStore
    from ._supervisor import Agent, Supervisor
    from .types import AgentRecord
else:
    # A program that uses none of these does not wait for them to load.
    _MODULES = {
        "Agent": "._supervisor",
        "AgentRecord": ".types",
        "AgentType": "._agent_types",
        "SessionHandle": "._handle",
        "SessionStore": "._store",
        "Supervisor": "._supervisor",
    }

    def __getattr__(name: str) -> object:
        if name in ("otel", "types"):
            return importlib.import_module(f".{name}", __name__)
        if name in _MODULES:
            return globals().setdefault(name, getattr(importlib.import_module(_MODULES[name], __name__), name))
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
