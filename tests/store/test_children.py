"""Children that outlast their process, with a file and in a store."""

import asyncio
import contextlib
import json
import os
import sys

import midrun
import pytest
from family import Family, ends_reported
from rig import HERE, Place, everywhere, on, texts, until

LEASE = {"lease_ms": 1000}


@contextlib.asynccontextmanager
async def victim(place, text):
    """A process that has been sent the text, and is killed at the end of the block. Its line is the stop reason."""
    arguments = json.dumps([str(place.location), str(place.folder), text, place.options | LEASE])
    process = await asyncio.create_subprocess_exec(sys.executable, HERE / "family.py", arguments, stdout=-1)
    try:
        yield process.stdout
    finally:
        process.kill()
        await process.communicate()


async def heir(place, **options):
    family = Family("heir", place.folder)
    await place.stack.enter_async_context(family.supervisor)
    return family, (await place.open(session=family.options, **LEASE, **options)).get("chat")


async def last_reply(chat, wanted):
    async def messages():
        messages = (await chat.snapshot())["messages"]
        return any(wanted in text for text in texts(messages, "assistant")) and messages

    return await until(messages)


@pytest.mark.parametrize(("tool", "told"), [("drop", "heir: dropped"), ("wait", "Its effect is unknown")])
async def test_the_child_of_a_file_is_rejoined_after_a_kill(tmp_path, tool, told):
    place = Place(tmp_path / "chat.jsonl", tmp_path)
    async with victim(place, f"front {tool}") as lines:
        await (lines.readline() if tool == "drop" else until(place.calls))

    family = Family("heir", tmp_path)
    async with family.supervisor, midrun.Session(**family.options(), session_file=place.location) as session:
        outcome = await session.resume()
        for call in outcome.pending_calls:
            outcome = await session.resolve_call(call["toolCallId"], approve=True)
        assert told in outcome.text
        assert ([record.status for record in family.supervisor.records], len(place.calls())) == (["completed"], 1)


@everywhere
async def test_a_childs_approval_outlasts_its_worker(place):
    async with victim(place, "front drop") as lines:
        assert await lines.readline() == b"waiting\n"

    family, chat = await heir(place)
    [call] = (await chat.snapshot())["pendingCalls"]
    assert (await chat.resolve_call(call["toolCallId"], approve=True)).text.endswith("heir: dropped")
    assert ([record.id for record in family.supervisor.records], place.calls()) == (
        [call["agentId"]],
        ["heir drop chat"],
    )


@everywhere
@pytest.mark.parametrize("where", ["front", "back"])
async def test_a_running_child_goes_on_by_itself_after_its_worker_is_killed(place, where):
    async with victim(place, f"{where} wait") as lines:
        await until(place.calls)
        if where == "back":
            assert await lines.readline() == b"stop\n"

    family, chat = await heir(place)
    await until(lambda: family.requests)
    messages = await last_reply(chat, "completed")
    [record] = family.supervisor.records
    assert "Its effect is unknown" in record.result
    assert (ends_reported(messages), place.calls()) == (where == "back", ["victim wait chat"])


@on("folder", "postgres")
@pytest.mark.parametrize("where", ["front", "back"])
async def test_a_hand_over_lets_a_childs_call_end_and_the_next_worker_go_on(place, where):
    first = Family("first", place.folder)
    store = await place.open(session=first.options, drain_ms=60_000)
    await store.get("chat").submit(f"{where} wait")
    await first.started["chat"].wait()
    assert [entry["status"] for entry in await store.list()] == ["running"]
    closing = asyncio.ensure_future(store.close())
    await until(lambda: first.supervisor.records and refuses(first.supervisor))
    first.gate.set()
    await closing

    family, chat = await heir(place)
    messages = await last_reply(chat, "completed")
    assert [record.result for record in family.supervisor.records] == ["heir: waited"]
    assert (ends_reported(messages), place.calls()) == (where == "back", ["first wait chat"])


def refuses(supervisor):
    """Whether the hand-over has reached the child, which then takes no more commands here."""
    with pytest.raises(midrun.MidrunError) as caught:
        supervisor.agent(supervisor.records[0].id).resume("More")
    return caught.value.code == "closed"


@pytest.mark.parametrize("in_postgres", [False, True])
async def test_the_support_agent_example(request, in_postgres):
    postgres = in_postgres and request.getfixturevalue("postgres")
    arguments = [postgres.url(postgres.new_database())] if postgres else []
    example, variables = HERE.parents[1] / "examples/python/support_agent.py", os.environ | {"MIDRUN_MODEL": ""}
    process = await asyncio.create_subprocess_exec(sys.executable, example, *arguments, stdout=-1, env=variables)
    assert (await process.communicate())[0].decode().splitlines()[1:] == [
        "  investigator: Finding(order='A17', dollars=40, refundable=True)",
        "Manager: I approve refund {'order': 'A17', 'dollars': 40}",
        "  refunding 40 dollars to ada for A17",
        "Agent: I am sorry about the kettle. Your 40 dollars are on their way.",
        "Spent 960 tokens, and 640 in children, of 50000.",
    ]
