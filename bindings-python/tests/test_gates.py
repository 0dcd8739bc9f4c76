"""What a `tool_call` handler sees, and which of its answers let a call run."""

import dataclasses
import enum
import itertools
import threading
from types import MappingProxyType
from typing import Annotated

import midrun
import pydantic
import pytest
from helpers import call, fails, scripted, texts


@dataclasses.dataclass
class Verdict:
    block: bool


@dataclasses.dataclass
class Denied:
    pass


class Decision(enum.Enum):
    DENY = None


def runs(answer):
    def delete():
        ran.append(True)

    ran, session = [], scripted(call("delete"), "done", tools=[delete])
    session.on("tool_call", lambda _: answer)
    session.prompt_sync("go")
    return bool(ran)


@pytest.mark.parametrize("answer", [None, {"block": False}, Verdict(block=False)], ids=repr)
def test_no_answer_or_a_verdict_that_allows_lets_a_call_run(answer):
    assert runs(answer)


@pytest.mark.parametrize(
    "answer",
    [
        *(False, True, 0, "", "deny", [], float("nan"), object(), Denied(), Decision.DENY, Verdict(block=True)),
        *(MappingProxyType({"block": True}), {"blok": True}, {"block": False, "reason": object()}),
    ],
    ids=lambda answer: type(answer).__name__,
)
def test_any_other_answer_blocks(answer):
    assert not runs(answer)


def test_a_generator_is_refused_as_a_handler_or_a_listener():
    def gate(event):
        yield {"block": True}

    for add in [lambda session: session.on("tool_call", gate), lambda session: session.subscribe(gate)]:
        with fails("invalid_options", "generator"):
            add(scripted())


def test_a_gate_sees_the_values_that_the_tool_gets_and_validators_run_once():
    serials = itertools.count(1)

    def drop(
        table: Annotated[str, pydantic.StringConstraints(strip_whitespace=True, to_lower=True)],
        serial: Annotated[int, pydantic.AfterValidator(lambda _: next(serials))],
        from_: Annotated[str, pydantic.Field(alias="from")] = "main",
        lock=threading.Lock,
    ):
        return f"dropped {table} {serial}"

    def gate(event):
        seen.append(event["input"])
        return {"block": event["input"]["table"] == "users", "reason": "not users"}

    calls = [call("drop", table=" Scratch", serial=0), call("drop", table=" USERS ", serial=0)]
    seen, session = [], scripted(*calls, "done", tools=[drop])
    session.on("tool_call", gate)
    assert texts(session.prompt_sync("go").messages, "toolResult") == ["dropped scratch 1", "not users"]
    assert seen == [{"table": "scratch", "serial": 1, "from": "main"}, {"table": "users", "serial": 2, "from": "main"}]


@pytest.mark.parametrize("gated", [False, True])
def test_what_pydantic_refuses_counts_as_an_invalid_call(gated):
    def refuse(value):
        raise ValueError("never good enough")

    def order(crates: Annotated[int, pydantic.AfterValidator(refuse)]):
        pass

    seen, session = [], scripted(*[call("order", crates=1)] * 30, tools=[order])
    if gated:
        session.on("tool_call", seen.append)
    with fails("invalid_calls") as caught:
        session.prompt_sync("go")
    assert isinstance(caught.value, midrun.ModelError)
    assert "never good enough" in texts(session.messages, "toolResult")[0]
    assert seen == []
