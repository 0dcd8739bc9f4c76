import asyncio
import gc
import warnings

import midrun
import pytest
from helpers import HANG, call, fails, next_event, scripted, text_of, texts


async def test_a_steer_lands_after_the_batch_and_a_follow_up_at_the_end():
    async def work():
        assert (session.followUp("later"), session.steer("now")) == ("queued", "queued")
        return "worked"

    async with scripted(call("work"), "first", "second", tools=[work]) as session:
        outcome = await session.prompt("go")
    assert list(map(text_of, outcome.messages)) == ["go", "", "worked", "now", "first", "later", "second"]
    assert (outcome.text, outcome.stop_reason, outcome.disposition) == ("second", "stop", "started")
    assert session.messages == outcome.messages
    assert session.usage == outcome.usage
    assert session.stats["toolCalls"] == 1


async def test_a_prompt_takes_effect_at_the_call_and_can_be_a_task():
    session = scripted("one", "two")
    run = session.prompt("go")
    assert session.state["isStreaming"] or session.messages
    assert run.disposition == "started"
    assert (await asyncio.create_task(run)).text == "one"
    assert (await run).text == "one"


async def test_a_refusal_comes_at_the_await_and_is_reported_if_there_is_none(caplog):
    session = scripted(HANG)
    session.submit("go")
    refused = asyncio.create_task(session.prompt("again"))
    with pytest.raises(midrun.BusyError):
        await refused
    assert not caplog.records
    session.prompt("again")
    assert caplog.records[0].exc_info[1].code == "busy"
    await session.close()


def test_a_prompt_outside_a_loop_warns_if_it_is_never_awaited():
    session = scripted("one")
    with pytest.warns(RuntimeWarning, match="prompt_sync"):
        session.prompt("go")
    assert session.messages == []


async def test_abort_needs_no_await():
    session = scripted(HANG)
    streaming = next_event(session, "message_update")
    run = session.prompt("go")
    await streaming
    with warnings.catch_warnings(record=True) as caught:
        session.abort()
        gc.collect()
    assert (await run).stop_reason == "aborted"
    assert not caught


async def test_abort_with_keep_then_resume():
    session = scripted(HANG, "resumed")
    streaming = next_event(session, "message_update")
    session.submit("go")
    await streaming
    session.steer("kept")
    await session.abort("keep")
    await session.settled()
    assert session.queue["steering"] == ["kept"]
    assert (await session.resume()).text == "resumed"


async def test_interrupt_hands_the_queues_back_and_a_prompt_follows_at_once():
    session = scripted(HANG, "fresh")
    streaming = next_event(session, "message_update")
    session.submit("go")
    await streaming
    session.submit("a", "steer")
    session.submit("b", "follow_up")
    assert session.interrupt() == {"steering": ["a"], "followUp": ["b"]}
    assert (await session.prompt("anew")).text == "fresh"


@pytest.mark.parametrize("stepped", [False, True])
async def test_cancelling_the_task_aborts_and_keeps_the_queues(stepped):
    session = scripted(HANG)
    streaming = next_event(session, "message_update")
    task = asyncio.create_task(session.prompt("go"))
    if stepped:
        await streaming
    session.follow_up("kept")
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    await session.settled()
    assert session.clearQueue() == {"steering": [], "followUp": ["kept"]}


async def test_cancelling_a_queued_prompt_or_settled_leaves_the_run():
    async with scripted(HANG) as session:
        session.submit("go")
        for wait in [session.prompt("queued", streaming_behavior="followUp"), session.settled()]:
            with pytest.raises(asyncio.TimeoutError):
                await asyncio.wait_for(wait, 0.01)
        assert session.state["isStreaming"]
        assert session.queue["followUp"] == []


async def test_receipts():
    session = scripted("one", "two")
    for name in ["a", "b", "c", "a"]:
        session.steer(name, message_id=name)
    session.edit_queued("a", "edited")
    session.move_queued("b", "follow_up")
    assert session.withdraw_queued("c") == "c"
    assert session.queue == {"steering": ["edited"], "steeringIds": ["a"], "followUp": ["b"], "followUpIds": ["b"]}
    outcome = await session.prompt("go", message_id="go")
    assert [message["id"] for message in outcome.messages if message["role"] == "user"] == ["go", "a", "b"]
    with fails("not_queued"):
        session.withdraw_queued("a")


