"""What every Python library is given: 20 typed tools, and histories."""

import asyncio
from typing import Literal

SLOW_SECONDS = 0.5
LINE = 'Order 1042 for "Müller & Söhne" shipped on Monday, and the invoice is still open.\n'
LARGE = (LINE * 100)[:8192]
seen = {"deltas": 0, "calls": 0}
# What the slow tool calls as it starts.
on_slow_start = []


async def lookup_0(name: str) -> str:
    """The one tool of a first small program."""
    seen["calls"] += 1
    return "ok"


def typed_tools():
    from pydantic import BaseModel

    class Filter(BaseModel):
        tags: list[str]
        status: Literal["open", "closed", "any"] = "any"
        since: str | None = None

    return [make_tool(number, Filter) for number in range(20)]


def make_tool(number, Filter):
    async def lookup(name: str, filter: Filter, limit: int = 10, exact: bool = False) -> str:
        seen["calls"] += limit == 5
        if name == "slow":
            on_slow_start.pop()()
            await asyncio.sleep(SLOW_SECONDS)
        return LARGE if name == "large" else "ok"

    lookup.__name__ = lookup.__qualname__ = f"lookup_{number}"
    lookup.__doc__ = f"Looks up the records of table {number} that match a name and a filter, newest first."
    return lookup


def on_delta(text):
    seen["deltas"] += text == "tok "


def history(messages, size):
    """Pairs of a role and a text."""
    return [(("user", "assistant")[at % 2], f"{at}: {LINE * (size // len(LINE))}") for at in range(messages)]
