"""The conversation as rows for the scrollback. A row is kept only until it has been printed."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Any

from .rows import PROMPT, Row, clip, wrap
from .text import abbreviated, count, uncoloured

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable

    from ..types import AssistantMessage, Content, Event, Message

_RESULT_ROWS = 4
_STYLES = {"text": "", "thinking": "class:thinking"}


class Transcript:
    def __init__(self, width: Callable[[], int]) -> None:
        self._width = width
        self._finished: list[Row] = []
        self._group = ""
        self._tail = ""
        self._tail_style = ""
        self._streaming = False
        self._calls: dict[str, Row] = {}
        self._detached: dict[str, Row] = {}
        self._queued_as: dict[str, str] = {}
        self._last_error = ""

    def take(self) -> list[Row]:
        """The rows that were finished since the last call."""
        rows, self._finished = self._finished, []
        return rows

    def tail(self) -> list[Row]:
        """The row of the reply that is still growing."""
        return [[(self._tail_style, self._tail)]] if self._tail else []

    def say(self, text: str, style: str = "class:dim", mark: str = "") -> None:
        self._separate("notes")
        self._add(text, style, mark)

    def error(self, text: str) -> None:
        self._last_error = text
        self.say(text, "class:error", "✗ ")

    def failure(self, text: str) -> None:
        """A run's error, which an event or another prompt of that run may have told already."""
        if text not in self._last_error:
            self.error(text)

    def table(self, entries: Iterable[tuple[str, str]]) -> None:
        entries = list(entries)
        column = min(max(len(name) for name, _ in entries) + 2, self._width() // 2)
        self._separate()
        for name, meaning in entries:
            self._add(meaning, "", f"{name} ".ljust(column), "class:accent")

    def show(self, event: Event) -> None:
        match event["type"]:
            case "snapshot":
                for message in event["messages"]:
                    self._replay(message)
                self._remember(event["queue"]["steeringIds"], event["queue"]["followUpIds"])
            case "agent_start" | "compaction_start":
                self._last_error = ""
            case "queue_update":
                self._remember(event["steeringIds"], event["followUpIds"])
            case "message_update":
                update = event["assistantMessageEvent"]
                if update["type"] == "text_delta":
                    self._stream(update["delta"], _STYLES["text"])
                elif update["type"] == "thinking_delta":
                    self._stream(update["delta"], _STYLES["thinking"])
                elif update["type"] in ("text_end", "thinking_end"):
                    self._end_stream()
            case "message_end":
                self._message(event["message"])
            case "tool_execution_detached":
                self._detach(event["toolCallId"])
            case "rewound":
                self.say("Went back to an earlier message; what followed it has left the conversation", mark="≡ ")
            case "tool_execution_end" if not event.get("waiting"):
                result = event["result"]["content"]
                self._result(event["toolCallId"], result, event["isError"], event.get("durationMs"))
            case "auto_retry_start":
                attempt = f"{event['attempt']} of {event['maxAttempts']}"
                self.say(f"Retry {attempt} in {event['delayMs'] / 1000:.1f} s", "class:warning", "↻ ")
            case "compaction_end":
                if done := event.get("result"):
                    before, after = abbreviated(done["tokensBefore"]), abbreviated(done["estimatedTokensAfter"])
                    self.say(f"Compacted the conversation from {before} to about {after} tokens", mark="≡ ")
                elif not event["aborted"]:
                    self.error(f"Compaction failed: {event.get('errorMessage')}")
            case "extension_error":
                self.error(f"{event['event']}: {event['error']}")
            case "agent_settled" if event["aborted"]:
                self.say("Stopped", "class:warning", "■ ")

    def _remember(self, steering: list[str], follow_up: list[str]) -> None:
        self._queued_as |= dict.fromkeys(steering, "steer") | dict.fromkeys(follow_up, "follow-up")

    def _replay(self, message: Message) -> None:
        """Shows what the events of a live message would have."""
        if message["role"] == "assistant":
            for block in message["content"]:
                if block["type"] != "toolCall":
                    self._stream(
                        block["text"] if block["type"] == "text" else block["thinking"], _STYLES[block["type"]]
                    )
                    self._end_stream()
        self._message(message)

    def _message(self, message: Message) -> None:
        match message["role"]:
            case "user":
                self._separate()
                queue = self._queued_as.pop(message.get("id") or "", None)
                self._add(text_of(message["content"]), "bold", f"{queue} {PROMPT}" if queue else PROMPT, "class:accent")
            case "assistant":
                self._reply_ended(message)
            case "toolResult" if message.get("details") == {"detached": True}:
                self._detach(message["toolCallId"])
            case "custom" if message["customType"] == "tool_result" and isinstance(
                about := message.get("details"), dict
            ):
                # Its output stands between a line of explanation with an opening tag, and a closing tag.
                output = "\n".join(text_of(message["content"][:1]).split("\n")[2:-1])
                self._result(about["toolCallId"], [{"type": "text", "text": output}], about["isError"], None)
            case "toolResult":
                self._result(message["toolCallId"], message["content"], message["isError"], None)
            case "custom" if message["display"]:
                self.say(text_of(message["content"]), mark="• ")
            case "compactionSummary" | "branchSummary":
                self.say(f"Summary of earlier messages:\n{message['summary']}", mark="≡ ")

    def _reply_ended(self, reply: AssistantMessage) -> None:
        self._end_stream()
        self._calls = {
            block["id"]: describe_call(block["name"], block["arguments"])
            for block in reply["content"]
            if block["type"] == "toolCall"
        }
        if reply["stopReason"] == "error":
            self.error(reply.get("errorMessage") or "The reply failed")
        elif reply["stopReason"] == "length":
            self.say("The reply was cut off at the output limit", "class:warning", "■ ")

    def _detach(self, call_id: str) -> None:
        if call := self._calls.pop(call_id, None):
            self._detached[call_id] = call
            self._separate("tools")
            self._finished.append(clip([("class:steer", "↪ goes on in the background: "), *call], self._width()))

    def _result(self, call_id: str, content: list[Content], failed: bool, duration_ms: int | None) -> None:
        """A call is shown once: when it ends, or else when its result enters the transcript."""
        if (call := self._calls.pop(call_id, None) or self._detached.pop(call_id, None)) is None:
            return
        self._separate("tools")
        width = self._width()
        took = f"  {duration_ms / 1000:.1f} s" if duration_ms and duration_ms >= 100 else ""
        mark = ("class:error", "✗ ") if failed else ("class:success", "✓ ")
        self._finished.append([*clip([mark, *call], width - len(took)), ("class:dim", took)])
        text = uncoloured(text_of(content)).strip("\r\n")
        # An error is often one long line, whose end matters.
        lines = wrap(text, width - 3) if failed else text.splitlines()
        style = "class:error" if failed else "class:dim"
        for line in lines[:_RESULT_ROWS]:
            self._finished.append(clip([(style, f"  {line}")], width))
        if len(lines) > _RESULT_ROWS:
            self._finished.append([("class:dim", f"  … {count(len(lines) - _RESULT_ROWS, 'more line')}")])

    def _stream(self, delta: str, style: str) -> None:
        if style != self._tail_style:
            self._end_stream()
        if not self._streaming:
            if not (delta := delta.lstrip("\r\n")):
                return
            self._separate()
            self._streaming, self._tail_style = True, style
        *rows, self._tail = wrap(self._tail + delta, self._width())
        self._finished += [[(style, row)] for row in rows]

    def _end_stream(self) -> None:
        self._finished += self.tail()
        self._tail, self._streaming = "", False

    def _separate(self, group: str = "") -> None:
        """Leaves an empty row, except between entries of one group."""
        self._end_stream()
        if not group or group != self._group:
            self._finished.append([])
        self._group = group

    def _add(self, text: str, style: str, mark: str, mark_style: str | None = None) -> None:
        for number, row in enumerate(wrap(text, self._width() - len(mark))):
            self._finished.append([(mark_style or style, " " * len(mark) if number else mark), (style, row)])


def text_of(content: list[Content]) -> str:
    return "\n".join(part["text"] if part["type"] == "text" else f"[{part['mimeType']}]" for part in content)


def describe_call(name: str, arguments: dict[str, Any]) -> Row:
    listed = " ".join(f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in arguments.items())
    return [("bold", name), ("", f" {listed}" if listed else "")]
