"""The web example, in Chromium and over a bare WebSocket."""

import asyncio
import contextlib
import importlib.util
import json
import os
import re
import shutil
import signal
import socket
import sys
from pathlib import Path

import midrun
import pytest
import pytest_asyncio
import uvicorn
import websockets
from playwright.async_api import async_playwright, expect

SERVER = Path(__file__).parents[2] / "examples/web/server.py"
spec = importlib.util.spec_from_file_location("web_example", SERVER)
example = importlib.util.module_from_spec(spec)
spec.loader.exec_module(example)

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
MARKUP = "<img src=x onerror=\"document.title='ran'\"><script>document.title='ran'</script> &amp; <b>bold</b>"

pytestmark = pytest.mark.asyncio(loop_scope="module")
fixture = pytest_asyncio.fixture(loop_scope="module")
expect.set_options(timeout=30_000)


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def browser():
    chromium = shutil.which("chromium")
    assert chromium, "these tests need chromium on PATH"
    async with async_playwright() as playwright:
        is_root = hasattr(os, "geteuid") and os.geteuid() == 0
        yield await playwright.chromium.launch(executable_path=chromium, args=OFFLINE, chromium_sandbox=not is_root)


@fixture
async def tabs(browser):
    errors = []
    async with await browser.new_context() as context:
        context.on("weberror", lambda error: errors.append(error.error))
        yield context
    assert errors == []


class Site:
    """The example's app, with a model that says only what the test gives it."""

    def __init__(self):
        self.pieces = asyncio.Queue()
        self.session = midrun.Session(model=self.model, tools=[self.wait])
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.address = self.listener.getsockname()
        self.host = f"127.0.0.1:{self.address[1]}"

    async def model(self, request):
        while (piece := await self.pieces.get()) is not None:
            yield piece

    async def wait(self) -> str:
        """Waits until it is aborted."""
        await asyncio.Event().wait()

    def say(self, *pieces):
        """`None` ends a reply."""
        for piece in pieces:
            self.pieces.put_nowait(piece)

    def prompts(self):
        return [message["content"][0]["text"] for message in self.session.messages if message["role"] == "user"]

    def connect(self, host=None, **options):
        host = host or self.host
        options = {"origin": f"http://{host}", "proxy": None, "compression": None, "max_size": None, **options}
        return websockets.connect(f"ws://{host}/session", sock=socket.create_connection(self.address), **options)


@fixture
async def site(caplog):
    site = Site()
    server = uvicorn.Server(uvicorn.Config(example.create_app(site.session, "A test"), log_config=None))
    async with site.session:
        serving = asyncio.create_task(server.serve([site.listener]))
        yield site
        server.should_exit = True
        await serving
    assert [record.getMessage() for record in caplog.get_records("call") if record.exc_info] == []


class Wire:
    """Stands between a page and the server, to lose what a bad connection loses."""

    def __init__(self):
        self.sent = []
        self.loses = set()
        self.lost = asyncio.Queue()

    def join(self, page_end):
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

    async def cut(self):
        """Once something was lost. The next connection is sound."""
        await self.lost.get()
        self.loses = set()
        for end in self.ends:
            await end.close()


async def open_tab(tabs, host, wire=None):
    page = await tabs.new_page()
    if wire:
        await page.route_web_socket("**/session", wire.join)
    await page.goto(f"http://{host}/")
    await expect(page.locator("#status")).to_have_text(re.compile("Idle|Working"))
    return page


async def write(page, text, key="Enter"):
    await page.fill("#editor", text)
    await page.press("#editor", key)


async def shows(page, where, *texts):
    await expect(page.locator(f"#{where} li > span")).to_have_text(list(texts))


async def busy_tab(tabs, site, wire=None):
    page = await open_tab(tabs, site.host, wire)
    await write(page, "Start")
    site.say("One ")
    await shows(page, "transcript", "Start", "One")
    return page


async def click(page, text, name):
    await page.locator("#queue li", has_text=text).get_by_role("button", name=name).click()


async def receive(connection, kind):
    while (record := json.loads(await connection.recv()))["type"] != kind:
        pass
    return record


async def ask(connection, command):
    await connection.send(json.dumps(command) if isinstance(command, dict) else command)
    return await receive(connection, "response")


