import asyncio
import gc
import time
from dataclasses import dataclass

import midrun
import pytest
from helpers import HANG, call, fails, next_event, scripted, text_of, texts


async def work():
    return "ok"


def supervise(*replies, kind=(), **options):
    model = midrun.ScriptedModel(replies)
    return midrun.Supervisor(model=model, agents={"my_worker": {"tools": [work], **dict(kind)}}, **options), model


def delegate(task, background, kind="my_worker"):
    return call("Agent", subagent_type=kind, prompt=task, run_in_background=background)


async def test_an_agent_that_ends_in_its_grace_turns_is_steered():
    supervisor, _ = supervise(*[call("work")] * 3, "wrapped up")
    async with supervisor:
        record = await supervisor.spawn("my_worker", "go", max_turns=3, grace_turns=2).result()
    assert (record.status, record.result, record.turns, record.tool_uses) == ("steered", "wrapped up", 4, 3)


async def test_the_hard_limit_outlasts_what_is_queued():
    def setup(session, record):
        def queue_more(event):
            if event["type"] == "turn_end" and len(model.requests) == 5:
                session.steer("more")
                session.follow_up("and more")

        session.subscribe(queue_more)

    supervisor, model = supervise(*[call("work")] * 9, kind={"max_turns": 3, "grace_turns": 2, "setup": setup})
    record = await supervisor.spawn("my_worker", "go").result()
    assert (record.status, len(model.requests)) == ("aborted", 5)
    assert len(texts(model.requests[-1]["messages"], "user")) == 2
    assert "more" in record.undelivered


async def test_early_steers_arrive_in_order_also_while_queued():
    supervisor, model = supervise(*["ok"] * 6, max_concurrent=1, setup=lambda *_: gate.wait())
    gate = asyncio.Event()
    agents = {task: supervisor.spawn("my_worker", task) for task in ["first", "second"]}
    assert agents["second"].record.status == "queued"
    for agent in agents.values():
        agent.steer("a")
        agent.steer("b")
    gate.set()
    await asyncio.gather(*[agent.result() for agent in agents.values()])
    told = [texts(request["messages"], "user") for request in model.requests]
    assert ["first", "a", "b"] in told and ["second", "a", "b"] in told
    with fails("agent_ended"):
        agents["first"].steer("late")


@pytest.mark.parametrize(("foreground", "status"), [(False, "running"), (True, "stopped")])
async def test_a_cancelled_wait_stops_only_a_foreground_agent(foreground, status):
    supervisor, _ = supervise(call("work"), HANG)
    async with supervisor:
        working = next_event(supervisor, "turn")
        agent = supervisor.spawn("my_worker", "go", foreground=foreground)
        await working
        with pytest.raises(asyncio.TimeoutError):
            await asyncio.wait_for(agent.result(), 0.01)
        assert (await agent.result() if foreground else agent.record).status == status


async def test_aborting_a_parent_stops_only_its_foreground_child():
    opened = asyncio.Queue()
    supervisor, _ = supervise(HANG, HANG, setup=lambda _, record: opened.put(record.id))
    async with supervisor, scripted(delegate("back", True), delegate("fore", False), supervisor=supervisor) as parent:
        parent.submit("go")
        background, foreground = [supervisor.agent(await opened.get()) for _ in range(2)]
        await parent.abort()
        assert ((await foreground.result()).status, background.record.status) == ("stopped", "running")


async def test_queued_and_starting_agents_stop_and_end_once():
    supervisor, model = supervise(max_concurrent=1, setup=lambda *_: asyncio.Event().wait())
    ends = []
    supervisor.subscribe(lambda event: event["record"]["status"] == "stopped" and ends.append(event["record"]["id"]))
    agents = [supervisor.spawn("my_worker", "go") for _ in range(2)]
    for agent in [*reversed(agents), *agents]:
        agent.abort()
    assert [(await agent.result()).status for agent in agents] == ["stopped"] * 2
    await supervisor.close()
    while len(ends) < 2:
        await asyncio.sleep(0.001)
    assert (sorted(ends), model.requests) == (sorted(agent.id for agent in agents), [])


