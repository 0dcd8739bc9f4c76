"""The types in which Python's own objects meet the generated ones."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Literal, TypeAlias, TypeVar

from typing_extensions import TypedDict

from . import types
from ._models import ModelFunction, ScriptedModel, Stream
from ._values import Document, Image

E = TypeVar("E")
A = TypeVar("A")

Handler: TypeAlias = Callable[[E], A | Awaitable[A | None] | None]
Images: TypeAlias = Sequence[Image | types.Image | types.Content]
Documents: TypeAlias = Sequence[Document | types.Document | types.Content]
Model: TypeAlias = str | types.Endpoint | types.Script | ScriptedModel | ModelFunction | Stream
Unsubscribe: TypeAlias = Callable[[], None]
WhenBusy: TypeAlias = types.StreamingBehavior | Literal["follow_up"]


class SessionOptions(types.SessionOptions, total=False):
    fallback_models: Sequence[Model]
    """Tried in order when a model's retries run out or its account is empty."""


class SnakeCaseAnswer(TypedDict, total=False):
    """As `types.BeforeRequestAnswer`, in Python's spelling and with any kind of model."""

    system_prompt: str | None
    tools: Sequence[str] | None
    tool_choice: types.ToolChoice | None
    model: Model | None
    thinking_level: types.ThinkingLevel | None


RequestAnswer: TypeAlias = types.BeforeRequestAnswer | SnakeCaseAnswer


class MessageOptions(TypedDict, total=False):
    images: Images | None
    documents: Documents | None
    message_id: str | None
    """Once accepted, the same id again changes nothing."""


class PromptOptions(MessageOptions, total=False):
    streaming_behavior: WhenBusy | None
    """The queue to join if the session is busy. Without one, a busy session refuses."""
    output_retries: int | None
    """How many values that do not fit `output` go back to the model before the prompt fails."""
