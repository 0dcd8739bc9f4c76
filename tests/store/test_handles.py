"""What a handle does, in every location. Where there can be a second process, the handle is not the worker's."""

import asyncio
import contextvars
import json

import midrun
import pydantic
import pytest
from rig import Agent, everywhere, fails, read_until, texts, until

pytestmark = everywhere


async def running(store, agent, id="chat"):
    """A session whose tool waits for the agent's gate."""
    chat = store.get(id)
    assert await chat.submit("use wait") == "started"
    await agent.started[id].wait()
    return chat


async def test_a_conversation_outlives_its_store(place):
    first = await place.worker(Agent("first"))
    assert (await first.get("chat").prompt("Hello")).text == "first: Hello"
    await first.get("chat").follow_up("Later")
    await first.close()

    store = await place.served(Agent("second"))
    outcome = await store.get("chat").prompt("Again")
    assert (outcome.duplicate, texts(outcome.messages)[0]) == (False, "Again")
    await store.get("chat").settled()
    assert texts((await store.get("chat").snapshot())["messages"]) == ["Hello", "Again", "Later"]


async def test_a_run_is_steered_and_its_queue_edited(place):
    agent = Agent()
    chat = await running(await place.served(agent), agent)
    for name in "abcd":
        assert await chat.steer(name, message_id=name) == "queued"
    await chat.edit_queued("a", "A")
    await chat.move_queued("c", "steering", 0)
    assert await chat.withdraw_queued("b") == "b"
    await chat.move_queued("d", "followUp")
    with fails("not_queued"):
        await chat.withdraw_queued("b")
    with fails("busy"):
        await chat.submit("No queue named")
    snapshot = await chat.snapshot()
    assert (snapshot["isStreaming"], snapshot["queue"]["steering"]) == (True, ["c", "A"])
    assert [tool["toolName"] for tool in snapshot["runningTools"]] == ["wait"]

    agent.gate.set()
    await chat.settled()
    assert texts((await chat.snapshot())["messages"]) == ["use wait", "c", "A", "d"]


async def test_a_steer_lands_now_and_a_call_is_stopped(place):
    agent = Agent()
    chat = await running(await place.served(agent), agent)
    events = chat.events()
    await chat.steer("Hurry", now=True)
    detached = (await read_until(events, "tool_execution_detached"))[-1]
    await chat.stop_call(detached["toolCallId"])
    await chat.settled()
    assert "here: Hurry" in texts((await chat.snapshot())["messages"], "assistant")


async def test_interrupt_and_abort_end_a_prompt(place):
    agent = Agent()
    chat = (await place.served(agent)).get("chat")
    prompt = chat.prompt("use wait")
    await agent.started["chat"].wait()
    await chat.follow_up("Unsent")
    assert (await chat.interrupt())["followUp"] == ["Unsent"]
    assert (await prompt).stop_reason == "aborted"

    await chat.submit("use wait")
    await chat.follow_up("Kept")
    await chat.abort("keep")
    snapshot = await chat.snapshot()
    assert (snapshot["isStreaming"], snapshot["queue"]["followUp"]) == (False, ["Kept"])


async def test_calls_keep_their_order_without_being_awaited(place):
    chat = (await place.served(Agent(steering_mode="all"))).get("chat")
    numbers = [str(number) for number in range(40)]
    await asyncio.gather(*[chat.steer(number) for number in numbers], chat.submit("last", "steer"))
    await chat.settled()
    assert texts((await chat.snapshot())["messages"]) == [*numbers, "last"]


@pytest.mark.parametrize("own", [True, False])
async def test_a_repeated_request_gets_its_first_answer(place, own):
    agent = Agent()
    store = await (place.worker if own else place.served)(agent)
    chat = store.get("chat")
    await chat.steer("Take me back")
    cleared = await chat.clear_queue(request_id="r1")
    await chat.steer("Leave me")
    assert await chat.clear_queue(request_id="r1") == cleared == {"steering": ["Take me back"], "followUp": []}
    with fails("invalid_input", "used for another call: clear_queue"):
        await chat.interrupt(request_id="r1")
    await chat.clear_queue()

    first = chat.prompt("use wait", request_id="r2")
    await agent.started["chat"].wait()
    second = chat.prompt("use wait", request_id="r2")
    await chat.snapshot()
    agent.gate.set()
    assert await first == await second
    await store.close()

    chat = (await place.worker(agent)).get("chat")
    assert await chat.prompt("use wait", request_id="r2") == await first
    assert (await chat.request({"type": "clear_queue", "requestId": "r1"}))["data"] == cleared
    assert agent.calls == [("wait", "chat")]