async def test_the_queue_is_live_in_every_tab_and_can_be_edited_and_withdrawn(site, tabs):
    page = await busy_tab(tabs, site)
    await write(page, "Later", "Alt+Enter")
    await write(page, "Left")
    await write(page, "Never")
    other = await open_tab(tabs, site.host)
    await shows(other, "queue", "Left", "Never", "Later")

    await click(page, "Left", "Edit")
    await page.fill("#edited", "Right")
    await page.click("#save")
    await page.fill("#editor", "A draft")
    await click(page, "Never", "Withdraw")
    await expect(page.locator("#editor")).to_have_value("Never\n\nA draft")
    await shows(other, "queue", "Right", "Later")

    site.say(None, "Two", None, "Three", None)
    for tab in page, other:
        await shows(tab, "transcript", "Start", "One", "Right", "Two", "Later", "Three")
        await shows(tab, "queue")
        await expect(tab.locator("#status")).to_have_text("Idle")
    await expect(other.locator("#editor")).to_have_value("")


async def test_escape_stops_a_tool_and_returns_the_queue_ahead_of_the_draft(site, tabs):
    page = await busy_tab(tabs, site)
    site.say({"type": "toolCall", "name": "wait", "arguments": {}}, None)
    await shows(page, "tools", "wait {}")
    await write(page, "Later", "Alt+Enter")
    await write(page, "Now")
    await shows(page, "queue", "Now", "Later")
    await page.reload()
    await shows(page, "tools", "wait {}")

    await click(page, "Now", "Edit")
    await page.keyboard.press("Escape")  # only closes the dialog
    await write(page, "Also")
    await shows(page, "queue", "Now", "Also", "Later")

    await write(page, "A draft", "Escape")
    await expect(page.locator("#editor")).to_have_value("Now\n\nAlso\n\nLater\n\nA draft")
    await expect(page.locator("#status")).to_have_text("Idle")
    await shows(page, "tools")
    assert site.prompts() == ["Start"]


async def test_an_edit_that_comes_too_late_returns_to_the_editor(site, tabs):
    page = await busy_tab(tabs, site)
    await write(page, "Left")
    await click(page, "Left", "Edit")
    await page.fill("#edited", "Right")
    site.say(None)
    await shows(page, "queue")
    await page.click("#save")
    await expect(page.locator("#problem")).to_contain_text("not queued")
    await expect(page.locator("#editor")).to_have_value("Right")


async def test_a_message_that_is_too_long_stays_in_the_editor(site, tabs):
    page = await open_tab(tabs, site.host)
    text = "café " * 180_000
    await write(page, text)
    await expect(page.locator("#problem")).to_contain_text("1 MiB")
    assert await page.input_value("#editor") == text
    assert site.prompts() == []


async def test_a_reconnect_in_mid_reply_misses_and_doubles_nothing(site, tabs):
    wire = Wire()
    page = await busy_tab(tabs, site, wire)
    wire.loses = {"message_update"}
    site.say("two ")
    await wire.cut()
    await shows(page, "transcript", "Start", "One two")
    site.say("three")
    await shows(page, "transcript", "Start", "One two three")
    site.say(None)
    await expect(page.locator("#status")).to_have_text("Idle")
    await shows(page, "transcript", "Start", "One two three")


@pytest.mark.parametrize("lost", ["command", "response"])
async def test_an_unanswered_message_is_resent_and_enters_once(site, tabs, lost):
    wire = Wire()
    page = await busy_tab(tabs, site, wire)
    await shows(page, "unsent")
    wire.loses = {lost}
    await write(page, "Once")
    await shows(page, "unsent", "Once")
    await wire.cut()
    await shows(page, "unsent")
    first, second = wire.sent[1:]
    assert first == second
    assert site.session.queue["steeringIds"] == [first["messageId"]]
    site.say(None, "Two", None)
    await shows(page, "transcript", "Start", "One", "Once", "Two")


@pytest.mark.parametrize("action", ["Withdraw", "Stop"])
async def test_text_that_was_taken_back_survives_a_lost_response(site, tabs, action):
    wire = Wire()
    page = await busy_tab(tabs, site, wire)
    await write(page, "Mine")
    await shows(page, "unsent")
    wire.loses = {"response"}
    await page.get_by_role("button", name=action).click()
    await wire.cut()
    await expect(page.locator("#editor")).to_have_value("Mine")
    await shows(page, "queue")


async def test_markup_stays_text_and_the_policy_refuses_inline_scripts(site, tabs):
    page = await open_tab(tabs, site.host)
    await write(page, MARKUP)
    site.say(MARKUP)
    await shows(page, "transcript", MARKUP, MARKUP)
    await write(page, MARKUP)
    await shows(page, "queue", MARKUP)
    site.say(None, MARKUP, None)
    await shows(page, "transcript", *[MARKUP] * 4)
    await expect(page.locator("body img, body script, body b")).to_have_count(0)
    await page.evaluate(
        "document.body.append(Object.assign(document.createElement('script'), {text: 'document.title = 1'}))"
    )
    assert await page.title() == "midrun"


