"""What the features that the protocol lacks cost from Python, at one size and at ten times that."""

import asyncio
import json
import tempfile
import time
from pathlib import Path

import midrun
from opentelemetry.sdk.trace import TracerProvider
from workload import history


def scripted(*replies, **options):
    return midrun.Session(midrun.ScriptedModel([*replies, "done"]), **options)


def call(name, **arguments):
    return {"name": name, "arguments": arguments}


def messages(count):
    return [{"role": role, "content": text} for role, text in history(count, 200)]


async def tools(count):
    async def look(name: str) -> str:
        return name

    await scripted(tools=[midrun.tool(look, name=f"look_{count}_{at}") for at in range(count)]).prompt("go")


async def listeners(count):
    session = scripted("word " * 100)
    for _ in range(count):
        session.subscribe(lambda event: None)
    await session.prompt("go")


async def event_stream(count):
    session = scripted("word " * count)
    events = session.events()
    session.submit("go")
    async for event in events:
        if event["type"] == "agent_settled":
            return


async def progress(count):
    async def work():
        for at in range(count):
            yield at

    session = scripted({"tool_calls": [call("work")]}, tools=[work])
    session.subscribe(lambda event: None)
    await session.prompt("go")


async def context(count):
    session = scripted(messages=messages(count))
    session.on("context", lambda event: {"messages": event["messages"][2:]})
    await session.prompt("go")


async def fork(count):
    assert scripted(messages=messages(count)).fork().state["messageCount"] == count


async def children(count):
    spawns = [call("Agent", subagent_type="helper", prompt="go")] * count
    async with midrun.Supervisor(midrun.ScriptedModel(["done"] * count), agents={"helper": {}}) as supervisor:
        outcome = await scripted({"tool_calls": spawns}, supervisor=supervisor).prompt("go")
        assert sum(message.get("isError") is False for message in outcome.messages) == count


async def stored(count):
    with tempfile.TemporaryDirectory() as folder:
        async with midrun.SessionStore(folder, session={"model": midrun.ScriptedModel(["done"] * count)}) as store:
            for at in range(count):
                await store.get(f"chat-{at}").prompt("go")


async def mcp(count):
    server = {"command": "node", "args": [str(Path(__file__).parents[1] / "mcp-server.js"), str(count)]}
    calls = [call(f"mcp__s__look_{at}") for at in range(count)]
    async with scripted({"tool_calls": calls}, mcp_servers={"s": server}) as session:
        assert sum(message.get("isError") is False for message in (await session.prompt("go")).messages) == count


async def turns(count):
    async def look():
        return "ok"

    await scripted(*[{"tool_calls": [call("look")]}] * count, tools=[look]).prompt("go")


async def traced_turns(count):
    midrun.otel.instrument(tracer_provider=TracerProvider())
    await turns(count)
    midrun.otel.uninstrument()


FEATURES = {
    "Tools": (tools, 200),
    "Listeners": (listeners, 200),
    "Deltas read from `events()`": (event_stream, 10_000),
    "Updates from a tool": (progress, 3000),
    "Messages through a `context` handler": (context, 2000),
    "Messages opened and forked": (fork, 2000),
    "Child agents": (children, 100),
    "Sessions in a folder": (stored, 100),
    "Tools of an MCP server, each called": (mcp, 100),
    "Scripted tool turns": (turns, 100),
    "Scripted tool turns, with spans": (traced_turns, 100),
}


async def milliseconds(feature, size):
    began = time.process_time()
    await feature(size)
    return (time.process_time() - began) * 1e3


async def main():
    figures = {}
    for name, (feature, size) in FEATURES.items():
        await feature(size // 2)
        figures[f"{name}: {size:,}"] = [await milliseconds(feature, size), await milliseconds(feature, 10 * size)]
    return figures


print(json.dumps(asyncio.run(main())))