async def test_a_cancelled_wait_leaves_the_run_alone(place):
    agent = Agent()
    chat = (await place.served(agent)).get("chat")
    waiting = asyncio.create_task(chat.prompt("use wait"))
    await agent.started["chat"].wait()
    waiting.cancel()
    await asyncio.wait([waiting])
    assert (await chat.snapshot())["isStreaming"]
    agent.gate.set()
    await chat.settled()
    assert texts((await chat.snapshot())["messages"], "assistant")[-1] == "here: waited"


async def test_an_approval_waits_without_a_worker(place):
    first = await place.worker(Agent())
    [call] = (await first.get("chat").prompt("use drop")).pending_calls
    await first.close()

    client = await place.open()
    assert [entry["status"] for entry in await client.list()] == ["waiting"]
    assert (await client.get("chat").snapshot())["pendingCalls"] == [call]
    await client.close()

    agent = Agent("second")
    chat = (await place.served(agent)).get("chat")
    answers = [chat.resolve_call(call["toolCallId"], approve=True) for _ in range(2)]
    assert (await answers[0]).text == "second: dropped"
    with fails("not_waiting"):
        await answers[1]
    assert agent.calls == [("drop", "chat")]


async def test_a_tool_knows_its_session_and_nothing_of_the_caller(place):
    tenant, seen = contextvars.ContextVar("tenant", default="nobody"), []
    tenant.set("opener")
    agent = Agent()

    def setup(session, id):
        session.on("tool_call", lambda _: seen.append(tenant.get()))

    store = await place.open(session=agent.options, setup=setup)
    tenant.set("caller")
    await store.get("chat", {"tenant": "a", "plan": 1}).steer("Hello")
    await store.get("chat").clear_queue()
    outcome = await store.get("chat", {"tenant": "a"}).prompt("use whoami")
    assert json.loads(outcome.text.removeprefix("here: ")) == ["chat", {"tenant": "a", "plan": 1}]
    assert seen == ["nobody"]


async def test_another_tenant_is_refused_everything(place):
    agent = Agent()
    store = await place.served(agent)
    await store.get("chat", {"tenant": "secret"}).submit("use wait")
    for metadata in ({"tenant": "b"}, {"tenant": "secret", "user": "u"}):
        other = store.get("chat", metadata)
        calls = [other.steer("x"), other.snapshot(), other.interrupt(), other.settled(), other.fork("copy")]
        for call in [*calls, other.request({"type": "get_state"}), other.delete(), anext(other.events())]:
            with fails("metadata_mismatch") as caught:
                await call
            assert "secret" not in str(caught.value)
    snapshot = await store.get("chat").snapshot()
    assert (snapshot["isStreaming"], snapshot["queue"]["steering"]) == (True, [])


async def test_only_a_write_creates_a_session(place):
    store = await place.served(Agent())
    chat = store.get("chat", {"tenant": "a"})
    assert (await chat.snapshot())["messages"] == []
    await chat.settled()
    assert (await chat.request({"type": "get_state"}))["data"]["sessionId"] == "chat"
    with fails("invalid_input"):
        await chat.steer("")
    assert await store.list() == []

    async def is_free():
        try:
            return await store.get("chat", {"tenant": "b"}).steer("Mine")
        except midrun.MidrunError as error:
            assert error.code == "metadata_mismatch"

    await until(is_free)
    assert [entry["metadata"] for entry in await store.list()] == [{"tenant": "b"}]


