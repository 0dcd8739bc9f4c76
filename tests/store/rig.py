"""What the store's tests share: an agent whose model does as it is told, and places to run it."""

import asyncio
import collections
import contextlib
import json
import os
import signal
import sys
from pathlib import Path

import midrun
import pytest

HERE = Path(__file__).parent
PATIENCE = 60
DATABASES = ("postgres", "pgbouncer")


def on(*locations):
    return pytest.mark.parametrize("place", locations, indirect=True)


everywhere = on("folder", *DATABASES)
in_databases = on(*DATABASES)


def text_of(message):
    return "".join(block.get("text", "") for block in message["content"])


def texts(messages, role="user"):
    return [text_of(message) for message in messages if message["role"] == role]


@contextlib.contextmanager
def fails(code, match=None):
    with pytest.raises(midrun.MidrunError, match=match) as caught:
        yield caught
    assert caught.value.code == code, caught.value


async def until(reached):
    """For what no event announces, such as a line in another process's log."""
    async with asyncio.timeout(PATIENCE):
        while not (value := await result if asyncio.iscoroutine(result := reached()) else result):
            await asyncio.sleep(0.02)
    return value


async def read_until(events, kind):
    """The events up to and including the next of that type."""
    seen = []
    async with asyncio.timeout(PATIENCE):
        async for event in events:
            seen.append(event)
            if event["type"] == kind:
                return seen
    raise AssertionError(f"the stream ended before {kind}: {seen}")


class Agent:
    """The message `use TOOL` makes its model call that tool, `keep using TOOL` again and again, and `stall` hang."""

    def __init__(self, name="here", folder=None, **options):
        self.name = name
        self.folder = folder
        self.more_options = options
        self.requests = []
        self.calls = []
        self.opened = []
        self.sessions = {}
        self.closed = []
        self.gate = asyncio.Event()
        self.started = collections.defaultdict(asyncio.Event)

    async def model(self, request):
        self.requests.append(request)
        said, last = texts(request["messages"])[-1], request["messages"][-1]
        if said == "stall" and self.name == "staller":
            yield "so far"
            await asyncio.Event().wait()
        if said.startswith("keep using ") or (said.startswith("use ") and last["role"] == "user"):
            yield {"type": "toolCall", "name": said.split()[-1], "arguments": {}}
            return
        yield f"{self.name}: "
        yield said if last["role"] == "user" else text_of(last)

    def note(self, tool, context):
        self.calls.append((tool, context.session_id))
        self.started[context.session_id].set()
        if self.folder:
            with (Path(self.folder) / "calls").open("a") as log:
                log.write(f"{self.name} {tool} {context.session_id}\n")

    def options(self, id, metadata):
        async def wait(context: midrun.ToolContext) -> str:
            self.note("wait", context)
            await self.gate.wait()
            return "waited"

        async def whoami(context: midrun.ToolContext) -> str:
            self.note("whoami", context)
            return json.dumps([context.session_id, context.metadata])

        @midrun.tool(needs_approval=True)
        async def drop(context: midrun.ToolContext) -> str:
            self.note("drop", context)
            return "dropped"

        async def die(context: midrun.ToolContext) -> str:
            self.note("die", context)
            os.kill(os.getpid(), signal.SIGKILL)
            return "unreached"

        return {"model": self.model, "tools": [wait, whoami, drop, die], **self.more_options}

    def setup(self, session, id):
        self.opened.append(id)
        self.sessions[id] = session
        session.on("session_shutdown", lambda _: self.closed.append(id))


class Place:
    """One store's location, and all that a test opens on it."""

    def __init__(self, location, folder, **options):
        self.location = location
        self.folder = folder
        self.options = options
        self.is_folder = isinstance(location, Path)
        self.stack = contextlib.AsyncExitStack()

    async def open(self, **options):
        store = midrun.SessionStore(self.location, **{"drain_ms": 100, **self.options, **options})
        return await self.stack.enter_async_context(store)

    async def worker(self, agent, **options):
        return await self.open(session=agent.options, setup=agent.setup, **options)

    async def served(self, agent, **options):
        """A store whose sessions that agent runs: as another process would see it, wherever there can be one."""
        worker = await self.worker(agent, **options)
        return worker if self.is_folder else await self.open(**options)

    async def process(self, name, *prompts, **options):
        """A worker in a process of its own. It submits each (id, text), and hands over on SIGTERM."""
        arguments = json.dumps([name, str(self.location), str(self.folder), prompts, self.options | options])
        process = await asyncio.create_subprocess_exec(sys.executable, HERE / "worker.py", arguments, stdout=-1)

        @self.stack.push_async_callback
        async def end():
            if process.returncode is None:
                process.kill()
            await process.communicate()

        await process.stdout.readline()
        return process

    def calls(self):
        """The tool calls that worker processes have begun, as `worker tool id`."""
        log = self.folder / "calls"
        return log.read_text().splitlines() if log.exists() else []
