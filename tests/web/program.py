"""The example's server as a process, with a model and a tool that do only what a test tells them over a socket."""

import asyncio
import json
import socket
import sys
from pathlib import Path

import midrun
import uvicorn

sys.path.insert(0, str(Path(__file__).parents[2] / "examples/web"))
import agent
import server

location, listener, director = sys.argv[1:]


async def directions(id, role):
    reader, writer = await asyncio.open_connection("127.0.0.1", director, limit=1 << 24)
    try:
        writer.write(json.dumps([id, role]).encode() + b"\n")
        async for line in reader:
            yield json.loads(line)
    finally:
        writer.close()


def options(id, metadata):
    async def model(request):
        async for piece in directions(id, "model"):
            yield piece

    async def slow(text: str = "") -> str:
        """Runs until the test ends it."""
        return "".join([piece async for piece in directions(id, "tool")])

    return {"model": model, "tools": [slow, agent.publish]}


async def main():
    app = server.create_app(midrun.SessionStore(location, session=options), "A test")
    await uvicorn.Server(uvicorn.Config(app, log_level="warning")).serve([socket.socket(fileno=int(listener))])


asyncio.run(main())