async def test_only_its_own_origin_and_host_may_connect(site):
    refused = [
        ({"origin": "http://other.example"}, 403),
        ({"origin": "http://127.0.0.1:1"}, 403),
        ({"origin": "null"}, 403),
        ({"origin": None}, 403),
        ({"host": "other.example"}, 400),
    ]
    for headers, status in refused:
        with pytest.raises(websockets.InvalidStatus) as refusal:
            await site.connect(**headers)
        assert refusal.value.response.status_code == status
    async with site.connect(host=f"localhost:{site.address[1]}") as connection:
        assert (await receive(connection, "snapshot"))["messages"] == []


async def test_only_the_prompt_queue_read_and_abort_commands_pass(site):
    before = site.session.state
    async with site.connect() as connection:
        for command in [
            {"type": "new_session"},
            {"type": "compact"},
            {"type": "set_thinking_level", "level": "high"},
            {"type": "set_steering_mode", "mode": "all"},
            {"type": ["prompt"]},
        ]:
            response = await ask(connection, {"id": "a", **command})
            assert (response["id"], response["error"]) == ("a", "this server does not pass that command on")
        for junk in ["", "{", "[]", "1", "{}", b"\xff", "[" * 100_000]:
            assert (await ask(connection, junk))["command"] == "parse"
        for value in ["NaN", "1e999", "9" * 400, "[" * 200 + "]" * 200]:
            assert not (await ask(connection, f'{{"type": "steer", "message": {value}}}'))["success"]
        assert site.session.state == before
        assert (await ask(connection, {"type": "steer", "message": "Hi \ud800"}))["success"]
        assert (await ask(connection, {"type": "get_queue"}))["data"]["steering"] == ["Hi \ufffd"]


async def test_a_stalled_or_dead_tab_holds_up_nobody(site, monkeypatch):
    monkeypatch.setattr(example, "MAX_EVENTS_BEHIND", 50)
    async with site.connect() as stalled, site.connect() as dead, site.connect() as live:
        stalled.transport.pause_reading()
        await ask(live, {"type": "prompt", "message": "Start"})
        dead.transport.abort()
        await receive(live, "turn_start")
        for _ in range(300):  # far more than the sockets' buffers hold
            site.say("x" * 65536)
            while "delta" not in (await receive(live, "message_update"))["assistantMessageEvent"]:
                pass
        site.say(None)
        await receive(live, "agent_settled")
        stalled.transport.resume_reading()
        with pytest.raises(websockets.ConnectionClosed):
            await receive(stalled, "agent_settled")


async def test_the_program_listens_on_loopback_and_says_that_it_is_scripted(tabs):
    environment = {name: value for name, value in os.environ.items() if name != "MIDRUN_MODEL"}
    pipes = {"stdout": asyncio.subprocess.PIPE, "stderr": asyncio.subprocess.PIPE}
    program = await asyncio.create_subprocess_exec(sys.executable, SERVER, "--port", "0", env=environment, **pipes)
    try:
        assert b"scripted stand-in" in await program.stdout.readline()
        await program.stderr.readuntil(b"running on http://")
        host = (await program.stderr.readline()).split()[0].decode()
        assert host.startswith("127.0.0.1:")
        page = await open_tab(tabs, host)
        await expect(page.locator("#about")).to_contain_text("scripted stand-in")
        await write(page, "Tidy up")
        await shows(page, "tools", 'work {"task":"Tidy up"}')
        program.send_signal(signal.SIGINT)
        _, log = await program.communicate()
        assert (program.returncode, b"Traceback" in log) == (0, False)
        await expect(page.locator("#status")).to_have_text("Reconnecting")
    finally:
        with contextlib.suppress(ProcessLookupError):
            program.kill()


async def test_the_program_names_its_model_without_the_key():
    endpoint = {"api": "openai-completions", "baseUrl": "http://127.0.0.1:1", "id": "mine", "apiKey": "sesame"}
    environment = os.environ | {"MIDRUN_MODEL": json.dumps(endpoint)}
    pipes = {"stdout": asyncio.subprocess.PIPE, "stderr": asyncio.subprocess.DEVNULL}
    program = await asyncio.create_subprocess_exec(sys.executable, SERVER, "--port", "0", env=environment, **pipes)
    try:
        assert await program.stdout.readline() == b"Model: mine\n"
    finally:
        program.kill()
        await program.wait()