async def test_ids_and_metadata_stay_text(place):
    store = await place.served(Agent())
    ids = ["../../escape", "a\0b", "a\\0b", "A\\0B", "'; drop table sessions; --", '"', "/", ".", "🙂" * 64, " "]
    for id in ids:
        await store.get(id, {id: id, "list": [id]}).prompt(f"x{id}", message_id=id, request_id=id)
    assert [entry["id"] for entry in await store.list()] == ids[::-1]
    for id in ids:
        assert [entry["metadata"] for entry in await store.list({id: id})] == [{id: id, "list": [id]}]
        assert texts((await store.get(id).snapshot())["messages"]) == [f"x{id}"]
    assert {path.name for path in place.folder.iterdir()} <= {"store"}

    for id in ("", "x" * 257):
        with fails("invalid_input", "1 to 256 bytes"):
            await store.get(id).steer("x")
    with fails("limit_exceeded", "metadata"):
        await store.get("large", {"x": "x" * 100_000}).steer("x")


async def test_the_list_is_filtered_and_paged(place):
    agent = Agent()
    store = await place.worker(agent)
    for number in range(7):
        await store.get(f"s{number}", {"tenant": number % 2, "app": "x"}).steer("Hello")
    await store.get("s1").clear_queue()
    await running(store, agent, "s1")

    async def ids(*metadata, **options):
        return " ".join(entry["id"] for entry in await store.list(*metadata, **options))

    page = await store.list(limit=3)
    assert [(entry["id"], entry["status"]) for entry in page] == [("s1", "running"), ("s6", "idle"), ("s5", "idle")]
    assert sorted(page[0]) == ["id", "metadata", "status", "updatedAt"]
    assert await ids(after="s5") == await ids(after=page[-1]) == "s4 s3 s2 s0"
    assert await ids({"tenant": 1.0, "app": "x"}, after="s1") == "s5 s3"
    assert await ids({"tenant": "1"}) == ""
    await store.delete("s5")
    assert (await ids(after=page[-1])).endswith("s4 s3 s2 s0")
    with fails("invalid_input", "no session"):
        await store.list(after="s5")


async def test_delete_stops_a_session_and_frees_its_id(place):
    agent = Agent()
    store = await place.served(agent)
    chat = store.get("chat", {"tenant": "a"})
    events, prompt = chat.events(), chat.prompt("use wait")
    await agent.started["chat"].wait()
    assert await store.delete("chat") is True
    with fails("closed", "deleted"):
        await prompt
    assert [event async for event in events]
    await until(lambda: agent.closed)
    assert (await store.delete("chat"), await store.list()) == (False, [])

    await store.get("chat", {"tenant": "b"}).prompt("Anew")
    assert texts((await store.get("chat").snapshot())["messages"]) == ["Anew"]


async def test_without_a_worker_a_call_changes_nothing(place):
    client = await place.open(timeout_ms=200)
    with fails("no_worker"):
        await client.get("chat").submit("Anybody?", request_id="r1")
    assert await client.list() == []
    await client.close()

    chat = (await place.worker(Agent())).get("chat")
    await chat.prompt("Hello", request_id="r1")
    assert texts((await chat.snapshot())["messages"]) == ["Hello"]


@pytest.mark.parametrize("failing", ["session", "setup"])
async def test_a_function_that_throws_fails_the_call_and_not_its_retry(place, failing):
    agent, broken = Agent(), True
    asyncio.get_running_loop().set_exception_handler(lambda *_: None)

    def checked(name, function):
        async def call(*arguments):
            if broken and name == failing:
                raise RuntimeError("no such tenant")
            return function(*arguments)

        return call

    worker = await place.open(session=checked("session", agent.options), setup=checked("setup", agent.setup))
    for store in (worker,) if place.is_folder else (worker, await place.open()):
        for request_id in (None, "r1"):
            with fails("handler_failed", "no such tenant"):
                await store.get("chat").prompt("Hello", request_id=request_id)
    broken = False
    assert texts((await store.get("chat").prompt("Hello", request_id="r1")).messages) == ["Hello"]


async def test_options_that_cannot_work_are_named(place):
    store = await place.open(session=lambda id, _: {"model": Agent().model, id: str(place.folder / "x")})
    for option in ("session_file", "colour"):
        with fails("invalid_options", "sessionFile|session_file|colour"):
            await store.get(option).submit("Hello")


