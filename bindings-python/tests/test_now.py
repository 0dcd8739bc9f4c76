"""A steer that does not wait for the reply or the calls that are under way."""

import asyncio
import threading

import midrun
import pytest
from helpers import HANG, PATIENCE, call, fails, next_event, scripted, texts


@pytest.mark.parametrize("way", ["steer", "submit", "move"])
async def test_it_cuts_a_reply(way):
    session = scripted(HANG, "heard")
    streaming, run = next_event(session, "message_update"), session.prompt("go")
    await streaming
    if way == "steer":
        session.steer("stop", now=True)
    elif way == "submit":
        session.submit("stop", "now")
    else:
        session.follow_up("stop", message_id="m1")
        session.move_queued("m1", "now")
    outcome = await run
    assert (outcome.text, texts(outcome.messages, "user")) == ("heard", ["go", "stop"])
    assert outcome.messages[1]["stopReason"] == "aborted"


async def test_a_plain_tool_goes_on_in_the_background_and_its_result_enters_later():
    def migrate():
        session.steer("how far along?", now=True)
        assert answered.wait(PATIENCE)
        return "12 tables moved"

    answered, session = threading.Event(), scripted(call("migrate"), "under way", "finished", tools=[migrate])
    session.subscribe(lambda event: "way" in midrun.text_delta(event) and answered.set())
    outcome = await session.prompt("go")
    assert texts(outcome.messages, "assistant")[1:] == ["under way", "finished"]
    assert ["12 tables moved" in text for text in texts(outcome.messages, "custom")] == [True]


@pytest.mark.parametrize(("on_steer", "result"), [("cancel", "cancelled"), ("wait", "finished")])
async def test_on_steer_decides_for_a_running_call(on_steer, result):
    @midrun.tool(on_steer=on_steer)
    async def work(context: midrun.ToolContext):
        session.steer("stop", now=True)
        try:
            await (asyncio.sleep(0) if on_steer == "wait" else asyncio.Event().wait())
        except asyncio.CancelledError:
            return "cancelled"
        return "cancelled" if context.cancelled else "finished"

    session = scripted(call("work"), "heard", tools=[work], abort_grace_ms=60_000)
    outcome = await session.prompt("go")
    assert (outcome.text, texts(outcome.messages, "toolResult")) == ("heard", [result])


async def test_stop_call_cancels_one_call_and_the_run_goes_on():
    async def stuck(context: midrun.ToolContext):
        session.stop_call(context.tool_call_id)
        await asyncio.Event().wait()

    session = scripted(call("stuck"), "went on", tools=[stuck])
    outcome = await session.prompt("go")
    assert (outcome.text, outcome.messages[2]["isError"]) == ("went on", True)
    with fails("not_running"):
        session.stop_call(outcome.messages[2]["toolCallId"])


async def test_a_history_that_was_saved_while_a_call_was_detached_reports_that_call_once():
    async def migrate():
        session.steer("how far along?", now=True)
        await asyncio.Event().wait()

    async with scripted(call("migrate"), HANG, tools=[migrate]) as session:
        detached = next_event(session, "tool_execution_detached")
        session.submit("go")
        await detached
        history = session.messages
    for _ in range(2):
        history = scripted(messages=history).messages
        assert ["effect is unknown" in text for text in texts(history, "custom")] == [True]
