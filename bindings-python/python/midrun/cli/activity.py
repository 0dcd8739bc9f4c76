"""What the session is doing now: the rows around the editor, which are redrawn and never scroll."""

from __future__ import annotations

import math
import time
from dataclasses import dataclass
from typing import TYPE_CHECKING

from .rows import few
from .text import abbreviated, uncoloured
from .transcript import describe_call, text_of

if TYPE_CHECKING:
    from .. import Session
    from ..types import Event, Message, QueueState
    from .rows import Row

_SPINNER = "◐◓◑◒"
_PHASES = {
    "agent_start": "starting",
    "turn_start": "waiting for the model",
    "thinking_start": "thinking",
    "text_start": "replying",
    "toolcall_start": "writing a call",
    "tool_execution_start": "running tools",
    "compaction_start": "compacting",
    "auto_retry_start": "retrying",
}
SPINNER_SECONDS = 0.2


@dataclass
class _Call:
    title: Row
    progress: str = ""
    detached: bool = False

    def row(self) -> Row:
        place = [("class:steer", "in the background: ")] if self.detached else []
        return [("class:accent", f"{_spinner()} "), *place, *self.title, ("class:dim", f"  {self.progress}")]


class Activity:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._queue: QueueState = session.queue
        self._calls: dict[str, _Call] = {}
        self._retry_at = 0.0
        self._facts = ""
        self.unfinished = False
        """Whether the conversation ends in something other than a whole reply."""
        self.phase = ""
        """Empty when the session is idle."""
        self.refresh()

    @property
    def is_busy(self) -> bool:
        """Asks the session, since its events may still be on their way."""
        state = self._session.state
        return state["isStreaming"] or state["isCompacting"]

    @property
    def has_queue(self) -> bool:
        return bool(self._queue["steering"] or self._queue["followUp"])

    @property
    def detached(self) -> list[str]:
        """The ids of the calls in the background, oldest first."""
        return [call_id for call_id, call in self._calls.items() if call.detached]

    def show(self, event: Event) -> None:
        kind = event["assistantMessageEvent"]["type"] if event["type"] == "message_update" else event["type"]
        if self.phase != "stopping":
            self.phase = _PHASES.get(kind, self.phase)
        match event["type"]:
            case "queue_update":
                self._queue = event
            case "tool_execution_start":
                self._calls[event["toolCallId"]] = _Call(describe_call(event["toolName"], event["args"]))
            case "tool_execution_update" if call := self._calls.get(event["toolCallId"]):
                call.progress = uncoloured(text_of(event["partialResult"]["content"]).rstrip().rpartition("\n")[2])
            case "tool_execution_detached" if call := self._calls.get(event["toolCallId"]):
                call.detached = True
            case "turn_end" if self.detached and self.phase != "stopping":
                self.phase = "waiting for the background"
            case "rewound":
                self.refresh()
            case "tool_execution_end":
                self._calls.pop(event["toolCallId"], None)
            case "auto_retry_start":
                self._retry_at = time.monotonic() + event["delayMs"] / 1000
            case "snapshot" if event["messages"]:
                self.unfinished = not _is_answer(event["messages"][-1])
            case "message_end":
                self.unfinished = not _is_answer(event["message"])
                if event["message"]["role"] == "assistant":
                    self.refresh()
            case "agent_settled" | "compaction_end":
                self.phase = ""
                self.refresh()

    def refresh(self) -> None:
        """Reads what no event carries."""
        state, stats = self._session.state, self._session.stats
        self.phase = (self.phase or "working") if self.is_busy else ""
        self.unfinished &= state["messageCount"] > 0
        model, tokens = state["model"], stats["tokens"]
        sent = tokens["input"] + tokens["cacheRead"] + tokens["cacheWrite"]
        facts = [model["id"], f"↑{abbreviated(sent)} ↓{abbreviated(tokens['output'])} tokens"]
        if context := stats.get("contextUsage"):
            facts.append(f"{context['percent']:.0f}% of {abbreviated(context['contextWindow'])}")
        if stats["cost"]:
            facts.append(f"${stats['cost']:.3f}")
        if state["thinkingLevel"] != "off":
            facts.append(f"thinking {state['thinkingLevel']}")
        self._facts = " · ".join(facts)

    def tools(self) -> list[Row]:
        return few([call.row() for call in self._calls.values()])

    def pending(self) -> list[Row]:
        steering = [[("class:steer", "  steer      "), ("", text)] for text in self._queue["steering"]]
        follow_up = [[("class:follow-up", "  follow-up  "), ("", text)] for text in self._queue["followUp"]]
        return few(steering) + few(follow_up)

    def status(self) -> list[Row]:
        phase = self.phase
        if phase == "retrying":
            phase += f" in {max(0, math.ceil(self._retry_at - time.monotonic()))} s"
        state = ("class:accent", f"{_spinner()} {phase}") if phase else ("class:success", "● ready")
        return [[state, ("class:dim", f" · {self._facts}")]]


def _is_answer(message: Message) -> bool:
    return message["role"] == "assistant" and message["stopReason"] in ("stop", "length")


def _spinner() -> str:
    return _SPINNER[int(time.monotonic() / SPINNER_SECONDS) % len(_SPINNER)]
