"""A session with a child, for tests to kill. As a program, it submits one message to a file or a store and stays."""

import asyncio
import json
import sys
from pathlib import Path

import midrun
from rig import Agent, text_of, texts


class Family(Agent):
    """`front TOOL` and `back TOOL` make its model hand `use TOOL` to a child, in the foreground or the background."""

    def __init__(self, name, folder):
        super().__init__(name, folder)
        child = super().options("", {})
        self.supervisor = midrun.Supervisor(child["model"], agents={"helper": {"tools": child["tools"]}})

    async def parent_model(self, request):
        last = request["messages"][-1]
        where, _, tool = text_of(last).partition(" ")
        if last["role"] == "user" and where in ("front", "back"):
            arguments = {"subagent_type": "helper", "prompt": f"use {tool}", "run_in_background": where == "back"}
            yield {"type": "toolCall", "name": "Agent", "arguments": arguments}
        else:
            yield f"Heard: {text_of(last)}"

    def options(self, id="", metadata=None):
        return {"model": self.parent_model, "supervisor": self.supervisor}


def ends_reported(messages):
    return sum("has ended" in text for text in texts(messages, "custom"))


async def main(location, folder, text, options):
    family = Family("victim", folder)
    if location.endswith(".jsonl"):
        chat = midrun.Session(**family.options(), session_file=Path(location))
    else:
        chat = midrun.SessionStore(location, session=family.options, **options).get("chat")
    print((await chat.prompt(text)).stop_reason, flush=True)
    await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(main(*json.loads(sys.argv[1])))
