"""A server on the SDK's low-level interface, which lists seven tools three to a page."""

import anyio
from mcp import types
from mcp.server import Server
from mcp.server.stdio import stdio_server

TOOLS = [types.Tool(name=f"t{number}", input_schema={"type": "object"}) for number in range(7)]


async def list_tools(_, params):
    start = int(params.cursor) if params and params.cursor else 0
    return types.ListToolsResult(tools=TOOLS[start : start + 3], next_cursor=str(start + 3) if start < 6 else None)


async def main():
    server = Server("paged", on_list_tools=list_tools)
    async with stdio_server() as streams:
        await server.run(*streams, server.create_initialization_options())


anyio.run(main)
