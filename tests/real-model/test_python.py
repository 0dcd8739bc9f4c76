"""The Python package against a real model. MIDRUN_REAL_URL is the root URL of the server that `serve` starts."""

import os

import midrun
import pytest

URL = os.environ.get("MIDRUN_REAL_URL", "").rstrip("/")
pytestmark = [pytest.mark.skipif(not URL, reason="MIDRUN_REAL_URL is not set"), pytest.mark.timeout(600)]


@pytest.fixture(params=["openai-completions", "anthropic-messages", "openai-responses"])
def model(request):
    api, path = request.param, "" if request.param == "anthropic-messages" else "/v1"
    return {"api": api, "base_url": URL + path, "id": "smol", "api_key": "unused", "temperature": 0, "max_tokens": 300}


async def test_a_tool_call_completes_and_a_steer_sent_during_it_is_delivered(model):
    sums = []

    async def add(a: int, b: int) -> int:
        """Add two numbers."""
        sums.append((a, b))
        if len(sums) == 1:
            session.steer("Add 30 and 12.")
        return a + b

    async with midrun.Session(model=model, tools=[add], max_turns=6) as session:
        outcome = await session.prompt("Add 17 and 4.")
    assert sums[:2] == [(17, 4), (30, 12)]
    assert [message["role"] for message in outcome.messages[:4]] == ["user", "assistant", "toolResult", "user"]
    assert "42" in outcome.text


async def test_a_reply_is_aborted_in_mid_stream(model):
    async with midrun.Session(model=model) as session:
        session.subscribe(lambda event: midrun.text_delta(event) and session.abort())
        outcome = await session.prompt("Write a long story about a lighthouse.")
    assert outcome.stop_reason == outcome.messages[-1]["stopReason"] == "aborted"
    assert outcome.messages[-1]["content"][0]["text"]


async def test_a_child_hits_its_turn_limit(model):
    def add(a: int, b: int) -> int:
        """Add two numbers."""
        return a + b

    def keep_it_busy(session, record):
        for number in range(5):
            session.follow_up(f"Add {number} and 9.")

    agents = {"adder": {"tools": [add], "setup": keep_it_busy}}
    async with midrun.Supervisor(model={**model, "max_tokens": 60}, agents=agents) as supervisor:
        record = await supervisor.spawn("adder", "Add 17 and 4.", max_turns=1, grace_turns=1).result()
    assert (record.status, record.turns) == ("aborted", 2)
    assert record.tool_uses >= 1 and record.usage["total"] > 0
