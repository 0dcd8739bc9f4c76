"""What a prompt and a child agent end with."""

from __future__ import annotations

from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from ._spelling import camel

if TYPE_CHECKING:
    from collections.abc import Mapping

    from . import types

T_co = TypeVar("T_co", covariant=True)


@dataclass(frozen=True)
class Outcome(Generic[T_co]):
    """How a prompt ended. `messages` and `usage` are those of this call alone."""

    disposition: types.Disposition
    delivered: bool
    text: str
    stop_reason: types.OutcomeStop
    messages: list[types.Message] = field(repr=False)
    usage: types.Usage = field(repr=False)
    output: T_co | None
    """The validated value, if the prompt asked for one and was not aborted first."""

    @staticmethod
    def from_wire(outcome: Mapping[str, Any]) -> Outcome[Any]:
        outcome = {"output": None, **outcome}
        return Outcome(*[outcome[key] for key in _OUTCOME_KEYS])


@dataclass(frozen=True)
class AgentRecord:
    """A child agent as it stood at one moment."""

    id: str
    type: str
    status: types.AgentStatus
    result: str
    error: str | None
    turns: int
    tool_uses: int
    active_tools: list[str]
    compactions: int
    undelivered: list[str]
    usage: types.AgentUsage

    @staticmethod
    def from_wire(record: Mapping[str, Any]) -> AgentRecord:
        return AgentRecord(*[record[key] for key in _RECORD_KEYS])


_OUTCOME_KEYS = [camel(each.name) for each in fields(Outcome)]
_RECORD_KEYS = [camel(each.name) for each in fields(AgentRecord)]
