"""Approvals and external tools."""

import contextvars
import functools
import itertools
import threading
from dataclasses import dataclass
from typing import Annotated

import midrun
import pydantic
import pytest
from helpers import call, fails, scripted, texts

user = contextvars.ContextVar("user", default="nobody")


@midrun.tool(needs_approval=True)
def drop(table: str):
    return f"{user.get()} dropped {table}"


@midrun.tool(external=True)
def ask(question: str):
    raise AssertionError


@dataclass
class Order:
    cents: int


def waiting_id(session, **options):
    outcome = session.prompt_sync("go", **options)
    assert (outcome.stop_reason, outcome.pending_calls) == ("waiting", session.pending_calls)
    [pending] = outcome.pending_calls
    return pending["toolCallId"]


async def test_an_approval_survives_a_restart_and_the_first_answer_wins(tmp_path):
    async with scripted(call("drop", table="t"), tools=[drop], session_file=tmp_path / "s") as session:
        [pending] = (await session.prompt("go")).pending_calls
    assert pending == {"toolCallId": "call_1", "toolName": "drop", "input": {"table": "t"}, "kind": "approval"}
    async with scripted("done", tools=[drop], session_file=tmp_path / "s") as session:
        assert session.pending_calls == [pending]
        user.set("ann")
        first, second = session.resolve_call("call_1", approve=True), session.resolve_call("call_1", approve=False)
        assert (await first).text == "done"
        with fails("not_waiting"):
            await second
        assert texts(session.messages, "toolResult") == ["ann dropped t"]


@pytest.mark.parametrize(
    ("tool", "answer", "told", "is_error"),
    [
        (drop, {"approve": True, "input": {"table": "other"}}, "dropped other", False),
        (drop, {"approve": False, "reason": "not today"}, "not today", True),
        (ask, {"result": ["blue", midrun.Image(b"abc", "image/png")]}, "blue", False),
        (ask, {"result": Order(5)}, '{"cents":5}', False),
        (ask, {"error": "nobody is there"}, "nobody is there", True),
    ],
)
def test_each_answer_takes_effect_at_the_call(tool, answer, told, is_error):
    session = scripted(call("drop", table="t") if tool is drop else call("ask", question="?"), "done", tools=[tool])
    session.resolve_call(waiting_id(session), **answer)
    session.settled().wait()
    assert told in texts(session.messages, "toolResult")[0]
    assert session.messages[2]["isError"] == is_error


def test_a_malformed_answer_changes_nothing():
    session = scripted(call("drop", table="t"), "done", tools=[drop])
    call_id = waiting_id(session)
    for answer in [{}, {"approve": "yes"}, {"approved": True}, {"result": "done"}]:
        with fails("invalid_input"):
            session.resolve_call(call_id, answer).wait()
    assert session.resolve_call(call_id, {"approve": True}).wait().text == "done"


async def is_large(order):
    return order.cents > 100


@pytest.mark.parametrize(
    "needs",
    [is_large, lambda arguments: arguments["order"]["cents"] > 100, lambda **values: values["order"].cents > 100],
    ids=["by name", "as a dict", "all by name"],
)
def test_a_function_decides_which_calls_wait(needs):
    @midrun.tool(needs_approval=needs)
    def refund(order: Order, note: str = ""):
        return f"refunded {order.cents}"

    session = scripted(call("refund", order={"cents": 5}), call("refund", order={"cents": "500"}), tools=[refund])
    outcome = session.prompt_sync("go")
    assert texts(outcome.messages, "toolResult") == ["refunded 5"]
    assert [each["input"] for each in outcome.pending_calls] == [{"order": {"cents": 500}, "note": ""}]


@pytest.mark.parametrize("needs", [lambda table: None, lambda table: 1 / 0], ids=["no answer", "raises"])
def test_a_function_that_gives_no_verdict_blocks(needs):
    session = scripted(call("drop", table="t"), "done", tools=[midrun.tool(drop, needs_approval=needs)])
    assert session.prompt_sync("go").messages[2]["isError"]