async def test_settings_and_requests():
    session = scripted("old")
    session.set_steering_mode("all")
    session.set_follow_up_mode("all")
    session.set_thinking_level("high")
    model = midrun.ScriptedModel(["new"])
    session.set_model(model)
    assert (await session.request({"type": "prompt", "message": "go", "id": 7}))["id"] == 7
    await session.settled()
    assert model.requests[0]["thinkingLevel"] == "high"
    assert (session.state["steeringMode"], session.state["followUpMode"]) == ("all", "all")
    assert (await session.request({"type": "dance"}))["code"] == "unknown_command"
    session.steer("back")
    assert (await session.new_session())["steering"] == ["back"]
    assert session.messages == []


async def test_a_notice_can_start_a_run():
    session = scripted("noted")
    assert session.send_message("the build is done", trigger_turn=True)
    await session.settled()
    assert list(map(text_of, session.messages)) == ["the build is done", "noted"]


async def test_compaction():
    session = scripted("word " * 200, "two", "the summary", compaction={"keep_recent_tokens": 1})
    await session.prompt("one")
    await session.prompt("two")
    assert "the summary" in (await session.compact("be brief"))["summary"]
    assert session.messages[0]["role"] == "compactionSummary"


async def test_a_session_file_has_one_opener_and_keeps_the_queue(tmp_path):
    path = tmp_path / "session.jsonl"
    async with scripted("one", session_file=path) as session:
        await session.prompt("go")
        session.steer("waiting")
        with pytest.raises(midrun.FileError, match="in use"):
            scripted(session_file=path)
    with scripted(session_file=path) as reopened:
        assert (reopened.messages, reopened.queue["steering"]) == (session.messages, ["waiting"])


def test_a_malformed_session_file_is_a_file_error(tmp_path):
    (tmp_path / "session.jsonl").write_text("not JSON\n")
    with pytest.raises(midrun.FileError, match=r"session\.jsonl"):
        scripted(session_file=tmp_path / "session.jsonl")


async def test_history_and_images_pass_unchanged(tmp_path):
    (tmp_path / "dot.JPG").write_bytes(b"\xff\xd8\xff")
    history = [{"role": "custom", "customType": "note", "content": [], "details": {"snake_key": 1}}]
    session = scripted("seen", messages=history)
    await session.prompt(images=[midrun.Image.from_file(tmp_path / "dot.JPG")])
    assert session.messages[0]["details"] == {"snake_key": 1}
    assert session.messages[1]["content"] == [{"type": "image", "data": "/9j/", "mimeType": "image/jpeg"}]


async def test_any_text_is_valid():
    def half(fail: bool):
        if fail:
            raise ValueError("\ud83d")
        return "\ud83d"

    session = scripted(call("half", fail=False), call("half", fail=True), "ok", tools=[half])
    outcome = await session.prompt("a\0\ud83d🙂")
    assert texts(outcome.messages, "user") == ["a\0\ufffd🙂"]
    assert texts(outcome.messages, "toolResult") == ["\ufffd", "\ufffd"]


async def test_closing_twice_is_fine_and_then_calls_are_refused():
    session = scripted()
    assert await session.close() == await session.close() == {"unfinishedHandlers": 0}
    with pytest.raises(midrun.ClosedError):
        session.steer("late")


def test_a_withdrawn_message_keeps_what_was_attached():
    session, block = scripted("ok"), {"type": "image", "data": "YWJj", "mimeType": "image/png"}
    session.steer("look", images=[midrun.Image(b"abc", "image/png")], message_id="m1")
    text = session.withdraw_queued("m1")
    assert (text, text.images, text.documents) == ("look", [block], [])
    assert session.prompt_sync(text, images=text.images).messages[0]["content"][1] == block


def test_a_resent_prompt_gets_its_first_outcome():
    session = scripted("42")
    outcomes = [session.prompt_sync("How many?", message_id="m1") for _ in range(2)]
    assert [(each.text, each.duplicate) for each in outcomes] == [("42", False), ("42", True)]


def test_resume_goes_on_toward_the_output():
    session = scripted({"status": 503}, "[1, 2]", retry={"enabled": False})
    with pytest.raises(midrun.ModelError):
        session.prompt_sync("go", output=set[int])
    assert session.resume().wait().output == {1, 2}
    with fails("invalid_options", "output_retries"):
        session.prompt_sync("go", output_retries=1)
