"""From the command line's arguments to a running client."""

from __future__ import annotations

import asyncio
import os
import sys
from typing import TYPE_CHECKING

from prompt_toolkit.input import create_input
from prompt_toolkit.output import create_output
from prompt_toolkit.output.vt100 import Vt100_Output

from .. import OptionsError, Session, Supervisor, __version__
from . import demo
from .approvals import ask_before
from .client import Client
from .commands import read_model
from .files import FileError, load_tools, read_mcp_servers
from .keymap import Keymap, default_path
from .streams import forward_lines, private_terminal
from .text import count

if TYPE_CHECKING:
    from argparse import Namespace
    from collections.abc import Callable

    from ..types import SessionOptions


class NoTerminalError(Exception):
    pass


def launch(arguments: Namespace) -> None:
    keymap = Keymap(arguments.keybindings or default_path())
    files = [(path, load_tools(path)) for path in arguments.tools]
    tools = [tool for _, file in files for tool in file.tools]
    options: SessionOptions = {"system_prompt": arguments.system_prompt, "session_file": arguments.session}
    supervisor = None
    for path, file in files:
        if supervisor and file.supervisor not in (None, supervisor):
            raise FileError(path, "another file has a `supervisor` already")
        supervisor = supervisor or file.supervisor
    if arguments.mcp:
        options["mcp_servers"] = read_mcp_servers(arguments.mcp)
    if not (arguments.demo or arguments.model or os.environ.get("MIDRUN_MODEL")):
        raise OptionsError("no model: pass --model provider/id, set MIDRUN_MODEL, or try --demo", "invalid_options")
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise NoTerminalError("the input and the output must be a terminal; programs can use midrun-rpc")
    asyncio.run(_converse(arguments, keymap, tools, supervisor, options))


async def _converse(
    arguments: Namespace,
    keymap: Keymap,
    tools: list[Callable[..., object]],
    supervisor: Supervisor | None,
    options: SessionOptions,
) -> None:
    model = read_model(arguments.model) if arguments.model else None
    if arguments.demo:
        model, tools, options["compaction"] = demo.MODEL, [*demo.TOOLS, *tools], demo.COMPACTION
    try:
        session = Session(model, tools=tools, supervisor=supervisor, **options)
    except OptionsError as error:
        if error.message.startswith("mcp_servers"):
            raise FileError(arguments.mcp, error.message.replace("mcp_servers", "mcpServers", 1)) from error
        raise
    if arguments.ask:
        session.on("tool_call", ask_before(arguments.ask))
    with private_terminal() as (keyboard, display, printed):
        output = create_output(display)
        if isinstance(output, Vt100_Output):
            output.enable_cpr = False  # the live rows need no more room than they fill, wherever they are
        client = Client(session, keymap, create_input(keyboard), output)
        forward_lines(printed, client.show_printed)
        offered = [count(len(tools), "tool")] if tools else []
        if servers := options.get("mcp_servers"):
            offered.append(count(len(servers), "MCP server"))
        client.transcript.say(" · ".join([f"midrun {__version__}", *offered]), "class:accent")
        if arguments.demo:
            client.transcript.say(demo.NOTICE)
        for warning in keymap.warnings:
            client.transcript.say(warning, "class:warning")
        await client.run()
        if supervisor:
            await supervisor.close()
