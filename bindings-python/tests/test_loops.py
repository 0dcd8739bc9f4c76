"""Which loop, thread and context callbacks get, and how long things live."""

import asyncio
import contextvars
import gc
import os
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import midrun
import pytest
from helpers import HANG, PATIENCE, call, fails, scripted, texts

user = contextvars.ContextVar("user", default="nobody")


async def where():
    return threading.current_thread().name


def test_one_session_serves_successive_loops_and_plain_threads():
    session = scripted(*[call("where"), "ok"] * 5, tools=[where])

    async def in_a_notebook():
        session.prompt_sync("go")
        await session.prompt("go")

    asyncio.run(session.prompt("go"))
    session.prompt_sync("go")
    asyncio.run(session.prompt("go"))
    asyncio.run(in_a_notebook())
    main, own = "MainThread", "midrun-callbacks"
    assert texts(session.messages, "toolResult") == [main, own, main, own, main]
    asyncio.run(session.close())


async def test_each_run_has_its_callers_context():
    def plain():
        return user.get()

    async def awaited():
        return user.get()

    async def run(name):
        heard = set()
        session = scripted(call("plain"), call("awaited"), "ok", tools=[plain, awaited])
        session.subscribe(lambda _: heard.add(user.get()))
        user.set(name)
        return texts((await session.prompt("go")).messages, "toolResult") + list(heard)

    assert await asyncio.gather(run("a"), run("b")) == [["a"] * 3, ["b"] * 3]


async def test_a_queued_prompt_has_its_own_callers_context():
    async def hold():
        await queued.wait()

    def listen(event):
        if event["type"] == "tool_execution_end":
            heard.append(user.get())

    heard, queued, who = [], asyncio.Event(), midrun.tool(lambda: user.get(), name="who")
    session = scripted(call("hold"), call("who"), "for a", call("who"), "for b", tools=[hold, who])
    session.subscribe(listen)
    user.set("a")
    first = session.prompt("A")
    user.set("b")
    second = session.prompt("B", streaming_behavior="followUp")
    queued.set()
    assert [outcome.text for outcome in await asyncio.gather(first, second)] == ["for a", "for b"]
    assert (texts(session.messages, "toolResult")[1:], heard) == (["a", "b"], ["a", "a", "b"])


async def test_a_callers_context_is_let_go_of():
    session = midrun.Session(lambda _: "ok")
    for _ in range(20):
        session.steer("more")
        await session.prompt("go")
    await session.settled()
    assert len(session._core.channel.origins) <= 2


@pytest.mark.parametrize("cancels_tasks", [True, False])
def test_a_run_outlives_its_loop(cancels_tasks):
    started, closed, settled = asyncio.Event(), threading.Event(), threading.Event()

    async def stuck():
        started.set()
        await asyncio.Event().wait()

    async def start():
        session.submit("go")
        await started.wait()

    session = scripted(call("stuck"), call("where"), "done", tools=[stuck, where])
    session.on("turn_end", lambda _: closed.wait(PATIENCE))
    session.subscribe(lambda event: event["type"] == "agent_settled" and settled.set())
    if cancels_tasks:
        asyncio.run(start())
    else:
        loop = asyncio.new_event_loop()
        loop.run_until_complete(start())
        loop.close()
    closed.set()
    assert settled.wait(PATIENCE)
    assert session.messages[2]["isError"]
    assert texts(session.messages, "toolResult")[1] == "midrun-callbacks"


def test_a_loop_without_add_reader():
    class Proactorlike(asyncio.SelectorEventLoop):
        def add_reader(self, *_):
            raise NotImplementedError

    for _ in range(3):
        loop = Proactorlike()
        outcome = loop.run_until_complete(scripted(call("where"), "ok", tools=[where]).prompt("go"))
        loop.close()
        assert texts(outcome.messages, "toolResult") == ["MainThread"]


async def test_a_with_block_closes_a_run_on_the_loop_that_it_blocks():
    with scripted(HANG) as session:
        run = session.prompt("go")
    assert (await run).stop_reason == "aborted"


def test_blocking_on_the_packages_own_thread_is_refused():
    async def nested():
        with fails("would_deadlock"):
            scripted("never").prompt_sync("go")
        return "refused"

    assert texts(scripted(call("nested"), "ok", tools=[nested]).prompt_sync("go").messages, "toolResult") == ["refused"]


def test_a_timeout_changes_nothing():
    with scripted(HANG) as session:
        with pytest.raises(TimeoutError):
            session.prompt("go").wait(0.01)
        assert session.state["isStreaming"]


def test_eight_threads_lose_no_message():
    def model(request):
        yield "ok"

    def send(thread):
        for number in range(40):
            session.submit(f"{thread} {number}", "steer")

    session = midrun.Session(model=model, steering_mode="all")
    heard = []
    session.subscribe(lambda event: event["type"] == "message_end" and heard.append(event["message"]))
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(send, range(8)))
    session.settled().wait()
    assert heard == session.messages
    for thread in range(8):
        own = [text for text in texts(heard, "user") if text.startswith(f"{thread} ")]
        assert own == [f"{thread} {number}" for number in range(40)]


async def test_a_session_that_its_own_tool_holds_is_collected(tmp_path):
    async def use():
        async def work():
            return len(session.messages)

        session = scripted(call("work"), "ok", tools=[work], session_file=tmp_path / "session.jsonl")
        await session.prompt("go")
        return weakref.ref(session)

    session = await use()
    while session():
        await asyncio.sleep(0.001)
        gc.collect()
    await scripted(session_file=tmp_path / "session.jsonl").close()


async def test_a_dropped_session_finishes_its_run():
    done = asyncio.Event()

    async def finish():
        done.set()

    scripted({**call("finish"), "delay_ms": 20}, "ok", tools=[finish]).submit("go")
    gc.collect()
    await done.wait()


@pytest.mark.skipif(not os.path.isdir("/proc/self/fd"), reason="counts through /proc")
def test_sessions_and_closed_loops_keep_no_descriptor():
    def descriptors():
        return len(os.listdir("/proc/self/fd"))

    asyncio.run(scripted("ok").prompt("go"))
    before, sessions = descriptors(), [scripted("ok") for _ in range(50)]
    for session in sessions:
        asyncio.run(session.prompt("go"))
    assert descriptors() <= before + 5  # the package's own loop may have started
