"""The example's tools, and a stand-in for a model. Replace them with your own."""

import asyncio
import re
from collections.abc import AsyncIterator
from typing import Any

import midrun
from midrun.types import ModelDelta, ModelRequest


async def work(task: str) -> str:
    """Do one task. It takes eight seconds."""
    await asyncio.sleep(8)
    return f"Finished: {task}"


@midrun.tool(needs_approval=True)
def publish(what: str) -> str:
    """Make something public."""
    return f"Published: {what}"


TOOLS = [work, publish]


async def stand_in(request: ModelRequest) -> AsyncIterator[str | ModelDelta]:
    """Calls a tool with whatever it is told, slowly enough to be steered."""
    last: Any = request["messages"][-1]
    said = last["content"][0].get("text", "an attachment")
    call: ModelDelta | None = None
    if last["role"] != "user":
        text = "That did not go ahead. What next?" if last["isError"] else "That is done."
    elif "<tool-output-" in said:
        text = "The call in the background has ended."
    elif wanted := re.search(r"\bpublish\b\s*(.*)", said, re.IGNORECASE):
        text = "Everyone will see that, so I need your approval first."
        call = {"type": "toolCall", "name": "publish", "arguments": {"what": wanted[1] or "everything"}}
    else:
        text = "I will work on that. Meanwhile you can steer me, or ask me to publish something."
        call = {"type": "toolCall", "name": "work", "arguments": {"task": said}}
    for word in re.findall(r"\s*\S+", text):
        yield word
        await asyncio.sleep(0.05)
    if call:
        yield call