@pytest.mark.parametrize(
    ("replies", "status", "result"),
    [
        ([{"text": "partial", "error": "bad key", "status": 401}], "error", "partial"),
        ([{"stop_reason": "length"}], "error", ""),
        ([{"text": "cut", "stop_reason": "length"}], "completed", "cut"),
        ([call("missing"), {"error": "busy", "status": 503}, "done"], "completed", "done"),
    ],
)
def test_how_an_end_is_judged(replies, status, result):
    with supervise(*replies, session={"retry": {"base_delay_ms": 1}})[0] as supervisor:
        record = supervisor.spawn("my_worker", "go").result().wait()
    assert (record.status, record.result) == (status, result)


async def test_a_resume_that_fails_never_gives_the_earlier_answer():
    agent = supervise("first", {"error": "bad key", "status": 401})[0].spawn("my_worker", "go")
    assert (await agent.result()).result == "first"
    agent.resume("again")
    record = await agent.result()
    assert (record.status, record.result) == ("error", "") and "bad key" in record.error


async def test_a_model_delegates_steers_and_collects():
    gate = asyncio.Event()
    supervisor, child = supervise("the answer", setup=lambda *_: gate.wait())
    parent = scripted(delegate("find it", True), "started", supervisor=supervisor)
    await parent.prompt("delegate")
    steer = call("steer_subagent", agent_id=supervisor.records[0].id, message="be brief")
    collect = call("get_subagent_result", agent_id=supervisor.records[0].id, wait=True)
    parent.set_model(midrun.ScriptedModel([steer, collect, "done"]))
    parent.subscribe(lambda event: event.get("toolName") == "get_subagent_result" and gate.set())
    outcome = await parent.prompt("go")
    assert "the answer" in texts(outcome.messages, "toolResult")[1]
    assert texts(child.requests[0]["messages"], "user") == ["find it", "be brief"]
    assert (outcome.text, texts(parent.messages, "custom")) == ("done", [])


async def test_a_background_end_wakes_its_idle_parent_once():
    gate = asyncio.Event()
    supervisor, _ = supervise("the answer", setup=lambda *_: gate.wait())
    parent = scripted(delegate("find it", True), "waiting", "woken", supervisor=supervisor)
    await parent.prompt("go")
    woken = next_event(parent, "agent_settled")
    gate.set()
    await woken
    assert (len(texts(parent.messages, "custom")), text_of(parent.messages[-1])) == (1, "woken")


async def test_a_grandchilds_end_goes_to_its_own_parent():
    async def pause():
        await leaf_ended.wait()

    leaf_ended = asyncio.Event()
    middle = midrun.ScriptedModel([delegate("dig", True, "leaf"), call("pause"), "middle done", "middle done"])
    agents = {
        "middle": {"model": middle, "delegates": ["leaf"], "tools": [pause]},
        "leaf": {"model": midrun.ScriptedModel(["leaf done"])},
    }
    supervisor = midrun.Supervisor(agents=agents)
    supervisor.subscribe(lambda event: event["record"]["status"] == "completed" and leaf_ended.set())
    parent = scripted(delegate("manage", False, "middle"), "done", supervisor=supervisor)
    await parent.prompt("go")
    assert sum(supervisor.records[1].id in text for text in texts(middle.requests[-1]["messages"], "user")) == 1
    assert texts(parent.messages, "custom") == []


async def test_hung_shutdown_handlers_share_their_time():
    def setup(session, record):
        async def hang(event):
            told[record.id] = (time.monotonic(), len(session.messages))
            await asyncio.Event().wait()

        session.on("session_shutdown", hang)

    told = {}
    supervisor, _ = supervise(*["ok"] * 10, setup=setup)
    ids = [
        record.id for record in await asyncio.gather(*[supervisor.spawn("my_worker", "go").result() for _ in range(10)])
    ]
    assert sorted((await supervisor.close())["unfinished"]) == sorted(ids) == sorted(told)
    times, counts = zip(*told.values(), strict=True)
    assert max(times) - min(times) < 3, "one began only when another's time was up"
    assert set(counts) == {2}


