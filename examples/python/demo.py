"""An agent runs a slow batch of tools, is steered in the middle and gets a follow-up. See where each message lands."""

import asyncio
import os
import time
from collections.abc import Mapping
from typing import Any

import midrun
from midrun.types import Event

PROMPT = "Migrate the tables orders, invoices and events together. Then migrate users."
STEER = "Leave the users table alone."
FOLLOW_UP = "Then write a one-line summary."
SECONDS = {"orders": 0.5, "invoices": 1.0, "events": 1.5}

SCRIPT = midrun.ScriptedModel(
    [
        {"tool_calls": [{"name": "migrate", "arguments": {"table": table}} for table in SECONDS]},
        {"text": "Understood: users stays as it is.", "pace_ms": 40},
        {"text": "Migrated orders, invoices and events; skipped users.", "pace_ms": 40},
    ]
)

LANDINGS = {
    STEER: "the steer: after the whole batch, before the model's next request",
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
    return " ".join(parts)


async def main() -> None:
    began = time.monotonic()
    first_result = asyncio.Event()

    def log(who: str, text: str) -> None:
        print(f"  {time.monotonic() - began:4.1f} s  {who:<7} {text}", flush=True)

    def show(event: Event) -> None:
        if event["type"] == "tool_execution_end":
            log("tool", summarize(event["result"]))
            first_result.set()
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
        log("you", f"steer {STEER!r}: {session.submit(STEER, 'steer')}")
        await run
        await session.settled()

        print("\nThe conversation")
        for number, message in enumerate(session.messages, 1):
            text = summarize(message)
            note = f"   <- {LANDINGS[text]}" if message["role"] == "user" and text in LANDINGS else ""
            print(f"  {number}. {message['role']:<10} {text}{note}")


if __name__ == "__main__":
    asyncio.run(main())
