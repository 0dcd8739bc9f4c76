import asyncio
import json
import time

import jsonschema
import midrun
import pytest
from helpers import HANG, ROOT, call, fails, next_event, scripted, texts
from midrun._channel import Channel


async def test_a_slow_listener_has_every_event_and_its_steer_makes_the_next_request():
    seen = []

    def listen(event):
        time.sleep(0.002)
        seen.append(event["type"])
        if event["type"] == "turn_end" and seen.count("turn_end") == 1:
            session.steer("now")

    model = midrun.ScriptedModel([call("work"), "done"])
    session = midrun.Session(model=model, tools=[midrun.tool(lambda: "ok", name="work")])
    session.subscribe(listen)
    await session.prompt("go")
    assert seen[-1] == "agent_settled"
    assert texts(model.requests[1]["messages"], "user") == ["go", "now"]


async def test_many_deltas_arrive_whole_in_far_fewer_wakes(monkeypatch):
    wakes, pieces, dispatch = [], [], Channel.dispatch
    monkeypatch.setattr(Channel, "dispatch", lambda *arguments: wakes.append(dispatch(*arguments)))
    text = "".join(f"{number} " for number in range(100_000))
    session = scripted(text)
    session.subscribe(lambda event: pieces.append(midrun.text_delta(event)))
    await session.prompt("go")
    assert "".join(pieces) == text
    assert len(wakes) < 100_000 / 4


async def test_under_load_each_session_gets_its_deltas_though_nothing_follows_them():
    async def model(request):
        for number in range(20):
            yield f"{number} "
            await asyncio.sleep(0)
        await asyncio.Event().wait()

    async def read():
        async with midrun.Session(model) as session:
            pieces, events = asyncio.Queue(), session.events()
            session.subscribe(lambda event: midrun.text_delta(event) and pieces.put_nowait(midrun.text_delta(event)))
            session.submit("go")
            streamed = (piece async for event in events if (piece := midrun.text_delta(event)))
            both = [(await pieces.get(), await anext(streamed)) for _ in range(20)]
            await streamed.aclose()
            return both

    assert await asyncio.gather(*[read() for _ in range(100)]) == [[(f"{number} ",) * 2 for number in range(20)]] * 100


async def test_a_listener_behind_a_full_outbox_can_steer_and_abort():
    def listen(event):
        if midrun.text_delta(event):
            stop()
            time.sleep(0.1)
            session.steer("kept")
            session.abort("keep")

    session = scripted("word " * 100_000)
    session.subscribe(lambda _: None)
    stop = session.subscribe(listen)
    assert (await session.prompt("go")).stop_reason == "aborted"
    assert session.queue["steering"] == ["kept"]


async def test_a_listener_that_raises_is_reported_and_harms_nothing():
    async def later(event):
        raise KeyError(event["type"])

    reported, seen = [], []
    asyncio.get_running_loop().set_exception_handler(lambda _, context: reported.append(context["exception"]))
    session = scripted("fine")
    session.subscribe(lambda _: 1 / 0)
    session.subscribe(later)
    session.subscribe(later, wait=True)
    session.subscribe(seen.append)
    assert (await session.prompt("go")).text == "fine"
    await session.settled()
    kinds = [type(error) for error in reported]
    assert (kinds.count(ZeroDivisionError), kinds.count(KeyError)) == (len(seen), 2 * len(seen))


async def test_an_awaited_listener_holds_the_run():
    async def listen(event):
        if event["type"] == "turn_start":
            await asyncio.sleep(0.01)
            asked.append(len(model.requests))

    asked, model = [], midrun.ScriptedModel(["one"])
    session = midrun.Session(model=model)
    session.subscribe(listen, wait=True)
    await session.prompt("go")
    assert asked == [0]


async def test_a_snapshot_joins_in_mid_reply():
    async with scripted(HANG) as session:
        streaming = next_event(session, "message_update")
        session.submit("go")
        await streaming
        seen = asyncio.Queue()
        session.subscribe(seen.put_nowait, snapshot=True)
        snapshot = await seen.get()
        assert (await anext(session.events(snapshot=True)))["type"] == "snapshot"
    assert (snapshot["type"], snapshot["partial"]["role"], snapshot["isStreaming"]) == ("snapshot", "assistant", True)


async def test_the_stream_starts_at_the_call_and_ends_at_the_close():
    async def read(events):
        return [event async for event in events]

    async with scripted("one two") as session:
        late, live, seen = session.events(), asyncio.create_task(read(session.events())), []
        session.subscribe(seen.append)
        await session.prompt("go")
    assert await live == await read(late) == seen


async def test_a_stream_can_be_closed_under_its_reader_and_can_lag():
    session = scripted("word " * 1000, limits={"event_buffer_bytes": 1000})
    closed, lagging = session.events(), session.events()
    reader = asyncio.ensure_future(anext(closed, "ended"))
    await asyncio.sleep(0)
    await closed.aclose()
    assert await reader == "ended"
    await session.prompt("go")
    with fails("lagged", "limits.event_buffer_bytes"):
        await anext(lagging)


async def test_a_read_that_timed_out_keeps_nothing_and_loses_nothing():
    session = scripted("one")
    events = session.events()
    with pytest.raises(asyncio.TimeoutError):
        await asyncio.wait_for(anext(events), 0.001)
    assert not session._core.channel.readers
    session.submit("go")
    assert await anext(events) == {"type": "agent_start"}


async def test_real_events_fit_the_schema():
    def work(context: midrun.ToolContext):
        context.update("half")
        session.steer("more")

    replies = [{"error": "busy", "status": 503}, {"thinking": "hm", "text": "so", **call("work")}, "done"]
    session, seen = scripted(*replies, tools=[work], retry={"base_delay_ms": 1}), []
    session.subscribe(seen.append, snapshot=True)
    await session.prompt("go")
    schema = json.loads((ROOT / "schema" / "midrun.schema.json").read_text())
    validator = jsonschema.Draft202012Validator({**schema, "$ref": "#/$defs/Event"})
    assert len({event["type"] for event in seen}) == 15
    assert [event for event in seen if not validator.is_valid(event)] == []