def test_a_partial_still_needs_approval_and_the_work_keeps_its_output():
    session = scripted(call("drop"), '{"cents": 3}', tools=[functools.partial(drop, table="t")])
    assert session.resolve_call(waiting_id(session, output=Order), approve=True).wait().output == Order(3)


def test_a_gate_defers_and_then_sees_the_approval():
    seen, session = [], scripted(call("work"), "done", tools=[midrun.tool(lambda: "worked", name="work")])
    session.on("tool_call", lambda event: seen.append(bool(event.get("approved"))) or {"defer": True})
    session.resolve_call(waiting_id(session), approve=True).wait()
    assert (seen, texts(session.messages, "toolResult")) == ([False, True], ["worked"])


@pytest.mark.parametrize(("when_waiting", "left"), [("deny", 0), ("hold", 1)])
def test_when_waiting_says_what_a_new_message_does(when_waiting, left):
    session = scripted(call("drop", table="t"), "as you say", tools=[drop], when_waiting=when_waiting)
    waiting_id(session)
    session.submit("never mind")
    session.settled().wait()
    assert (len(session.pending_calls), len(texts(session.messages, "user"))) == (left, 2 - left)


@pytest.mark.parametrize("way", ["steer", "move"])
async def test_now_refuses_a_waiting_call_and_goes_on_in_its_callers_loop_and_context(way):
    async def where():
        return f"{user.get()} on {threading.current_thread().name}"

    session = scripted(call("drop", table="t"), call("where"), "done", tools=[drop, where])
    waiting_id(session)
    user.set("ann")
    session.steer("no", now=way == "steer", message_id="m1")
    if way == "move":
        session.move_queued("m1", "now")
    await session.settled()
    assert (session.pending_calls, texts(session.messages, "toolResult")[1]) == ([], "ann on MainThread")


async def approved_after_restart(path, before, after, **arguments):
    """The input that the approver saw, and the call's result."""
    async with scripted(call("it", **arguments), tools=[before], session_file=path / "s") as session:
        [pending] = (await session.prompt("go")).pending_calls
    async with scripted("done", tools=[after], session_file=path / "s") as session:
        await session.resolve_call("call_1", approve=True)
        return pending["input"], *texts(session.messages, "toolResult")


async def test_an_approved_call_runs_with_the_defaults_that_were_approved(tmp_path):
    serials = itertools.count(1)
    Serial = Annotated[int, pydantic.Field(default_factory=lambda: next(serials))]

    class Line(pydantic.BaseModel):
        serial: Serial

    @midrun.tool(needs_approval=True)
    def it(lines: list[Line], order: Serial):
        return f"{[line.serial for line in lines]} {order}"

    assert await approved_after_restart(tmp_path, it, it, lines=[{"serial": 70}, {}]) == (
        {"lines": [{"serial": 70}, {"serial": 1}], "order": 2},
        "[70, 1] 2",
    )


async def test_a_new_version_of_a_tool_keeps_an_approved_default_and_may_add_others(tmp_path):
    def version(**defaults):
        schema = {"type": "object", "properties": {name: {"default": value} for name, value in defaults.items()}}
        return midrun.tool(
            lambda **given: dict(sorted(given.items())), name="it", parameters=schema, needs_approval=True
        )

    old, new = version(rows=1, tags=["a", "b"]), version(rows=1000, tags=["b", "a"], dry=False)
    _, result = await approved_after_restart(tmp_path, old, new)
    assert result == '{"dry":false,"rows":1,"tags":["b","a"]}'


async def test_a_call_whose_approved_default_cannot_be_kept_does_not_run(tmp_path):
    dollars = itertools.count(1)
    field = pydantic.Field(default_factory=lambda: next(dollars), validate_default=True)

    @midrun.tool(needs_approval=True)
    def it(cents: Annotated[int, field, pydantic.AfterValidator(lambda dollars: dollars * 100)]):
        raise AssertionError

    shown, result = await approved_after_restart(tmp_path, it, it)
    assert shown == {"cents": 100}
    assert "other values than those that were approved" in result
