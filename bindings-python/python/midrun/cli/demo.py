"""`--demo`: a scripted model and tools that only take time, so that there is something to steer."""

from __future__ import annotations

import asyncio
import json
import re
import textwrap
from typing import TYPE_CHECKING

from .. import ModelFunction, ToolContext
from .transcript import text_of

if TYPE_CHECKING:
    from collections.abc import AsyncIterator

    from ..types import CompactionOptions, ModelDelta, ModelRequest

NOTICE = "Demo: the model is scripted and its tools only pretend. Ask for anything, then keep typing while it works."
_WORD_SECONDS = 0.03
_STEP_SECONDS = 0.25


async def search(query: str, context: ToolContext) -> str:
    """Pretend to search the project."""
    await _work(context, 6, "folders")
    return "3 matches in 2 files"


async def run_tests(suite: str, context: ToolContext) -> str:
    """Pretend to run a test suite."""
    await _work(context, 40, "tests")
    return "40 passed"


async def _work(context: ToolContext, steps: int, unit: str) -> None:
    for step in range(steps):
        context.update(f"{step} of {steps} {unit}")
        await asyncio.sleep(_STEP_SECONDS)


def _reply(request: ModelRequest) -> tuple[str, dict[str, dict[str, str]]]:
    """The text and the calls."""
    if not request["tools"]:
        return "The user tried the demo, and the tools pretended to work.", {}
    messages = request["messages"]
    last_reply = max((index for index, message in enumerate(messages) if message["role"] == "assistant"), default=-1)
    news = messages[last_reply + 1 :]
    said = " ".join(text_of(message["content"]) for message in news if message["role"] == "user")
    quoted = textwrap.shorten(said[:200], 60, placeholder="…")
    results = [message for message in news if message["role"] == "toolResult"]
    finished = bool(results) and not any(result["isError"] for result in results)
    if any(message["role"] == "custom" for message in news):
        return "A call that went on in the background has ended, and I have its result.", {}
    if finished and said:
        return f"You steered me while the tools ran: “{quoted}”. A real model would change course here.", {}
    if finished:
        return "The tests pass. Next time, type while the tools run, and see where your message lands.", {}
    calls = {"search": {"query": quoted}, "run_tests": {"suite": "all"}}
    return "I'll search the project and run the tests. That takes ten seconds, so there is time to steer me.", calls


async def _stream(request: ModelRequest) -> AsyncIterator[str | ModelDelta]:
    text, calls = _reply(request)
    for word in re.findall(r"\S+\s*", text):
        await asyncio.sleep(_WORD_SECONDS)
        yield word
    for index, (name, arguments) in enumerate(calls.items()):
        yield {"type": "toolCall", "index": index, "name": name, "arguments": arguments}
    yield {"type": "usage", "input": len(json.dumps(request)) // 4, "output": len(text) // 4}


MODEL = ModelFunction(_stream, id="scripted-demo", context_window=32_000)
TOOLS = [search, run_tests]
# Small enough that /compact has something to do after one exchange.
COMPACTION: CompactionOptions = {"keep_recent_tokens": 20}
