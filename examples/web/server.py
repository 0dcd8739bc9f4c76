"""Serves a store's conversations to the browser: events go down a WebSocket, and protocol commands come up."""

import argparse
import asyncio
import contextlib
import json
import logging
import os
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Mapping
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import urlencode

import agent
import midrun
import uvicorn
from fastapi import FastAPI, Query, Request, Response, WebSocket, WebSocketDisconnect
from fastapi.middleware.trustedhost import TrustedHostMiddleware
from fastapi.responses import FileResponse, JSONResponse, RedirectResponse
from fastapi.staticfiles import StaticFiles
from midrun.types import StoredSession

# A page may not change the model or its settings. The slow commands answer only when the work has ended.
QUICK = ("prompt", "edit_queued", "move_queued", "withdraw_queued", "interrupt", "continue", "delete")
SLOW = ("resolve_call", "stop_call")
# After these the page should send the command again, so it gets no response.
TRANSIENT = ("store", "no_worker", "closed")

PAGE = Path(__file__).parent / "page"
FOLDER = Path(__file__).parent / "conversations"
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}
TITLE_LENGTH = 80

Id = Annotated[str, Query(max_length=64)]
Json = Mapping[str, Any]


async def perform(store: midrun.SessionStore, id: str, command: Json) -> Json:
    """The command's `id` is its request id, so a resent command gets its first answer, from any process."""
    chat, kind, key = store.get(id), command["type"], command["id"]
    if kind == "delete":
        await chat.delete()
        return {"type": "response", "id": key, "success": True}

    if kind == "prompt" and command.get("first"):
        # The first write fixes a session's metadata. If another write was first, its title stands.
        title = str(command.get("message")).strip()[:TITLE_LENGTH]
        try:
            return await store.get(id, {"title": title}).request(command, request_id=key)
        except midrun.MidrunError as error:
            if error.code != "metadata_mismatch":
                raise

    if kind == "interrupt" and await has_moved_on(chat, command.get("seen")):
        # The stop must not run now. If it ran before, its id is taken, and repeating it only fetches the text that it
        # handed back. A call that does nothing tells which.
        probe = await chat.request({"type": "withdraw_queued", "id": key, "messageId": key}, request_id=key)
        if probe.get("code") != "invalid_input":
            return probe

    return await chat.request(command, request_id=key)


async def has_moved_on(chat: midrun.SessionHandle, seen: object) -> bool:
    """Whether the conversation has reached a user's message that the page had not seen."""
    ids = [message.get("id") for message in (await chat.snapshot())["messages"] if message["role"] == "user"]
    return bool(ids) and not (isinstance(seen, list) and ids[-1] in seen)


def refusal(key: object, reason: str) -> Json:
    return {"type": "response", "id": key, "success": False, "error": reason}


async def serve_tab(socket: WebSocket, store: midrun.SessionStore, id: str) -> None:
    """Ends when the tab leaves or the store is away. The tab then reconnects, and resends what has no response."""
    tasks: set[asyncio.Task[None]] = set()
    ended = asyncio.Event()

    async def send(record: Json) -> None:
        await socket.send_text(json.dumps(record))

    async def send_events() -> None:
        # The store never waits for a reader. One that falls far behind gets a new snapshot.
        async for event in store.get(id).events():
            await send(event)
        ended.set()

    async def answer(command: Json) -> None:
        try:
            response = await perform(store, id, command)
        except midrun.MidrunError as error:
            if error.code in TRANSIENT:
                raise
            response = refusal(command["id"], str(error))
        await send(response)

    async def read_commands() -> None:
        while (frame := await socket.receive())["type"] == "websocket.receive":
            try:
                command = json.loads(frame.get("text") or frame.get("bytes") or "")
                kind, key = command["type"], command["id"]
            except (ValueError, TypeError, KeyError, RecursionError):
                kind = key = None
            if not isinstance(key, str):
                await send(refusal(None, "a command is a JSON object with a `type`, and a text as its `id`"))
            elif kind in QUICK:
                await answer(command)
            elif kind in SLOW:
                start(answer(command))
            else:
                await send(refusal(key, "this server does not pass that command on"))
        ended.set()

    def start(work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        tasks.add(task)
        task.add_done_callback(finish)

    def finish(task: asyncio.Task[None]) -> None:
        tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            ended.set()
            if not isinstance(error, WebSocketDisconnect):
                logging.warning("Hanging up on a tab: %r", error)

    start(send_events())
    start(read_commands())
    try:
        await ended.wait()
    finally:
        for task in tasks:
            task.cancel()


def create_app(store: midrun.SessionStore, about: str) -> FastAPI:
    @contextlib.asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        async with store:  # Leaving it hands the running conversations to another process, or to the next start.
            yield

    app = FastAPI(openapi_url=None, lifespan=lifespan)
    # Another site could point a name of its own at 127.0.0.1, and so be of the same origin.
    app.add_middleware(TrustedHostMiddleware, allowed_hosts=["127.0.0.1", "localhost"])
    app.mount("/page", StaticFiles(directory=PAGE))

    @app.middleware("http")
    async def add_headers(request: Request, respond: Callable[[Request], Awaitable[Response]]) -> Response:
        response = await respond(request)
        response.headers.update(HEADERS)
        return response

    @app.exception_handler(midrun.MidrunError)
    def store_is_away(request: Request, error: midrun.MidrunError) -> Response:
        return JSONResponse({"code": error.code}, 503)

    @app.get("/")
    async def page(id: Id = "") -> Response:
        if id:
            return FileResponse(PAGE / "index.html")
        latest = await store.list(limit=1)
        return RedirectResponse("/?" + urlencode({"id": latest[0]["id"] if latest else uuid.uuid4()}))

    @app.get("/conversations", response_model=None)
    async def conversations() -> list[StoredSession]:
        return await store.list()

    @app.websocket("/session")
    async def connect(socket: WebSocket, id: Id) -> None:
        # A browser lets any site open a WebSocket to any address.
        if socket.headers.get("origin") != f"http://{socket.headers['host']}":
            return await socket.close()
        await socket.accept()
        with contextlib.suppress(WebSocketDisconnect):
            await socket.send_json({"type": "about", "text": about})
            await serve_tab(socket, store, id)

    return app


async def main(location: str, port: int) -> None:
    about = "The replies come from a scripted stand-in. Set MIDRUN_MODEL for a model."
    options: dict[str, Any] = {"tools": agent.TOOLS}
    if os.environ.get("MIDRUN_MODEL"):
        async with midrun.Session(**options) as trial:  # A wrong name or a missing key fails here, at the start.
            about = f"Model: {trial.state['model']['id']}"  # Only its id, since the variable may hold a key.
    else:
        options["model"] = agent.stand_in
    async with midrun.SessionStore(location, session=options) as store:
        print(about, flush=True)
        config = uvicorn.Config(create_app(store, about), host="127.0.0.1", port=port, timeout_graceful_shutdown=3)
        await uvicorn.Server(config).serve()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--store", default=str(FOLDER), help="a folder or a postgresql:// URL (%(default)s)")
    parser.add_argument("--port", type=int, default=8000)
    arguments = parser.parse_args()
    try:
        asyncio.run(main(arguments.store, arguments.port))
    except midrun.MidrunError as error:
        raise SystemExit(str(error)) from None
    except KeyboardInterrupt:
        pass