async def test_an_agent_is_evicted_once_its_handle_is_collected():
    supervisor, _ = supervise("ok", retain_ms=1)
    agent = supervisor.spawn("my_worker", "go")
    await agent.result()
    await asyncio.sleep(0.02)
    assert [record.id for record in supervisor.records] == [agent.id]
    evicted = next_event(supervisor, "evicted")
    del agent
    gc.collect()
    with fails("unknown_agent"):
        supervisor.agent((await evicted)["record"]["id"])


async def test_a_dropped_parent_finishes_its_run_and_is_then_released():
    done = asyncio.Event()

    async def finish():
        done.set()

    supervisor, _ = supervise()
    own = len(supervisor._core.channel.callbacks)
    scripted({**call("finish"), "delay_ms": 20}, "ok", tools=[finish], supervisor=supervisor).submit("go")
    await done.wait()
    while len(supervisor._core.channel.callbacks) > own:
        await asyncio.sleep(0.001)


def test_bad_types_are_named():
    with fails("invalid_options", r"agents\.my_worker.*max_turn"):
        supervise(kind={"max_turn": 1})
    with fails("unknown_agent", "nobody"):
        supervise()[0].spawn("nobody", "go")


async def test_a_record_is_one_type_wherever_it_comes_from():
    supervisor = midrun.Supervisor(midrun.ScriptedModel(["done"]), agents={"worker": {}})
    changed = next_event(supervisor, "status")
    records = [await supervisor.spawn("worker", "go").result(), (await changed)["record"], *supervisor.records]
    assert midrun.AgentRecord is midrun.types.AgentRecord
    assert [(type(each), each.tool_uses, each["toolUses"]) for each in records] == [(midrun.AgentRecord, 0, 0)] * 3


@midrun.tool(needs_approval=True)
def drop(table: str) -> str:
    return f"dropped {table}"


async def test_a_waiting_call_is_resolved_on_the_agent_or_refused_by_a_steer_that_lands_now():
    supervisor, model = supervise(call("drop", table="a"), call("drop", table="b"), "done", kind={"tools": [drop]})
    waits = asyncio.Event()
    supervisor.subscribe(lambda event: event["record"].status == "waiting" and waits.set())
    agent = supervisor.spawn("my_worker", "go")
    await waits.wait()
    [first] = agent.pending_calls
    record = await agent.resolve_call(first["toolCallId"], approve=True, input={"table": "c"})
    assert (first["agentId"], record.status, record.pending_calls[0]["input"]) == (agent.id, "waiting", {"table": "b"})
    with pytest.raises(midrun.MidrunError, match="not waiting"):
        agent.resolve_call(first["toolCallId"], approve=True)
    agent.steer("leave b", now=True)
    assert (await agent.result()).result == "done"
    ran, refused = texts(model.requests[-1]["messages"], "toolResult")
    assert ran.endswith("dropped c") and refused.endswith("it was not run.")


async def test_an_output_is_of_the_type_that_the_spawn_or_the_agent_type_names():
    @dataclass
    class Count:
        rows: int

    replies = [call("final_result", rows="many"), call("final_result", rows=3), call("final_result", result=["a"])]
    supervisor, _ = supervise(*replies, kind={"output": Count})
    outcome = await scripted(delegate("count", False), "done", supervisor=supervisor).prompt("go")
    assert texts(outcome.messages, "toolResult")[0].endswith('{"rows":3}')
    assert (await supervisor.spawn("my_worker", "list", output=set[str]).result()).output == {"a"}
    assert [record.output for record in supervisor.records] == [Count(3), {"a"}]
