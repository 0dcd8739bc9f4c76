"""A user's program, which strict mypy and strict pyright must both accept. It is never run.

Each `type: ignore` marks a mistake that they must find: either reports one that it did not need.
"""

import asyncio
import functools
from collections.abc import AsyncIterator
from dataclasses import dataclass

import midrun
from midrun import types
from typing_extensions import assert_type


@dataclass
class City:
    name: str


@midrun.tool(needs_approval=True, on_steer="wait")
def drop(table: str, context: midrun.ToolContext) -> str:
    context.update(context.tool_call_id)
    return table


@midrun.tool
async def copy(count: int) -> AsyncIterator[str]:
    yield str(count)


async def key() -> str:
    return "key"


async def parrot(request: types.ModelRequest) -> AsyncIterator[str | types.ModelDelta]:
    yield request["systemPrompt"]
    yield {"type": "usage", "input": 1}


def opening() -> None:
    midrun.Session({"provider": "openai", "id": "m", "api_key": key}, tools=[drop, functools.partial(copy, 1)])
    midrun.Session(midrun.ModelFunction(parrot, cost={"input": 1, "output": 2}), retry={"max_retries": 1})
    midrun.Session(sytem_prompt="")  # type: ignore[call-arg]
    midrun.tool(key, requires_approval=True)  # type: ignore[call-overload]


async def outputs(session: midrun.Session) -> None:
    outcome = await session.prompt("Which city?", output=City)
    assert_type(outcome, midrun.Outcome[City])
    if outcome.output is not None:
        assert_type(outcome.output.name, str)
        print(outcome.output.population)  # type: ignore[attr-defined]
    assert_type(session.prompt_sync("Which?", output=list[City]).output, list[City] | None)
    assert_type(session.prompt_sync("Which?", output=City | int).output, City | int | None)
    assert_type((await asyncio.create_task(session.prompt("Hi"))).output, None)
    assert_type(outcome.pending_calls[0]["toolCallId"], str)


def handlers(session: midrun.Session) -> None:
    async def gate(event: types.ToolCallEvent) -> types.ToolCallVerdict | None:
        return {"block": True} if event["type"] == "tool_call" and event["input"]["table"] == "users" else None

    def listen(event: types.Event) -> None:
        if event["type"] == "tool_execution_end":
            assert_type(event["isError"], bool)

    session.on("tool_call", gate)
    session.on("tool_call", lambda event: {"block": event["toolName"].startswith("drop")})
    session.on("tool_result", lambda event: "hidden" if event["isError"] else None)
    session.on("input", lambda event: {"action": "transform", "text": event["text"].strip()})
    session.on("turn_end", lambda event: {"continue": event["message"]["stopReason"] == "length"})
    session.on("tool_result", lambda event: event["text"])  # type: ignore[call-overload]
    session.on("tool_call", lambda event: False)  # type: ignore[call-overload]
    session.on("turn_end", gate)  # type: ignore[call-overload]
    session.on("before_request", lambda event: {"systemPrompt": event["systemPrompt"], "tools": event["tools"][:1]})
    session.on("before_request", lambda event: {"model": parrot, "tool_choice": "none"} if event["turn"] > 3 else None)
    session.on("context", lambda event: {"messages": event["messages"][-10:]})
    session.subscribe(listen)


async def shaping(session: midrun.Session) -> None:
    outcome = await session.resolve_call(session.pending_calls[0]["toolCallId"], approve=False, reason="No.")
    message = session.rewind(outcome.messages[0].get("id") or "")
    fork = session.fork(budget={"cost_usd": 1}, fallback_models=["openai/gpt-6-luna", parrot])
    fork.steer(message.text, now=True, images=message.images, documents=[midrun.Document(b"", "text/plain")])
    fork.set_budget(tokens=10)
    fork.set_budget(dollars=10)  # type: ignore[call-arg]


async def agents() -> None:
    supervisor = midrun.Supervisor(agents={"dba": {"tools": [drop], "system_prompt": "Tune."}})
    supervisor.subscribe(lambda event: assert_type(event["record"], midrun.AgentRecord))
    record = await supervisor.spawn("dba", "Check").result()
    assert_type(record, types.AgentRecord)
    assert_type(record.tool_uses, int)
    print(record.tool_use)  # type: ignore[attr-defined]
    midrun.Session(supervisor=supervisor)
