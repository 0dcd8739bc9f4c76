"""An agent loop that you can talk to while it works."""

import importlib
from typing import TYPE_CHECKING

from . import otel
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
from ._handle import SessionHandle
from ._inputs import ReturnedMessage, WithdrawnText
from ._models import ModelFunction, ScriptedModel, models
from ._native import VERSION
from ._pending import Pending
from ._results import Outcome
from ._run import Run
from ._session import Session
from ._store import SessionStore
from ._supervisor import Agent, Supervisor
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
    from . import types
    from ._agent_types import AgentType
    from .types import AgentRecord
else:

    def __getattr__(name: str) -> object:
        """The typed dicts take longer to build than the rest of the package, and few programs need them to run."""
        if name == "types":
            return importlib.import_module(".types", __name__)
        if module := {"AgentRecord": ".types", "AgentType": "._agent_types"}.get(name):
            return getattr(importlib.import_module(module, __name__), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
