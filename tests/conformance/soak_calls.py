"""The soak's moves that reach single calls, and the account of every call."""

import random
import threading
import time
from collections import Counter
from pathlib import Path

from dialects import Json
from subject import MORE_TOOLS, call_of, release

WEIGHTS = {"now": 14, "stop_call": 6, "resolve_call": 20}
TOOLS = ["work"] * 4 + ["guarded"] * 2 + [tool["name"] for tool in MORE_TOOLS]
ANSWERS: dict[str, list[Json]] = {
    "approval": [{"approve": True}, {"approve": True}, {"approve": False}, {"result": "of the wrong kind"}],
    "result": [{"result": "given"}, {"error": "failed"}],
}
REACHED = ("tool_execution_start", "tool_call_waiting")
LONGEST_CALL_S = 0.15
LONGEST_WAIT_S = 0.05


class Calls:
    """Calls that take a moment, so that commands find them running."""

    def __init__(self, scratch: Path) -> None:
        self.scratch = scratch
        self.made: dict[str, str] = {}
        self.timers: list[threading.Timer] = []

    def __enter__(self) -> "Calls":
        return self

    def __exit__(self, *_: object) -> None:
        for timer in self.timers:
            timer.join()

    def make(self, chance: random.Random) -> Json:
        name, tool = f"{chance.getrandbits(48):x}", chance.choice(TOOLS)
        self.made[f"call_{name}"] = tool
        timer = threading.Timer(chance.random() * LONGEST_CALL_S, release, (self.scratch, name, "done"))
        timer.start()
        self.timers.append(timer)
        return call_of(tool, name)

    def await_one(self, events: list[Json]) -> None:
        """Gives the run a moment to reach a call, or most moves would find none."""
        seen, deadline = len(events), time.monotonic() + LONGEST_WAIT_S
        while time.monotonic() < deadline and not any(event["type"] in REACHED for event in events[seen:]):
            time.sleep(0.002)

    def command(self, kind: str, chance: random.Random, events: list[Json]) -> Json:
        """Aims at the latest call that waited or started. Whether it still does is left to the race."""
        wanted = "tool_call_waiting" if kind == "resolve_call" else "tool_execution_start"
        latest = next((event for event in events[::-1] if event["type"] == wanted), {"toolCallId": "none"})
        command: Json = {"type": kind, "toolCallId": latest["toolCallId"]}
        if kind == "resolve_call":
            command["answer"] = chance.choice(ANSWERS[latest.get("kind", "approval")])
        return command

    def account(self, events: list[Json], taken: list[Json]) -> Counter[str]:
        """`taken` are the `resolve_call` commands that were not refused."""
        messages = [event["message"] for event in events if event["type"] == "message_end"]
        whole = (message for message in messages if message.get("stopReason") == "toolUse")
        called = Counter(part["id"] for message in whole for part in message["content"] if part["type"] == "toolCall")
        results = Counter(message["toolCallId"] for message in messages if message["role"] == "toolResult")
        detached = Counter(event["toolCallId"] for event in events if event["type"] == "tool_execution_detached")
        notices = Counter(message["details"]["toolCallId"] for message in messages if message["role"] == "custom")
        starts = {f"call_{mark.name}": mark.stat().st_size for mark in (self.scratch / "started").iterdir()}
        approved = {command["toolCallId"] for command in taken if command["answer"].get("approve")}
        barred = {call for call, tool in self.made.items() if tool in ("guarded", "external")} - approved
        answers = Counter(command["toolCallId"] for command in taken)
        return Counter(
            detached=detached.total(),
            resolved=answers.total(),
            lost=(called - results).total() + (detached - notices).total(),
            doubled=(results - called).total() + (notices - detached).total(),
            repeated=sum(count > 1 for count in [*starts.values(), *answers.values()]),
            unapproved=len(barred & starts.keys()),
        )
