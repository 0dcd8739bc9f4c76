"""Serves one session to the browser: its events go down a WebSocket, and protocol commands come up."""

import argparse
import asyncio
import contextlib
import json
import os
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

import midrun
import uvicorn
from fastapi import FastAPI, WebSocket, WebSocketDisconnect
from fastapi.middleware.trustedhost import TrustedHostMiddleware
from fastapi.responses import FileResponse
from midrun.types import Event, ModelDelta, ModelRequest, Response

# A page may not change the model or its settings, nor start a new conversation.
READS = ("get_state", "get_messages", "get_queue", "get_last_assistant_text", "get_session_stats")
PROMPTS = ("prompt", "steer", "follow_up")
CONTROLS = ("edit_queued", "move_queued", "withdraw_queued", "clear_queue", "abort", "interrupt")

PAGE = Path(__file__).parent / "page"
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
}
MAX_EVENTS_BEHIND = 10_000
ANSWERS_KEPT = 1000


class Commands:
    """Passes the allowed commands to the session, in a way that makes each safe to resend."""

    def __init__(self, session: midrun.Session) -> None:
        self.session = session
        # A prompt has its `messageId`. A control that ran twice would stop the next run, or lose the text it took back.
        self.answers: dict[str, Response] = {}

    async def answer(self, frame: str | bytes) -> Response | dict[str, object]:
        try:
            command = json.loads(frame)
            kind, key = command["type"], command.get("id")
        except (ValueError, TypeError, KeyError, RecursionError):
            return refusal(None, "parse", "a command is a JSON object with a field `type`")
        if kind not in READS + PROMPTS + CONTROLS:
            return refusal(key, kind, "this server does not pass that command on")
        try:
            if kind in CONTROLS and isinstance(key, str):
                return await self.run_once(key, command)
            return await self.session.request(command)
        except midrun.InputError as error:  # Python reads more than JSON has, such as NaN
            return refusal(key, kind, str(error))

    async def run_once(self, key: str, command: dict[str, Any]) -> Response:
        if key not in self.answers:
            self.answers[key] = await self.session.request(command)
            if len(self.answers) > ANSWERS_KEPT:
                del self.answers[next(iter(self.answers))]
        return self.answers[key]


def refusal(key: object, kind: object, reason: str) -> dict[str, object]:
    return {"type": "response", "id": key, "command": kind, "success": False, "error": reason}


async def serve_tab(socket: WebSocket, commands: Commands) -> None:
    """Ends when the tab leaves or falls too far behind. It then reconnects, and gets a new snapshot."""
    backlog: asyncio.Queue[Event] = asyncio.Queue(MAX_EVENTS_BEHIND)

    def listen(event: Event) -> None:
        # It never waits for the socket, so no tab can slow the session.
        if backlog.full():
            sending.cancel()
        else:
            backlog.put_nowait(event)

    async def send_events() -> None:
        while True:
            await socket.send_text(json.dumps(await backlog.get()))

    async def answer_commands() -> None:
        while (frame := await socket.receive())["type"] == "websocket.receive":
            response = await commands.answer(frame.get("text") or frame.get("bytes") or "")
            await socket.send_text(json.dumps(response))

    unsubscribe = commands.session.subscribe(listen, snapshot=True)
    sending, answering = asyncio.create_task(send_events()), asyncio.create_task(answer_commands())
    try:
        ended, _ = await asyncio.wait([sending, answering], return_when=asyncio.FIRST_COMPLETED)
    finally:
        unsubscribe()
        sending.cancel()
        answering.cancel()
    for task in ended:
        with contextlib.suppress(asyncio.CancelledError):
            task.result()


def create_app(session: midrun.Session, about: str) -> FastAPI:
    app, commands = FastAPI(openapi_url=None), Commands(session)
    # Another site could point a name of its own at 127.0.0.1, and so be of the same origin.
    app.add_middleware(TrustedHostMiddleware, allowed_hosts=["127.0.0.1", "localhost"])

    @app.get("/")
    def page() -> FileResponse:
        return FileResponse(PAGE / "index.html", headers=HEADERS)

    @app.get("/app.js")
    def script() -> FileResponse:
        return FileResponse(PAGE / "app.js", headers=HEADERS, media_type="text/javascript")

    @app.get("/style.css")
    def style() -> FileResponse:
        return FileResponse(PAGE / "style.css", headers=HEADERS)

    @app.websocket("/session")
    async def connect(socket: WebSocket) -> None:
        # A browser lets any site open a WebSocket to any address.
        if socket.headers.get("origin") != f"http://{socket.headers['host']}":
            return await socket.close()
        await socket.accept()
        with contextlib.suppress(WebSocketDisconnect):
            await socket.send_json({"type": "about", "text": about})
            await serve_tab(socket, commands)

    return app


async def work(task: str) -> str:
    """Do one task. It takes five seconds."""
    await asyncio.sleep(5)
    return f"Finished: {task}"


async def stand_in(request: ModelRequest) -> AsyncIterator[str | ModelDelta]:
    """Calls `work` with whatever it is told, slowly enough to be steered."""
    last: Any = request["messages"][-1]
    task = last["content"][0].get("text", "an image") if last["role"] == "user" else None
    text = "I will work on that. Meanwhile you can steer me, or queue a follow-up." if task else "That is done."
    for word in text.split():
        yield f"{word} "
        await asyncio.sleep(0.1)
    if task:
        yield {"type": "toolCall", "name": "work", "arguments": {"task": task}}


async def main(port: int) -> None:
    model = os.environ.get("MIDRUN_MODEL")
    async with midrun.Session(model=None if model else stand_in, tools=[work]) as session:
        # Only its id, since the variable may hold a key.
        about = f"Model: {session.state['model']['id']}"
        if not model:
            about = "The replies come from a scripted stand-in. Set MIDRUN_MODEL for a model."
        print(about, flush=True)
        config = uvicorn.Config(create_app(session, about), host="127.0.0.1", port=port, timeout_graceful_shutdown=3)
        await uvicorn.Server(config).serve()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=8000)
    try:
        asyncio.run(main(parser.parse_args().port))
    except midrun.MidrunError as error:
        raise SystemExit(str(error)) from None
    except KeyboardInterrupt:
        pass
