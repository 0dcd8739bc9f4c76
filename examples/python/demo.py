"""An agent is corrected during a long tool, answers at once, and still gets the tool's result. See where each lands."""

import asyncio
import os
import textwrap
import time
from collections.abc import Mapping
from typing import Any

import midrun
from midrun.types import Event

PROMPT = "Migrate the tables orders and events together. Then drop the table users."
STEER = "Do not drop users! Tell me that you heard."
FOLLOW_UP = "Then write a one-line summary."
SECONDS = {"orders": 0.5, "events": 3.0}

SCRIPT = midrun.ScriptedModel(
    [
        {"tool_calls": [{"name": "migrate", "arguments": {"table": table}} for table in SECONDS]},
        {"text": "Heard: users stays. The events table is still migrating.", "pace_ms": 20},
        {"text": "Now events is done too.", "pace_ms": 20},
        {"text": "Migrated orders and events; kept users.", "pace_ms": 20},
    ]
)

LANDINGS = {
    STEER: 'the steer, sent "now": without waiting for the slow tool',
    FOLLOW_UP: "the follow-up: once the agent had nothing else to do",
}


async def migrate(table: str) -> str:
    """Migrate one table."""
    await asyncio.sleep(SECONDS.get(table, 0.5))
    return f"{table} is migrated"


def summarize(message: Mapping[str, Any]) -> str:
    parts = [
        block.get("text") or f"{block['name']}({', '.join(map(str, block['arguments'].values()))})"
        for block in message["content"]
        if block["type"] in ("text", "toolCall")
    ]
    return textwrap.shorten(" ".join(parts), 75)


def landing(message: Mapping[str, Any]) -> str:
    if message["role"] == "custom":
        return "the slow tool's result, once it came"
    return LANDINGS.get(summarize(message), "") if message["role"] == "user" else ""


async def main() -> None:
    began = time.monotonic()
    first_result = asyncio.Event()

    def log(who: str, text: str) -> None:
        print(f"  {time.monotonic() - began:4.1f} s  {who:<7} {text}", flush=True)

    def show(event: Event) -> None:
        if event["type"] == "tool_execution_end":
            log("tool", summarize(event["result"]))
            first_result.set()
        elif event["type"] == "tool_execution_detached":
            log("tool", f"{event['toolName']} goes on in the background")
        elif event["type"] == "message_end" and event["message"]["role"] == "assistant":
            log("model", summarize(event["message"]))
        elif event["type"] == "message_end" and event["message"]["role"] == "user":
            log("lands", summarize(event["message"]))

    model = os.environ.get("MIDRUN_MODEL")
    print("Using the model in MIDRUN_MODEL." if model else "Using a scripted model; set MIDRUN_MODEL for a real one.")
    print("\nAs it happens")
    async with midrun.Session(model=None if model else SCRIPT, tools=[migrate]) as session:
        session.subscribe(show)
        run = asyncio.create_task(session.prompt(PROMPT))
        await asyncio.wait([run, asyncio.create_task(first_result.wait())], return_when=asyncio.FIRST_COMPLETED)
        if run.done():
            run.result()  # raises if the model could not be reached
        # `submit` is right even if a real model has already finished.
        log("you", f"follow-up {FOLLOW_UP!r}: {session.submit(FOLLOW_UP, 'followUp')}")
        log("you", f"now {STEER!r}: {session.submit(STEER, 'now')}")
        await run
        await session.settled()

        print("\nThe conversation")
        for number, message in enumerate(session.messages, 1):
            note = f"   <- {where}" if (where := landing(message)) else ""
            print(f"  {number:2}. {message['role']:<10} {summarize(message)}{note}")


if __name__ == "__main__":
    asyncio.run(main())
