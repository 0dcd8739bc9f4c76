"""What a durable tool turn costs its worker, with a model that answers at once:  stored_turn.py LIBRARY DATABASE_URL"""

import asyncio
import contextlib
import json
import sys
import time
import uuid

LIBRARY, URL = sys.argv[1:]
RUNS, TURNS = 10, 20
calls = []


async def lookup(name: str) -> str:
    """Looks up a record."""
    calls.append(name)
    return "ok"


@contextlib.asynccontextmanager
async def with_midrun():
    import midrun

    def options(id, metadata):
        turn = {"tool_calls": [{"name": "lookup", "arguments": {"name": "a"}}]}
        return {"model": midrun.ScriptedModel([*[turn] * TURNS, "done"]), "tools": [lookup]}

    async with midrun.SessionStore(URL, session=options, schema="turns") as store:

        async def run(id):
            return (await store.get(id).prompt("go")).text

        yield run


@contextlib.asynccontextmanager
async def with_langgraph():
    from langchain_core.messages import AIMessage
    from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.prebuilt import ToolNode, tools_condition

    async def model(state):
        turn = len(state["messages"]) // 2
        call = {"id": f"call_{turn}", "name": "lookup", "args": {"name": "a"}}
        return {"messages": [AIMessage("", tool_calls=[call]) if turn < TURNS else AIMessage("done")]}

    graph = StateGraph(MessagesState).add_node(model).add_node(ToolNode([lookup]))
    graph.add_edge(START, "model").add_conditional_edges("model", tools_condition).add_edge("tools", "model")
    async with AsyncPostgresSaver.from_conn_string(URL) as saver:
        await saver.setup()
        agent = graph.compile(checkpointer=saver)

        async def run(id):
            config = {"configurable": {"thread_id": id}, "recursion_limit": 3 * TURNS}
            return (await agent.ainvoke({"messages": ["go"]}, config, durability="sync"))["messages"][-1].content

        yield run


async def main():
    async with globals()[f"with_{LIBRARY}"]() as run:
        await run(str(uuid.uuid4()))
        calls.clear()
        cpu, wall = time.process_time(), time.perf_counter()
        texts = {await run(str(uuid.uuid4())) for _ in range(RUNS)}
        cpu, wall = time.process_time() - cpu, time.perf_counter() - wall
    assert texts == {"done"} and len(calls) == RUNS * TURNS
    return {"cpu_ms": cpu * 1e3 / len(calls), "wall_ms": wall * 1e3 / len(calls)}


print(json.dumps(asyncio.run(main())))
