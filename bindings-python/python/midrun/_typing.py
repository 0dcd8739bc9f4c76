"""The types in which Python's own objects meet the generated ones."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any, Literal, TypeAlias, TypeVar

from typing_extensions import TypedDict

from . import types
from ._models import ModelFunction, ScriptedModel, Stream
from ._results import AgentRecord
from ._session import Session
from ._values import Image

E = TypeVar("E")
A = TypeVar("A")

Handler: TypeAlias = Callable[[E], A | Awaitable[A | None] | None]
Images: TypeAlias = Sequence[Image | types.Image]
Model: TypeAlias = str | types.Endpoint | types.Script | ScriptedModel | ModelFunction | Stream
Setup: TypeAlias = Callable[[Session, AgentRecord], object]
Unsubscribe: TypeAlias = Callable[[], None]
WhenBusy: TypeAlias = types.StreamingBehavior | Literal["follow_up"]


class PromptOptions(TypedDict, total=False):
    streaming_behavior: WhenBusy | None
    """The queue to join if the session is busy. Without one, a busy session refuses."""
    images: Images | None
    message_id: str | None
    """Once accepted, the same id again changes nothing."""
    output_retries: int | None
    """How many values that do not fit `output` go back to the model before the prompt fails."""


class AgentType(types.AgentType, total=False):
    """One kind of child agent."""

    model: Model | None
    tools: Sequence[Callable[..., Any]]
    setup: Setup | None
