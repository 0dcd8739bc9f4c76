"""A listener that falls behind holds up whatever produces its events."""

import asyncio
import threading

import midrun
import pytest
from helpers import PATIENCE, call, scripted, text_of

PIECES = 300
PIECE = "x" * 65536


def producers(made):
    """Each way to send much, as the options of a session."""

    def plain(request=None):
        for _ in range(PIECES):
            made.append(None)
            yield PIECE

    async def awaited(request=None):
        for piece in plain():
            yield piece

    def updating(context: midrun.ToolContext):
        for piece in plain():
            context.update(piece)

    def as_tool(function):
        return {"model": midrun.ScriptedModel([call(function.__name__), ""]), "tools": [function]}

    tools = {f"{function.__name__} tool": as_tool(function) for function in (plain, awaited, updating)}
    return {"plain model": {"model": plain}, "awaited model": {"model": awaited}, **tools}


def is_piece(event):
    return midrun.text_delta(event) == PIECE or event["type"] == "tool_execution_update"


@pytest.mark.parametrize("wait", [False, True], ids=["listener", "awaited listener"])
@pytest.mark.parametrize("source", producers([]))
async def test_a_producer_stays_a_bounded_way_ahead_and_loses_nothing(source, wait):
    def listen(event):
        if is_piece(event):
            leads.append(len(made) - len(leads))

    made, leads = [], []
    session = midrun.Session(**producers(made)[source], limits={"message_bytes": 1 << 26})
    session.subscribe(listen, wait=wait)
    await session.prompt("go")
    assert len(leads) == PIECES
    assert max(leads) < 40


async def test_an_abort_frees_a_tool_that_waits_for_a_listener():
    def build(context: midrun.ToolContext):
        while not context.cancelled:
            context.update(PIECE)
        ended.set()

    async def listen(event):
        if is_piece(event):
            session.abort()
            await asyncio.to_thread(ended.wait, PATIENCE)

    ended, session = threading.Event(), scripted(call("build"), tools=[build])
    session.subscribe(listen, wait=True)
    assert (await session.prompt("go")).stop_reason == "aborted"
    assert await asyncio.to_thread(ended.wait, PATIENCE)


async def test_a_tool_that_cannot_wait_keeps_only_its_latest_progress_past_a_limit():
    async def build(context: midrun.ToolContext):
        for number in range(1000):
            context.update(f"{number} {PIECE}")

    seen, session = [], scripted(call("build"), "done", tools=[build])
    session.subscribe(lambda event: is_piece(event) and seen.append(int(text_of(event["partialResult"]).split()[0])))
    await session.prompt("go")
    assert seen == [*range(len(seen) - 1), 999]
    assert len(seen) < 300
