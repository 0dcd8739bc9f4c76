"""Workers that die, pause and hand over."""

import asyncio
import signal

import midrun
from rig import Agent, everywhere, fails, in_databases, on, read_until, texts, until

LEASE = {"lease_ms": 1000}


async def kill(process):
    process.kill()
    await process.wait()


@everywhere
async def test_a_run_goes_on_after_its_worker_is_killed(place):
    victim = await place.process("victim", ("chat", "use wait"), **LEASE)
    await until(place.calls)
    await kill(victim)

    agent = Agent("heir")
    await place.worker(agent, **LEASE)
    await until(lambda: agent.requests)
    assert "unknown" in texts(agent.requests[0]["messages"], "toolResult")[0]
    assert agent.calls == []


@in_databases
async def test_a_prompt_and_a_watcher_follow_their_session(place):
    victim = await place.process("victim", **LEASE)
    chat = (await place.open()).get("chat")
    events, prompt = chat.events(), chat.prompt("use wait")
    await read_until(events, "tool_execution_start")
    await until(place.calls)
    await chat.steer("Before")
    await kill(victim)

    after = chat.steer("After")
    await place.worker(Agent("heir"), **LEASE)
    assert texts((await prompt).messages)[:2] == ["use wait", "Before"]
    await after
    snapshot = (await read_until(events, "snapshot"))[-1]
    assert texts(snapshot["messages"])[0] == "use wait"
    await chat.prompt("End", streaming_behavior="steer")
    assert texts((await chat.snapshot())["messages"]) == ["use wait", "Before", "After", "End"]


@in_databases
async def test_a_retry_joins_the_attempt_of_a_dead_worker(place):
    victim = await place.process("victim", **LEASE)
    client = await place.open()
    first = client.get("chat").prompt("use wait", request_id="attempt")
    await until(place.calls)
    await client.close()
    with fails("closed") as caught:
        await first
    assert caught.value.request_id == "attempt"
    await kill(victim)

    heir = await place.worker(Agent("heir"), **LEASE)
    outcome = await heir.get("chat").prompt("use wait", request_id="attempt")
    assert (texts(outcome.messages), outcome.duplicate, outcome.text[:5]) == (["use wait"], False, "heir:")


@in_databases
async def test_a_paused_worker_records_and_starts_nothing_more(place):
    sleeper = await place.process("sleeper", ("chat", "keep using wait"), **LEASE)
    await until(place.calls)
    sleeper.send_signal(signal.SIGSTOP)
    agent = Agent("heir")
    chat = (await place.worker(agent, **LEASE)).get("chat")
    await agent.started["chat"].wait()

    for number in (signal.SIGUSR1, signal.SIGCONT, signal.SIGTERM):
        sleeper.send_signal(number)
    assert await sleeper.wait() == 0
    assert place.calls() == ["sleeper wait chat"]
    snapshot = await chat.snapshot()
    assert (len(snapshot["runningTools"]), "waited" in texts(snapshot["messages"], "toolResult")) == (1, False)


@in_databases
async def test_a_worker_that_was_taken_for_dead_works_again(place):
    sleeper = await place.process("sleeper", ("chat", "use wait"), **LEASE)
    await until(place.calls)
    sleeper.send_signal(signal.SIGSTOP)
    heir = await place.worker(Agent("heir"), **LEASE)
    await heir.get("chat").settled()
    await heir.close()
    sleeper.send_signal(signal.SIGCONT)
    assert (await (await place.open()).get("chat").prompt("Hello")).text == "sleeper: Hello"


@everywhere
async def test_a_hand_over_lets_a_call_end(place):
    old, new = Agent("old"), Agent("new")
    store = await place.worker(old, lease_ms=600_000, drain_ms=60_000)
    await store.get("chat").submit("use wait")
    await old.started["chat"].wait()
    await store.get("chat").follow_up("Queued")
    closing = store.close()
    await until(lambda: is_draining(old.sessions["chat"]))
    old.gate.set()
    await closing

    chat = (await place.worker(new)).get("chat")
    await chat.settled()
    assert texts((await chat.snapshot())["messages"], "assistant")[1:] == ["new: waited", "new: Queued"]
    assert (new.calls, len(old.requests), old.closed) == ([], 1, ["chat"])


def is_draining(session):
    try:
        session.set_thinking_level("off")
    except midrun.ClosedError:
        return True


@in_databases
async def test_a_rolling_deploy_asks_for_a_reply_again_and_reports_a_long_call(place):
    old = Agent("staller")
    store, client = await place.worker(old, lease_ms=600_000), await place.open()
    prompts = [client.get(text).prompt(text) for text in ("stall", "use wait")]
    await until(lambda: len(old.requests) == 2 and old.calls)
    new = Agent("new")
    await place.worker(new)
    await store.close()

    replied, called = await asyncio.gather(*prompts)
    assert texts(replied.messages, "assistant") == ["new: stall"]
    assert "unknown" in called.text
    assert new.calls == []


@in_databases
async def test_the_worker_that_calls_takes_a_session_that_nobody_runs(place):
    workers = {name: await place.worker(Agent(name), lease_ms=600_000) for name in "ab"}
    events = (await place.open()).get("chat").events()
    await anext(events)
    seen = []
    for turn, name in enumerate("abbaab"):
        assert (await workers[name].get("chat").prompt(str(turn))).text == f"{name}: {turn}"
        seen += await read_until(events, "agent_settled")
    assert "".join(map(midrun.text_delta, seen)) == "a: 0b: 1b: 2a: 3a: 4b: 5"


@on("folder", "postgres")
async def test_a_session_that_keeps_killing_its_workers_is_settled_and_its_neighbours_are_not(place):
    neighbours = [(f"innocent-{number}", "keep using wait") for number in range(3)]
    worker = await place.process("w", *neighbours, ("guilty", "keep using die"), lease_ms=500)

    for _ in range(9):
        ended = asyncio.create_task(worker.wait())
        if not (await asyncio.wait([ended], timeout=8))[0]:
            break
        worker = await place.process("w", lease_ms=500)
    assert worker.returncode is None
    worker.terminate()
    await ended

    store = await place.open()
    assert {entry["id"]: entry["status"] for entry in await store.list()} == {
        "guilty": "idle",
        **{id: "running" for id, _ in neighbours},
    }
    await store.close()
    with fails("limit_exceeded", "workers in a row died"):
        await (await place.worker(Agent())).get("guilty").prompt("Resent", message_id="guilty")


@on("postgres")
async def test_work_that_no_worker_can_open_is_settled_with_the_error(place):
    asyncio.get_running_loop().set_exception_handler(lambda *_: None)
    agent = Agent("staller")
    old = await place.worker(agent)
    chat = (await place.open()).get("chat")
    prompt = chat.prompt("stall")
    await until(lambda: agent.requests)
    await chat.follow_up("Kept")
    await old.close()

    await place.open(session=lambda *_: 1 / 0, lease_ms=400)
    with fails("handler_failed", "division by zero"):
        await prompt
    snapshot = await chat.snapshot()
    assert (snapshot["isStreaming"], snapshot["queue"]["followUp"]) == (False, ["Kept"])
