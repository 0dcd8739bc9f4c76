"""Data crosses to the core and back unchanged, whichever way it takes."""

import collections
import enum
import json

import midrun
import pytest
from helpers import call, scripted, text_of, texts


def long(middle):
    """They differ only in the middle."""
    return 'é"\n🙂' * 600 + str(middle) + "\\ " * 600


async def test_long_texts_cross_whole_in_every_event_and_outcome():
    async def it(text: str):
        return text + "!"

    replies = [reply for turn in (1, 2) for reply in (call("it", text=long(f"call {turn}")), long(f"reply {turn}"))]
    session, events = scripted(*replies, tools=[it], messages=[{"role": "user", "content": long("old")}]), []
    session.subscribe(events.append)
    for turn in (1, 2):
        events.clear()
        outcome = await session.prompt(long(f"prompt {turn}"))
        expected = [long(f"prompt {turn}"), "", long(f"call {turn}") + "!", long(f"reply {turn}")]
        assert [*map(text_of, outcome.messages), outcome.text] == [*expected, expected[-1]]
        assert [event["message"] for event in events if event["type"] == "message_end"] == outcome.messages
        assert [event["messages"] for event in events if event["type"] == "agent_end"] == [outcome.messages]
        assert [text_of(event["result"]) for event in events if event["type"] == "tool_execution_end"] == [expected[2]]
    assert texts(session.messages, "user") == [long("old"), long("prompt 1"), long("prompt 2")]


@pytest.mark.parametrize("piece", ["plain ", "é€🙂 "])
@pytest.mark.parametrize("role", ["user", "toolResult"])
async def test_a_huge_text_comes_back_as_the_string_that_was_sent(piece, role):
    sent = {"user": "go", "toolResult": "ok", role: piece * 1_200_001}

    async def it():
        return sent["toolResult"]

    session = scripted(call("it"), "ok", tools=[it])
    session.subscribe(lambda event: None)
    [message] = [message for message in (await session.prompt(sent["user"])).messages if message["role"] == role]
    assert message["content"][0]["text"] is sent[role]
    assert texts(session.messages, role) == [sent[role]]


async def test_a_huge_text_that_a_handler_changes_comes_back_changed():
    session, side = scripted("ok"), "x" * 300_000
    session.on("input", lambda event: {"action": "transform", "text": event["text"].replace("secret", "hidden")})
    assert texts((await session.prompt(f"{side}secret{side}")).messages, "user") == [f"{side}hidden{side}"]


async def test_a_listener_that_changes_an_event_changes_no_other():
    session = scripted("ok")
    session.subscribe(lambda event: event["type"] == "message_end" and event["message"]["content"].clear())
    assert texts((await session.prompt(long(""))).messages, "user") == [long("")]


class Colour(str, enum.Enum):
    RED = "red"


def nested(depth):
    return [nested(depth - 1)] if depth else "core"


@pytest.mark.parametrize(
    "data",
    [
        {"a": [1, -(2**63), 0.5, 1.0, True, None, ("b", "")], "": {}},
        {str(number): str(number) * (number % 9) for number in range(3000)},
        [2**64 - 1, Colour.RED, collections.OrderedDict(a=1), {1: 2, None: 3}],
        {"a\0": "a\0\0", "a": "a\0"},
        nested(100),
    ],
    ids=["plain", "many words", "not plain", "zeros", "deep"],
)
async def test_data_comes_back_as_its_json_would(data):
    async def it():
        return {"content": [], "details": data}

    outcome = await scripted(call("it"), "ok", tools=[it]).prompt("go")
    assert json.dumps(outcome.messages[2]["details"]) == json.dumps(data)


async def test_a_lone_surrogate_is_replaced_and_an_attachment_beside_it_kept():
    images = [midrun.Image(b"png", "image/png")]
    [prompt, _] = (await scripted("ok").prompt("a\ud800", images=images)).messages
    assert [block.get("text") or block["data"] for block in prompt["content"]] == ["a\ufffd", "cG5n"]
