"""What a prompt ends with."""

from __future__ import annotations

from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from ._records import camel

if TYPE_CHECKING:
    from collections.abc import Callable, Mapping

    from . import types

T_co = TypeVar("T_co", covariant=True)


@dataclass(frozen=True)
class Outcome(Generic[T_co]):
    """How a prompt ended. `text`, `messages` and `usage` are those of this prompt alone."""

    disposition: types.Disposition
    delivered: bool
    text: str
    stop_reason: types.OutcomeStop
    messages: list[types.Message] = field(repr=False)
    usage: types.TotalUsage = field(repr=False)
    output: T_co | None
    """The validated value, if the prompt asked for one and got as far."""
    duplicate: bool = False
    """True when the `message_id` had been accepted before, so that this is the first outcome again."""
    pending_calls: list[types.PendingCall] = field(default_factory=list)
    """What the work waits for, when `stop_reason` is "waiting"."""

    @staticmethod
    def from_wire(outcome: Mapping[str, Any], convert: Callable[[Any], Any] | None = None) -> Outcome[Any]:
        """`convert` makes the prompt's own type of its output."""
        output = convert(outcome["output"]) if convert and "output" in outcome else outcome.get("output")
        values: list[Any] = [output if key == "output" else outcome[key] for key in _KEYS]
        return Outcome(*values)


_KEYS = [camel(each.name) for each in fields(Outcome)]
