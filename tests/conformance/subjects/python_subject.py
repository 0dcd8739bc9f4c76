"""The conformance subject for the Python package."""

import asyncio
import contextlib
import functools
import json
import re
import sys
from pathlib import Path
from typing import Any

import midrun
from midrun.types import (
    BoundaryAnswer,
    BoundaryEvent,
    InputAction,
    InputEvent,
    ToolCallEvent,
    ToolCallVerdict,
    ToolResultEvent,
)

Json = dict[str, Any]
LINE_BYTES = 64 * 1024 * 1024


async def work(folder: Path, name: str) -> str:
    """Does a piece of work."""
    if name == "noop":
        return "ok"
    with (folder / "started" / name).open("a") as starts:
        starts.write(".")
    gate = folder / "release" / name
    while not gate.exists():
        with contextlib.suppress(asyncio.CancelledError) if name.startswith("stubborn") else contextlib.nullcontext():
            await asyncio.sleep(0.002)
    text = gate.read_bytes().decode()
    if text.startswith("error:"):
        raise RuntimeError(text)
    return text


def mark(folder: Path, text: str) -> None:
    with (folder / "marks").open("a", encoding="utf-8") as marks:
        print(text, file=marks)


def screen(event: InputEvent) -> InputAction | None:
    if event["text"].startswith("shout "):
        return {"action": "transform", "text": event["text"].removeprefix("shout ").upper()}
    return {"action": "handled"} if event["text"].startswith("swallow") else None


async def forbid(event: ToolCallEvent) -> ToolCallVerdict:
    name = event["input"].get("name")
    return {"block": name == "forbidden", "reason": "not allowed", "defer": name == "deferred"}


async def hide(event: ToolResultEvent) -> str | None:
    return "hidden" if text_of(event) == "secret" else None


async def add_after(reply: str, entry: str, event: BoundaryEvent) -> BoundaryAnswer | None:
    return {"entries": [*event["entries"], entry], "continue": True} if text_of(event["message"]) == reply else None


def text_of(message: Any) -> str:
    return "".join(block.get("text", "") for block in message["content"])


def open_session(config: Json) -> midrun.Session:
    folder = Path(config["dir"])
    session = midrun.Session(
        model=config["model"],
        tools=[functools.partial(work, folder)],
        retry=config["retry"],
        compaction=config["compaction"],
        prompts_dir=config["promptsDir"],
        skills_dir=config["skillsDir"],
        session_file=config["sessionFile"],
        when_waiting=config.get("whenWaiting", "deny"),
    )
    for settings in config.get("moreTools", []):
        spelled = {re.sub("[A-Z]", r"_\g<0>", key).lower(): value for key, value in settings.items()}
        session.add_tool(midrun.tool(functools.partial(work, folder), **spelled))
    if "moreTools" in config:
        session.on("tool_result", hide)
    session.register_command("mark", functools.partial(mark, folder))
    session.register_command("nudge", session.steer)
    session.on("input", screen)
    session.on("tool_call", forbid)
    session.on("turn_end", functools.partial(add_after, "unsure", "decide"))
    session.on("agent_before_settle", functools.partial(add_after, "draft", "revise"))
    return session


def execute(session: midrun.Session, command: Json) -> object:
    """Gives the response's data, or a wait for it."""
    text, message_id = command.get("message", ""), command.get("messageId")
    message: Json = {"images": command.get("images"), "message_id": message_id}
    match command["type"]:
        case "prompt":
            return {"disposition": session.submit(text, command.get("streamingBehavior"), **message)}
        case "run":
            given, output = command["input"], command.get("output", {}).get("schema")
            return session.prompt(given["message"], documents=given.get("documents"), output=output)
        case "rewind":
            return session.rewind(command["messageId"])
        case "get_messages":
            return {"messages": session.messages}
        case "steer":
            return {"disposition": session.steer(text, now=command.get("now", False), **message)}
        case "follow_up":
            return {"disposition": session.follow_up(text, **message)}
        case "abort":
            return session.abort(queued=command.get("queued"))
        case "interrupt":
            return session.interrupt()
        case "clear_queue":
            return session.clear_queue()
        case "compact":
            return session.compact(command.get("customInstructions"))
        case "withdraw_queued":
            return {"text": session.withdraw_queued(command["messageId"])}
        case "resolve_call":
            return session.resolve_call(command["toolCallId"], **command["answer"])
        case "get_pending_calls":
            return {"pendingCalls": session.pending_calls}
        case "get_state":
            return session.state
        case "get_last_assistant_text":
            replies = [text_of(each) for each in session.messages if each["role"] == "assistant"]
            return {"text": replies[-1] if replies else None}
        case "continue":
            _ = session.resume().disposition  # raises a refusal
        case "stop_call":
            session.stop_call(command["toolCallId"])
        case "edit_queued":
            session.edit_queued(command["messageId"], text)
        case "move_queued":
            session.move_queued(command["messageId"], command["queue"], command.get("index"))
        case "set_steering_mode":
            session.set_steering_mode(command["mode"])
        case "set_follow_up_mode":
            session.set_follow_up_mode(command["mode"])
        case other:
            raise ValueError(f"unknown command {other}")
    return None


def write(record: object) -> None:
    print(json.dumps(record), flush=True)


async def answer(session: midrun.Session, line: bytes) -> None:
    response: Json = {"type": "response", "command": "parse"}
    try:
        command = json.loads(line)
        response |= {"id": command.get("id"), "command": command["type"]}
        data = execute(session, command)
        data = await data if isinstance(data, midrun.Pending) else data
        if isinstance(data, midrun.Outcome):
            data = {**vars(data), "stopReason": data.stop_reason, "pendingCalls": data.pending_calls}
        response |= {"success": True} if data is None else {"success": True, "data": data}
    except Exception as error:
        response |= {"success": False, "error": str(error), "code": getattr(error, "code", "invalid_input")}
    write(response)


async def serve(config: Json) -> None:
    lines = asyncio.StreamReader(LINE_BYTES)
    await asyncio.get_running_loop().connect_read_pipe(lambda: asyncio.StreamReaderProtocol(lines), sys.stdin)
    answers: set[asyncio.Task[None]] = set()
    async with open_session(config) as session:
        session.subscribe(write)
        async for line in lines:
            # Tasks start in order, so commands take effect in order, and one that waits holds up no other.
            task = asyncio.create_task(answer(session, line))
            answers.add(task)
            task.add_done_callback(answers.discard)
        await asyncio.sleep(0)
    await asyncio.gather(*answers)


if __name__ == "__main__":
    # Unlike `asyncio.run`, this does not wait at the end for a tool that ignores cancellation.
    with contextlib.closing(asyncio.new_event_loop()) as loop:
        loop.run_until_complete(serve(json.loads(Path(sys.argv[1]).read_bytes())))
