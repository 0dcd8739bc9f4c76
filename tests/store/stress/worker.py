"""A worker of the stress proof. It makes the calls that come as JSON lines on stdin, as a server would for HTTP."""

import asyncio
import json
import os
import random
import signal
import sys

import midrun

url, log_path, lease_ms = sys.argv[1:]
log = os.open(log_path, os.O_WRONLY | os.O_APPEND | os.O_CREAT)


async def model(request):
    """A message's first word names the tool that it asks for. After `front` or `back`, the rest is a child's task."""
    last = request["messages"][-1]
    word, _, rest = (last["content"][0]["text"] if last["role"] == "user" else "").partition(" ")
    await asyncio.sleep(random.random() / 100)
    if word in ("work", "drop"):
        yield {"type": "toolCall", "name": word, "arguments": {}}
    elif word in ("front", "back"):
        arguments = {"subagent_type": "helper", "prompt": rest, "run_in_background": word == "back"}
        yield {"type": "toolCall", "name": "Agent", "arguments": arguments}
    else:
        yield "Done."


async def work(context: midrun.ToolContext) -> str:
    os.write(log, f"work {context.session_id} {context.tool_call_id}\n".encode())
    await asyncio.sleep(random.random() / 20)
    return "worked"


@midrun.tool(needs_approval=True)
async def drop(context: midrun.ToolContext) -> str:
    os.write(log, f"drop {context.session_id} {context.tool_call_id}\n".encode())
    return "dropped"


supervisor = midrun.Supervisor(model, agents={"helper": {"tools": [work, drop]}})


def options(id, metadata):
    shared = {"model": model, "tools": [work, drop], "supervisor": supervisor, "steering_mode": "all"}
    return shared | {"when_waiting": metadata["whenWaiting"]}


async def perform(chat, method, arguments, request_id):
    match method, arguments:
        case "submit", [text, when, message_id]:
            return await chat.submit(text, when, message_id=message_id, request_id=request_id)
        case "edit", [message_id, text]:
            return await chat.edit_queued(message_id, text, request_id=request_id)
        case "withdraw", [message_id]:
            return await chat.withdraw_queued(message_id, request_id=request_id)
        case "approve", [call_id]:
            return (await chat.resolve_call(call_id, approve=True, request_id=request_id)).stop_reason
        case "waiting", []:
            return (await chat.request({"type": "get_pending_calls"}))["data"]["pendingCalls"]


async def answer(store, number, id, metadata, *call):
    try:
        reply = [number, None, await perform(store.get(id, metadata), *call)]
    except midrun.MidrunError as error:
        reply = [number, error.code, error.message]
    print(json.dumps(reply), flush=True)


async def main():
    loop, lines, tasks = asyncio.get_running_loop(), asyncio.StreamReader(), set()
    await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(lines), sys.stdin)
    loop.add_signal_handler(signal.SIGTERM, asyncio.current_task().cancel)
    store = midrun.SessionStore(url, session=options, lease_ms=int(lease_ms), drain_ms=1000)
    try:
        async for line in lines:
            tasks.add(task := asyncio.create_task(answer(store, *json.loads(line))))
            task.add_done_callback(tasks.discard)
    except asyncio.CancelledError:
        await store.close()


asyncio.run(main())
