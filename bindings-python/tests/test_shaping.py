"""Control of each request, editing and forking, budgets and fallbacks."""

import gc

import midrun
import pytest
from helpers import HANG, call, fails, scripted, texts


def read():
    return "read"


def write():
    return "written"


def offered(request):
    return request["systemPrompt"], [tool["name"] for tool in request["tools"]]


@pytest.mark.parametrize("spelling", ["system_prompt", "systemPrompt"])
def test_before_request_shapes_one_request(spelling):
    def shape(event):
        seen.append((event["systemPrompt"], event["tools"]))
        return {spelling: "Only look.", "tools": ["read"], "tool_choice": {"name": "read"}} if len(seen) == 1 else None

    seen, model = [], midrun.ScriptedModel([call("read"), "done"])
    session = midrun.Session(model, tools=[read, write], system_prompt="Work.")
    session.on("before_request", shape)
    session.prompt_sync("go")
    assert seen == [("Work.", ["read", "write"])] * 2
    assert list(map(offered, model.requests)) == [("Only look.", ["read"]), ("Work.", ["read", "write"])]
    assert [request["toolChoice"] for request in model.requests] == [{"name": "read"}, "auto"]


@pytest.mark.parametrize("kind", ["scripted", "function"])
def test_before_request_may_answer_any_model(kind):
    def other(request):
        yield "other"

    answers = [None, {"model": other if kind == "function" else midrun.ScriptedModel(["other"])}]
    session = scripted("own")
    session.on("before_request", lambda _: answers.pop())
    assert [session.prompt_sync("go").text for _ in range(2)] == ["other", "own"]


def test_context_changes_what_the_model_sees_and_not_the_transcript():
    model = midrun.ScriptedModel(["one", "two"])
    session = midrun.Session(model)
    session.on("context", lambda event: {"messages": event["messages"][-1:]})
    for text in "ab":
        session.prompt_sync(text)
    assert (texts(model.requests[1]["messages"], "user"), texts(session.messages, "user")) == (["b"], ["a", "b"])


@pytest.mark.parametrize("hook", ["before_request", "context"])
def test_a_handler_that_raises_fails_the_run_and_nothing_is_sent(hook):
    model = midrun.ScriptedModel(["never"])
    session = midrun.Session(model)
    session.on(hook, lambda _: 1 / 0)
    with fails("handler_failed") as caught:
        session.prompt_sync("go")
    assert (type(caught.value.__cause__), model.requests) == (ZeroDivisionError, [])


def test_the_system_prompt_and_the_tools_can_change():
    model = midrun.ScriptedModel(["ok"])
    session = midrun.Session(model, tools=[read, write], system_prompt="Work.")
    session.set_system_prompt("Rest.")
    session.remove_tool("write")
    with pytest.raises(midrun.MidrunError, match="erase"):
        session.remove_tool("erase")
    session.prompt_sync("go")
    assert offered(model.requests[0]) == ("Rest.", ["read"])


def test_a_result_can_end_the_run():
    finish = midrun.tool(lambda: {"content": [{"type": "text", "text": "bye"}], "terminate": True}, name="finish")
    assert scripted(call("finish"), tools=[finish]).prompt_sync("go").messages[-1]["role"] == "toolResult"


async def test_rewind_gives_the_message_back():
    session = scripted("one", "two", "three", HANG)
    await session.prompt("a")
    edited = (await session.prompt("b", documents=[midrun.Document(b"abc", "text/plain", "n")])).messages[0]["id"]
    message = session.rewind(edited)
    assert (message.text, message["images"], [each["name"] for each in message.documents]) == ("b", [], ["n"])
    again = await session.prompt(message.text.upper(), documents=message.documents)
    assert texts(session.messages, "user") + texts(session.messages, "assistant") == ["a", "B", "one", "three"]
    session.submit("busy")
    with fails("busy"):
        session.rewind(again.messages[0]["id"])
    await session.close()


async def test_a_fork_keeps_the_tools_and_handlers_and_outlives_its_original(tmp_path):
    session = scripted("one", "two", tools=[read, write], system_prompt="Work.", session_file=tmp_path / "s")
    session.on("tool_call", lambda event: {"block": event["toolName"] == "write", "reason": "no"})
    kept = (await session.prompt("a")).messages[-1]["id"]
    await session.prompt("b")
    model = midrun.ScriptedModel([call("read"), call("write"), "forked"])
    fork = session.fork(kept, model=model, max_turns=5)
    assert texts(session.messages, "user") == ["a", "b"]
    del session
    gc.collect()
    assert texts((await fork.prompt("c")).messages, "toolResult") == ["read", "no"]
    assert (texts(fork.messages, "user"), offered(model.requests[0])) == (["a", "c"], ("Work.", ["read", "write"]))
    await scripted(session_file=tmp_path / "s").close()


def test_a_fork_keeps_a_gate_that_its_original_has_dropped():
    session = scripted(call("write"), "done", tools=[write])
    end = session.on("tool_call", lambda _: {"block": True, "reason": "no"})
    fork = session.fork()
    end()
    assert texts(fork.prompt_sync("go").messages, "toolResult") == ["no"]


def test_a_spent_budget_stops_the_run_until_it_is_raised():
    def model(request):
        yield {"type": "toolCall", "name": "read"} if len(request["messages"]) == 1 else "done"
        yield {"type": "usage", "input": 1_000_000}

    priced = midrun.ModelFunction(model, cost={"input": 2, "output": 0, "cache_read": 0})
    session = midrun.Session(priced, tools=[read], budget={"cost_usd": 1})
    with fails("budget_exceeded") as caught:
        session.prompt_sync("go")
    assert isinstance(caught.value, midrun.LimitError)
    session.set_budget(cost_usd=3)
    assert (session.resume().wait().text, session.usage["cost"]["total"]) == ("done", 4)
    with fails("invalid_options", "cost_usd"):
        midrun.Session(model).set_budget({"cost_usd": 1})


def test_any_kind_of_model_can_be_a_fallback():
    def last(request):
        yield "at last"

    down = {"status": 503}
    events, session = [], scripted(down, fallback_models=[midrun.ScriptedModel([down]), last], retry={"max_retries": 0})
    session.subscribe(lambda event: events.append(event["type"]))
    assert (session.prompt_sync("go").text, events.count("model_fallback")) == ("at last", 2)
