"""The types of a supervisor's options that hold Python's own objects."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from . import types
from ._session import Session
from ._typing import Model

Setup: TypeAlias = Callable[[Session, types.AgentRecord], object]


class AgentType(types.AgentType, total=False):
    """One kind of child agent."""

    model: Model | None
    tools: Sequence[Callable[..., Any]]
    setup: Setup | None
    output: Any
    """A type or a JSON Schema. The `output` of each such agent's record is then the validated value."""
    output_retries: int | None