async def test_messages_of_the_options_only_begin_a_conversation(place):
    seed = [{"role": "user", "content": [{"type": "text", "text": "Seed"}], "timestamp": 1}]
    for text in ("One", "Two"):
        store = await place.worker(Agent(messages=seed))
        await store.get("chat").prompt(text)
        messages = (await store.get("chat").snapshot())["messages"]
        await store.close()
    assert texts(messages) == ["Seed", "One", "Two"]


async def test_input_handlers_and_commands_run_on_the_worker_once(place):
    seen, gate = [], asyncio.Event()

    async def linger(_):
        await gate.wait()

    def setup(session, id):
        session.on("input", lambda event: seen.append(event["text"]) or {"action": "transform", "text": "screened"})
        session.register_command("note", seen.append)
        session.register_command("linger", linger)

    worker = await place.open(session=Agent().options, setup=setup)
    chat = (worker if place.is_folder else await place.open()).get("chat")
    assert await chat.submit("/note this") == await chat.submit("/linger") == "handled"
    gate.set()
    for _ in range(2):
        assert (await chat.prompt("raw", message_id="m1")).text == "here: screened"
    await chat.steer("queued", message_id="m2")
    await chat.edit_queued("m2", "edited")
    assert (await chat.clear_queue())["steering"] == ["screened"]
    assert seen == ["this", "raw", "queued", "edited"]


async def test_a_tool_cannot_wait_for_its_own_session(place):
    async def recurse(context: midrun.ToolContext) -> str:
        await store.get(context.session_id).follow_up("From the tool")
        with fails("would_deadlock"):
            await store.get(context.session_id).prompt("Again", streaming_behavior="followUp")
        return "refused"

    store = await place.open(session={"model": Agent().model, "tools": [recurse]})
    await store.get("chat").prompt("use recurse")
    await store.get("chat").settled()
    messages = (await store.get("chat").snapshot())["messages"]
    assert (texts(messages, "toolResult"), texts(messages)) == (["refused"], ["use recurse", "From the tool"])


async def test_output_comes_as_its_type(place):
    class Plan(pydantic.BaseModel):
        steps: int

    worker = await place.open(session=lambda *_: {"model": midrun.ScriptedModel(['{"steps": 3}'])})
    store = worker if place.is_folder else await place.open()
    assert (await store.get("chat").prompt("Plan", output=Plan)).output == Plan(steps=3)


async def test_settings_outrank_the_options_of_the_next_worker(place):
    first = await place.worker(Agent(system_prompt="From the options"))
    chat = first.get("chat")
    await chat.set_system_prompt("Set")
    await chat.remove_tool("die")
    assert (await chat.request({"type": "set_thinking_level", "level": "high"}))["success"]
    assert (await chat.request({"type": "new_session"}))["code"] == "invalid_input"
    await first.close()

    agent = Agent(system_prompt="From the options")
    chat = (await place.served(agent)).get("chat")
    await chat.prompt("Hello")
    [request] = agent.requests
    assert (request["systemPrompt"], request["thinkingLevel"]) == ("Set", "high")
    assert [tool["name"] for tool in request["tools"]] == ["wait", "whoami", "drop"]


async def test_a_spent_budget_holds_until_it_is_raised(place):
    reply = {"text": "Dear", "usage": {"input": 10, "output": 10}}
    options = {"model": midrun.ScriptedModel([reply, reply])}
    first = await place.open(session=options)
    await first.get("chat").set_budget({"tokens": 15})
    await first.get("chat").prompt("One")
    await first.close()

    chat = (await place.open(session=options)).get("chat")
    with fails("budget_exceeded"):
        await chat.prompt("Two")
    await chat.set_budget({"tokens": 100})
    assert (await chat.resume()).text == "Dear"


