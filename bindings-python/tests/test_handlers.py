import asyncio
import threading

import midrun
import pytest
from helpers import PATIENCE, call, fails, next_event, scripted, texts


def work(name: str = ""):
    return f"did {name}"


async def test_commands_and_input_handlers_run_inside_the_call():
    marks, session = [], scripted()
    end_command = session.register_command("mark", marks.append, "Leaves a mark.")
    end_handler = session.on("input", lambda event: {"action": "transform", "text": event["text"].upper()})
    assert (session.submit("/mark here"), marks) == ("handled", ["here"])
    session.steer("loud")
    end_handler()
    end_handler()
    end_command()
    session.steer("/mark quiet")
    assert session.queue["steering"] == ["LOUD", "/mark quiet"]


async def test_an_async_command_runs_and_an_async_input_handler_is_refused():
    marks, session = asyncio.Queue(), scripted()
    session.register_command("mark", marks.put)
    assert (await session.prompt("/mark later")).disposition == "handled"
    assert await marks.get() == "later"
    with fails("invalid_options", "async"):
        session.on("input", marks.put)
    session.on("input", lambda event: marks.put(event))
    with fails("handler_failed", "async"):
        session.steer("unscreened")


def test_an_input_handler_that_raises_fails_the_call():
    def screen(event):
        raise KeyboardInterrupt if event["text"] == "stop" else ValueError("no")

    session = scripted()
    session.on("input", screen)
    with fails("handler_failed", "no") as caught:
        session.steer("text")
    assert isinstance(caught.value.__cause__, ValueError)
    with pytest.raises(KeyboardInterrupt):
        session.steer("stop")
    assert session.queue["steering"] == []


async def test_calls_are_blocked_and_results_replaced():
    async def guard(event):
        return {"block": event["input"]["name"] == "bad", "reason": "not allowed"}

    session = scripted(call("work", name="bad"), call("work", name="good"), "done", tools=[work])
    session.on("tool_call", guard)
    session.on("tool_result", lambda event: None if event["isError"] else "redacted")
    assert texts((await session.prompt("go")).messages, "toolResult") == ["not allowed", "redacted"]


async def test_abort_ends_a_plain_handlers_wait_for_approval():
    asked, approved = threading.Event(), threading.Event()
    session = scripted(call("work"), tools=[work])
    session.on("tool_call", lambda _: (asked.set(), approved.wait(PATIENCE)))
    run = session.prompt("go")
    await asyncio.to_thread(asked.wait, PATIENCE)
    await session.abort()
    assert (await run).stop_reason == "aborted"
    approved.set()


async def test_boundary_and_lifecycle_handlers():
    def revise(event):
        return (
            {"entries": ["revise"], "continue": True} if texts([event["message"]], "assistant") == ["draft"] else None
        )

    seen = []
    async with scripted("draft", "final") as session:
        session.on("session_start", seen.append)
        session.on("session_shutdown", seen.append)
        session.on("agent_before_settle", revise)
        session.on("turn_end", lambda _: 1 / 0)
        failure = next_event(session, "extension_error")
        assert (await session.prompt("go")).text == "final"
    assert (await failure)["error"] == "division by zero"
    assert [event["type"] for event in seen] == ["session_start", "session_shutdown"]


async def test_waiting_for_ones_own_session_is_refused_and_abort_resolves():
    codes = []

    async def from_async_tool():
        for wait in [session.prompt("x", streaming_behavior="steer"), session.settled(), session.compact()]:
            with fails("would_deadlock"):
                await wait
        codes.append("async")

    def from_plain_tool():
        with fails("would_deadlock"):
            session.prompt_sync("x", streaming_behavior="steer")
        session.abort().wait()
        codes.append("plain")

    def from_listener(event):
        if event["type"] == "agent_start":
            with fails("would_deadlock"):
                session.prompt_sync("x", streaming_behavior="steer")
            codes.append("listener")

    session = scripted(call("from_async_tool"), call("from_plain_tool"), tools=[from_async_tool, from_plain_tool])
    session.subscribe(from_listener)
    outcome = await session.prompt("go")
    assert (codes, outcome.stop_reason) == (["listener", "async", "plain"], "aborted")
    assert texts(session.messages, "user") == ["go"]


async def test_a_tool_may_prompt_another_session_whose_tool_may_not_wait_for_the_first():
    async def inner():
        with fails("would_deadlock"):
            await session.settled()
        return "refused"

    async def outer():
        return texts((await scripted(call("inner"), "ok", tools=[inner]).prompt("go")).messages, "toolResult")[0]

    session = scripted(call("outer"), "done", tools=[outer])
    assert texts((await session.prompt("go")).messages, "toolResult") == ["refused"]


def plain_model(request):
    if request["messages"][-1]["role"] == "user":
        yield {"type": "toolCall", "name": "work", "arguments": {"name": "it"}}
    else:
        yield from ["all ", "done", {"type": "usage", "input": 3, "output": 4}]


async def async_model(request):
    for delta in plain_model(request):
        yield delta


@pytest.mark.parametrize("function", [plain_model, async_model, lambda request: async_model(request)])
async def test_a_generator_is_a_model(function):
    session = midrun.Session(model=midrun.ModelFunction(function, id="mine", context_window=9000), tools=[work])
    outcome = await session.prompt("go")
    assert (outcome.text, texts(outcome.messages, "toolResult"), outcome.usage["output"]) == ("all done", ["did it"], 4)
    assert (session.state["model"]["id"], session.state["model"]["contextWindow"]) == ("mine", 9000)


@pytest.mark.parametrize("is_async", [False, True])
async def test_an_abort_closes_an_endless_generator(is_async):
    closed = threading.Event()

    def endless(request):
        try:
            while True:
                yield "more"
        finally:
            closed.set()

    async def endless_async(request):
        try:
            while True:
                yield "more"
        finally:
            closed.set()

    session = midrun.Session(model=endless_async if is_async else endless)
    session.subscribe(lambda event: midrun.text_delta(event) and session.abort())
    assert (await session.prompt("go")).stop_reason == "aborted"
    assert await asyncio.to_thread(closed.wait, PATIENCE)


async def test_a_model_function_that_raises_fails_the_prompt():
    def broken(request):
        yield "so far"
        raise OSError("the GPU is gone")

    with fails("provider", "the GPU is gone") as caught:
        await midrun.Session(model=broken).prompt("go")
    assert texts(caught.value.outcome.messages, "assistant") == ["so far"]
    assert isinstance(caught.value.__cause__, OSError)
