"""What the browser tests stand on: Chromium, server processes, and a connection that can fail."""

import asyncio
import collections
import contextlib
import json
import os
import re
import shutil
import socket
import sys
import uuid
from pathlib import Path

import websockets
from playwright.async_api import async_playwright, expect

HERE = Path(__file__).parent
SERVER = HERE.parents[1] / "examples/web/server.py"
# The last rule leaves Chromium no name to look up.
OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]

expect.set_options(timeout=30_000)


@contextlib.asynccontextmanager
async def chromium():
    path = shutil.which("chromium")
    assert path, "these tests need chromium on PATH"
    async with async_playwright() as playwright:
        is_root = hasattr(os, "geteuid") and os.geteuid() == 0
        yield await playwright.chromium.launch(executable_path=path, args=OFFLINE, chromium_sandbox=not is_root)


@contextlib.asynccontextmanager
async def example(store, **variables):
    """The example as a user starts it."""
    environment = {name: value for name, value in os.environ.items() if name != "MIDRUN_MODEL"} | variables
    pipes = {"stdout": asyncio.subprocess.PIPE, "stderr": asyncio.subprocess.PIPE}
    flags = "--port", "0", "--store", store
    program = await asyncio.create_subprocess_exec(sys.executable, SERVER, *flags, env=environment, **pipes)
    try:
        yield program
    finally:
        with contextlib.suppress(ProcessLookupError):
            program.kill()
        await program.wait()


async def host_of(program):
    await program.stderr.readuntil(b"running on http://")
    return (await program.stderr.readline()).split()[0].decode()


class Server:
    """One process. Its port outlives it, so a restart is at the same address."""

    def __init__(self, location, director, log):
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.address = self.listener.getsockname()
        self.host = f"127.0.0.1:{self.address[1]}"
        self.command = sys.executable, HERE / "program.py", location, str(self.listener.fileno()), str(director)
        self.log = log

    async def start(self):
        with self.log.open("ab") as log:
            self.process = await asyncio.create_subprocess_exec(
                *self.command, pass_fds=[self.listener.fileno()], stderr=log
            )

    async def stop(self):
        self.process.terminate()
        await self.process.wait()


class Site:
    """Servers on one store. Each request of their model, and each call of their tool, connects to the director."""

    def __init__(self):
        self.callers = collections.defaultdict(asyncio.Queue)

    async def greet(self, reader, writer):
        self.callers[tuple(json.loads(await reader.readline()))].put_nowait(Caller(writer))

    @contextlib.asynccontextmanager
    async def serving(self, location, count, log):
        director = await asyncio.start_server(self.greet, "127.0.0.1", 0)
        self.servers = [Server(location, director.sockets[0].getsockname()[1], log) for _ in range(count)]
        for server in self.servers:
            await server.start()
        try:
            yield self
        finally:
            director.close()
            for server in self.servers:
                server.process.kill()
                await server.process.wait()
                server.listener.close()


class Caller:
    """A request of the model, or a call of the tool, that is under way."""

    def __init__(self, writer):
        self.writer = writer

    def say(self, *pieces):
        for piece in pieces:
            self.writer.write(json.dumps(piece).encode() + b"\n")

    def end(self, *pieces):
        self.say(*pieces)
        self.writer.close()


class Chat:
    """One conversation. With two servers, `tab` is on one, and `other_tab` on the one that starts the run."""

    def __init__(self, site, context):
        self.site, self.context, self.id = site, context, uuid.uuid4().hex
        self.held = []

    async def next(self, role="model"):
        self.held.append(await self.site.callers[self.id, role].get())
        return self.held[-1]

    async def answer(self, *pieces):
        (await self.next()).end(*pieces)

    async def tab(self, wire=None, server=0):
        page = await self.context.new_page()
        if wire:
            await page.route_web_socket(re.compile("/session"), wire.join)
        await page.goto(f"http://{self.site.servers[server].host}/?id={self.id}")
        await expect(page.locator("#status")).not_to_have_text(re.compile("onnecting"))
        return page

    async def busy(self, wire=None):
        """Gives a tab, and the reply that is streaming into it."""
        self.other_tab, page = await asyncio.gather(self.tab(server=-1), self.tab(wire))
        await write(self.other_tab, "Start")
        reply = await self.next()
        reply.say("One ")
        await says(page, "Start", "One")
        return page, reply

    def connect(self, host=None, **options):
        server = self.site.servers[0]
        host = host or server.host
        options = {"origin": f"http://{host}", "proxy": None, "compression": None, "max_size": None, **options}
        address = f"ws://{host}/session?id={self.id}"
        return websockets.connect(address, sock=socket.create_connection(server.address), **options)


class Wire:
    """Stands between a page and the server, to lose what a bad connection loses."""

    def __init__(self):
        self.sent = []
        self.loses = set()
        self.lost = asyncio.Queue()
        self.is_down = False

    async def join(self, page_end):
        if self.is_down:
            return await page_end.close()
        self.ends = page_end, page_end.connect_to_server()
        server_end = self.ends[1]

        def carry(frame, end, kind):
            if kind == "command":
                self.sent.append(json.loads(frame))
            if kind in self.loses:
                self.lost.put_nowait(frame)
            else:
                end.send(frame)

        page_end.on_message(lambda frame: carry(frame, server_end, "command"))
        server_end.on_message(lambda frame: carry(frame, page_end, json.loads(frame)["type"]))

    async def cut(self, stay_down=False):
        """Once something was lost, if it is losing any. The next connection is sound."""
        if self.loses:
            await self.lost.get()
        self.loses, self.is_down = set(), stay_down
        for end in self.ends:
            await end.close()


def call(name, **arguments):
    return {"type": "toolCall", "name": name, "arguments": arguments}


async def write(page, text, key="Enter"):
    await page.fill("#editor", text)
    await page.press("#editor", key)


async def shows(page, selector, *texts):
    await expect(page.locator(selector)).to_have_text(list(texts))


async def says(page, *texts):
    await shows(page, "#scroller .text", *texts)


async def queues(page, *texts):
    await shows(page, "#queue .text", *texts)
    await shows(page, "#unsent li")


def button(page, name, row=None):
    within = page.locator("main li", has_text=row) if row else page
    return within.get_by_role("button", name=name, exact=True)
