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
from ._models import ModelFunction, ScriptedModel
from ._native import VERSION
from ._pending import Pending
from ._requests import ToolContext
from ._results import AgentRecord, Outcome
from ._run import Run
from ._session import Session
from ._supervisor import Agent, Supervisor
from ._tools import Tool, tool
from ._values import Image

__version__ = VERSION

__all__ = [
    "Agent",
    "AgentRecord",
    "AgentType",
    "BusyError",
    "ClosedError",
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
    "Run",
    "ScriptedModel",
    "Session",
    "Supervisor",
    "Tool",
    "ToolContext",
    "WouldDeadlockError",
    "text_delta",
    "tool",
    "types",
]

if TYPE_CHECKING:
    from . import types
    from ._typing import AgentType
else:

    def __getattr__(name: str) -> object:
        """The typed dicts take longer to build than the rest of the package, and few programs need them to run."""
        if name == "types":
            return importlib.import_module(".types", __name__)
        if name == "AgentType":
            return importlib.import_module("._typing", __name__).AgentType
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