async def test_rewind_and_fork(place):
    agent = Agent()
    store = await place.served(agent)
    chat = store.get("chat", {"tenant": "a", "plan": "pro"})
    for text in ("One", "Two", "Three"):
        await chat.prompt(text, message_id=text)
    copy = await store.get("chat", {"tenant": "a"}).fork("copy", "Two", request_id="r1")
    assert (await chat.rewind("Two"))["text"] == "Two"
    await chat.fork("copy", "Two", request_id="r1")
    await copy.prompt("Four")
    assert texts((await copy.snapshot())["messages"]) == ["One", "Two", "Four"]
    assert texts((await chat.snapshot())["messages"]) == ["One"]
    assert [entry["id"] for entry in await store.list({"plan": "pro"})] == ["copy", "chat"]

    for new_id, message_id, why in [("copy", None, "there is a session"), ("other", "Two", "not in the conversation")]:
        with fails("invalid_input", why):
            await chat.fork(new_id, message_id)
    with fails("invalid_input", "no session"):
        await store.get("absent").fork("other")

    await running(store, agent)
    [result] = texts((await (await chat.fork("midway")).snapshot())["messages"], "toolResult")
    assert "stays with the original" in result


async def test_a_compacted_session_opens_whole(place):
    first = await place.worker(Agent(compaction={"keep_recent_tokens": 1}))
    chat = first.get("chat")
    for text in ("One", "Two", "Three"):
        await chat.prompt(text * 50, message_id=text)
    await chat.compact()
    await chat.steer("Queued")
    before = await chat.snapshot()
    await first.close()

    chat = (await place.served(Agent())).get("chat")
    assert await chat.snapshot() == before
    assert before["messages"][0]["role"] == "compactionSummary"
    assert (await chat.prompt("Resent", message_id="One")).duplicate


async def test_a_watcher_gets_one_snapshot_and_then_every_event(place):
    store = await place.served(Agent())
    chat, long = store.get("chat"), "é" * 30_000
    events = chat.events()
    seen = []
    for text in ("Hello", long):
        await chat.submit(text)
        seen += await read_until(events, "agent_settled")
    assert [event["type"] for event in seen].count("snapshot") == 1
    assert (seen[0]["type"], seen[0]["messages"]) == ("snapshot", [])
    assert "".join(map(midrun.text_delta, seen)) == f"here: Hellohere: {long}"

    await store.close()
    assert [event async for event in events] == []
    with fails("closed"):
        await chat.steer("Too late")


async def test_a_watcher_joins_a_reply_that_is_streaming(place):
    agent = Agent("staller")
    chat = (await place.served(agent)).get("chat")
    early = chat.events()
    await chat.submit("stall")
    while not midrun.text_delta((await read_until(early, "message_update"))[-1]):
        pass
    late = chat.events()
    snapshot = await anext(late)
    assert (snapshot["isStreaming"], texts([snapshot["partial"]], "assistant")) == (True, ["so far"])
    await chat.abort()
    assert (await read_until(late, "agent_settled"))[-1]["aborted"]


async def test_a_watcher_of_an_id_sees_nothing_of_the_tenant_that_takes_it(place):
    store = await place.served(Agent())
    events = store.get("chat", {"tenant": "a"}).events()
    assert (await anext(events))["messages"] == []
    await store.get("chat", {"tenant": "b"}).prompt("Secret")
    with fails("metadata_mismatch"):
        await anext(events)


async def test_a_worker_runs_and_keeps_a_bounded_number(place):
    agent = Agent()
    store = await place.served(agent, max_running=2)
    prompts = [store.get(f"s{number}").prompt("use wait") for number in range(12)]
    await until(lambda: len(agent.calls) == 2)
    assert [entry["status"] for entry in await store.list()] == ["running"] * 2
    agent.gate.set()
    assert {outcome.text for outcome in await asyncio.gather(*prompts)} == {"here: waited"}
    await until(lambda: len(agent.opened) - len(agent.closed) <= 4)


async def test_what_the_live_session_does_by_itself_is_stored(place):
    agent = Agent()
    store = await place.worker(agent)
    await store.get("chat").prompt("One")
    await agent.sessions["chat"].prompt("Two")
    await agent.sessions["chat"].close()
    await store.get("chat").prompt("Three")
    await store.close()
    assert texts((await (await place.open()).get("chat").snapshot())["messages"]) == ["One", "Two", "Three"]
    assert agent.opened == agent.closed == ["chat", "chat"]
