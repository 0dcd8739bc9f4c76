"""An MCP server built with the official SDK:  sdk_server.py FOLDER [http | json]

It leaves a file in FOLDER for each thing that a test waits for.
"""

import base64
import os
import socket
import sys
from pathlib import Path

import anyio
import uvicorn
from mcp.server.mcpserver import Audio, Context, Image, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from pydantic import BaseModel

folder = Path(sys.argv[1])
server = MCPServer("sample", log_level="ERROR")


class Point(BaseModel):
    x: int
    y: int


@server.tool()
def move(point: Point, by: int = 1) -> Point:
    """Moves a point."""
    return Point(x=point.x + by, y=point.y + by)


@server.tool(structured_output=False)
def media(png: str):
    return ["a picture", Image(data=base64.b64decode(png), format="png"), Audio(data=b"RIFF", format="wav")]


@server.tool()
def fail(why: str) -> str:
    raise ToolError(why)


@server.tool()
async def count(to: int, context: Context) -> str:
    for step in range(1, to + 1):
        await context.report_progress(step, to, "last" if step == to else None)
    return "counted"


@server.tool()
async def wait(name: str) -> str:
    try:
        (folder / f"{name}-started").touch()
        await anyio.sleep_forever()
    finally:
        (folder / f"{name}-cancelled").touch()


@server.tool()
async def die(context: Context) -> str:
    await context.report_progress(1)
    await anyio.wait_all_tasks_blocked()
    print("out of luck", file=sys.stderr, flush=True)
    os._exit(7)


def serve_http(json_response):
    app = server.streamable_http_app(json_response=json_response)

    async def guarded(scope, receive, send):
        key = dict(scope.get("headers", [])).get(b"authorization", b"")
        if scope["type"] == "http" and key != b"Bearer right-token":
            await send({"type": "http.response.start", "status": 401, "headers": []})
            await send({"type": "http.response.body", "body": b"unknown key " + key})
            return
        if scope.get("method") == "DELETE":
            (folder / "session-ended").touch()
        await app(scope, receive, send)

    listener = socket.create_server(("127.0.0.1", 0))
    print(listener.getsockname()[1], flush=True)
    uvicorn.Server(uvicorn.Config(guarded, log_level="critical")).run([listener])


if sys.argv[2:]:
    serve_http(sys.argv[2] == "json")
else:
    server.run()
