"""The calls that wait for the user: what is shown of them, and how they are answered."""

from __future__ import annotations

import fnmatch
import json
from typing import TYPE_CHECKING, Any

from .. import MidrunError
from .rows import few
from .transcript import describe_call

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from .. import Run, Session
    from ..types import Event, PendingCall, PendingKind, ToolCallEvent, ToolCallVerdict
    from .rows import Row
    from .transcript import Transcript

_WANTS = {"approval": "your approval", "result": "your answer"}


def ask_before(patterns: Sequence[str]) -> Callable[[ToolCallEvent], ToolCallVerdict]:
    """The handler that makes the calls of the tools with such names wait."""
    return lambda event: {"defer": any(fnmatch.fnmatchcase(event["toolName"], pattern) for pattern in patterns)}


class Approvals:
    """An answer goes to the first call of its kind among those that have been shown."""

    def __init__(self, session: Session, transcript: Transcript) -> None:
        self._session = session
        self._transcript = transcript
        self._waiting: dict[str, PendingCall] = {}

    def show(self, event: Event) -> None:
        match event["type"]:
            case "tool_call_waiting":
                self._add(event)
            case "tool_call_resolved":
                self._waiting.pop(event["toolCallId"], None)
            case "snapshot":
                self._keep_only(event["pendingCalls"])
            case "agent_settled":
                self._keep_only(event.get("pendingCalls", []))

    def first(self, kind: PendingKind) -> PendingCall | None:
        return next((call for call in self._waiting.values() if call["kind"] == kind), None)

    def answer(self, kind: PendingKind, **answer: Any) -> Run[Any]:
        if (call := self.first(kind)) is None:
            raise MidrunError(f"no call waits for {_WANTS[kind]}", "not_waiting")
        run = self._session.resolve_call(call["toolCallId"], **answer)
        _ = run.disposition  # raises a refusal
        del self._waiting[call["toolCallId"]]
        return run

    def rows(self) -> list[Row]:
        return few([[("class:warning", f"? {_asker(call)}"), *_title(call)] for call in self._waiting.values()])

    def _keep_only(self, calls: list[PendingCall]) -> None:
        for call in calls:
            self._add(call)
        self._waiting = {call["toolCallId"]: call for call in calls}

    def _add(self, call: PendingCall) -> None:
        if call["toolCallId"] in self._waiting:
            return
        self._waiting[call["toolCallId"]] = call
        # Whole, unlike the live row: nobody can approve what is cut off.
        arguments = [f"{name} = {json.dumps(value, ensure_ascii=False)}" for name, value in call["input"].items()]
        heading = f"{_asker(call)}{call['toolName']} waits for {_WANTS[call['kind']]}"
        self._transcript.say("\n".join([heading, *arguments]), "class:warning", "? ")


def _asker(call: PendingCall) -> str:
    return f"{agent}: " if (agent := call.get("agentId")) else ""


def _title(call: PendingCall) -> Row:
    return describe_call(call["toolName"], call["input"])
