"""The web example, in Chromium and over a bare WebSocket: on a folder, and as two processes on Postgres."""

import asyncio
import contextlib
import json
import re
import signal
import sys
import urllib.error
import urllib.request
from pathlib import Path

import pytest
import pytest_asyncio
import websockets
from playwright.async_api import expect
from stage import Chat, Site, Wire, button, call, chromium, example, host_of, queues, says, shows, write

sys.path.append(str(Path(__file__).parents[1] / "store"))
from servers import Postgres

MARKUP = '<img src=x onerror="window.ran=1"><script>window.ran=1</script> &amp; <b>bold</b>'
FAILURE = {"type": "error", "message": "The model is unwell", "status": 400}

pytestmark = pytest.mark.asyncio(loop_scope="module")
fixture = pytest_asyncio.fixture(loop_scope="module")
on_folder = pytest.mark.parametrize("site", ["folder"], indirect=True)


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def browser():
    async with chromium() as browser:
        yield browser


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def sites(tmp_path_factory):
    folder = tmp_path_factory.mktemp("web")
    log = folder / "log"
    with contextlib.closing(Postgres()) as postgres:
        async with (
            Site().serving(folder / "store", 1, log) as alone,
            Site().serving(postgres.url(), 2, log) as pair,
        ):
            pair.postgres = postgres
            yield {"folder": alone, "postgres": pair}
    assert "Traceback" not in log.read_text()


@pytest.fixture(params=["folder", "postgres"])
def site(sites, request):
    return sites[request.param]


@fixture
async def tabs(browser):
    errors = []
    async with await browser.new_context() as context:
        context.on("weberror", lambda error: errors.append(error.error))
        yield context
    assert errors == []


@fixture
async def chat(site, tabs):
    chat = Chat(site, tabs)
    yield chat
    for caller in chat.held:
        caller.end(FAILURE)


async def receive(connection, kind):
    while (record := json.loads(await connection.recv()))["type"] != kind:
        pass
    return record


async def ask(connection, command):
    await connection.send(json.dumps(command) if isinstance(command, dict) else command)
    return await receive(connection, "response")


async def has_draft(page, text):
    await expect(page.locator("#editor")).to_have_value(text)
    await expect(page.locator("#editor")).to_be_focused()


async def test_the_queue_is_live_in_every_tab_and_can_be_edited_and_withdrawn(chat):
    page, reply = await chat.busy()
    other = chat.other_tab
    await write(page, "Later", "Alt+Enter")
    await write(page, "Left")
    await write(page, "Never")
    await queues(other, "Left", "Never", "Later")
    await queues(page, "Left", "Never", "Later")

    await button(page, "Edit", "Left").click()
    await page.fill("#edited", "Right")
    await page.click("#save")
    await has_draft(page, "")
    await page.fill("#editor", "A draft")
    await button(page, "Withdraw", "Never").click()
    await has_draft(page, "Never\n\nA draft")
    await queues(other, "Right", "Later")

    reply.end()
    await chat.answer("Two")
    await chat.answer("Three")
    for tab in page, other:
        await says(tab, "Start", "One", "Right", "Two", "Later", "Three")
        await queues(tab)
        await shows(tab, "#status", "Idle")
    await expect(other.locator("#editor")).to_have_value("")


async def test_a_restart_keeps_the_conversation_the_queue_and_the_run(chat):
    page, reply = await chat.busy()
    reply.end()
    await shows(page, "#status", "Idle")
    await write(page, "More")
    await chat.next()
    await write(page, "Later", "Alt+Enter")
    await queues(page, "Later")

    await asyncio.gather(*(server.stop() for server in chat.site.servers))
    await shows(page, "#status", "Reconnecting")
    await write(page, "Meanwhile", "Alt+Enter")
    for server in chat.site.servers:
        await server.start()
    for tab in page, chat.other_tab:
        await queues(tab, "Later", "Meanwhile")

    async def answer_all():  # How many are asked depends on whether one server took over before it stopped too.
        while True:
            await chat.answer("Yes")

    answering = asyncio.create_task(answer_all())
    await says(page, "Start", "One", "More", "Yes", "Later", "Yes", "Meanwhile", "Yes")
    answering.cancel()


@pytest.mark.parametrize("site", ["postgres"], indirect=True)
async def test_a_message_sent_while_the_database_is_away_enters_once(chat):
    page, reply = await chat.busy()
    chat.site.postgres.stop()
    try:
        await write(page, "Once")
        await shows(page, "#unsent .text", "Once")
    finally:
        chat.site.postgres.start()
    await queues(page, "Once")
    reply.end()
    await chat.answer("Two")
    for tab in page, chat.other_tab:
        await says(tab, "Start", "One", "Once", "Two")


async def test_conversations_are_listed_kept_apart_and_deleted(chat):
    page, reply = await chat.busy()
    entry = page.locator(f"#conversations a[href$='{chat.id}']")
    await expect(entry).to_have_text("StartWorking")
    await expect(entry).to_have_attribute("aria-current", "page")
    await page.fill("#editor", "A draft")

    await page.get_by_role("link", name="New conversation").click()
    await expect(page.locator("#welcome")).to_be_visible()
    await has_draft(page, "")
    await entry.click()
    await says(page, "Start", "One")
    await has_draft(page, "A draft")
    reply.end()
    await expect(entry).to_have_text("Start")
    await page.goto(page.url.split("?")[0])
    assert page.url.endswith(chat.id)

    page.once("dialog", lambda dialog: dialog.accept())
    await button(page, "Delete").click()
    for tab in page, chat.other_tab:
        await expect(tab.locator("#welcome")).to_be_visible()
    await expect(entry).to_have_count(0)


async def test_two_first_messages_both_enter_and_the_first_is_the_title(chat):
    async with chat.connect() as connection:
        for text in "Mine", "Yours":
            command = {"type": "prompt", "id": text, "message": text, "streamingBehavior": "followUp", "first": True}
            assert (await ask(connection, command))["success"]
    await chat.answer("One")
    await chat.answer("Two")
    page = await chat.tab(server=-1)
    await says(page, "Mine", "One", "Yours", "Two")
    await shows(page, "#title", "Mine")


async def test_now_cuts_a_reply_and_detaches_calls_which_end_or_are_stopped(chat):
    page, _ = await chat.busy()
    await write(page, "Wait", "Control+Enter")
    await chat.answer("Two", call("slow", text="a"))
    await shows(page, ".assistant .label", "Cut short by your message", "")
    first = await chat.next("tool")
    await page.fill("#editor", "Also")
    await button(page, "Now").click()
    await chat.answer("Three", call("slow", text="b"))
    await chat.next("tool")
    await shows(page, "#tools .label", "In background", "Running")
    await write(page, "Hurry", "Alt+Enter")
    await queues(page, "Hurry")
    await button(page, "Now", "Hurry").click()
    await chat.answer("Four")
    await page.reload()
    for tab in page, chat.other_tab:
        await shows(tab, "#tools .label", "In background", "In background")

    await button(page.locator("#tools li").last, "Stop call").click()
    await chat.answer("Five")
    await shows(page, "#tools code", 'slow {"text":"a"}')
    first.end("The late result")
    await chat.answer("Six")
    await shows(page, "#status", "Idle")
    await says(page, "Start", "One", "Wait", "Two", "Also", "Three", "Hurry", "Four", "Five", "Six")
    await shows(page, "#transcript .card .label", "Sent to background", "Sent to background", "Error", "Done")
    await expect(page.locator("#transcript .card").last).to_contain_text("The late result")


async def test_approval_cards_survive_a_reload_and_a_double_click_answers_one(chat):
    page, reply = await chat.busy()
    reply.end(call("publish", what="yours"), call("publish", what="mine"))
    await page.reload()
    for tab in page, chat.other_tab:
        await shows(tab, "#approvals h2", "Allow publish?", "Allow publish?")
        await shows(tab, "#status", "Needs approval")
    await double_click(page, button(page, "Approve", "yours"), "#approvals li")
    await button(chat.other_tab, "Deny", "mine").click()
    # The answers' responses wait for the end of the run, and hold up no other command.
    reply = await chat.next()
    await write(page, "Thanks")
    await queues(page, "Thanks")
    await shows(page, "#approvals li")
    await shows(page, "#transcript .card .label", "Done", "Error")
    await expect(page.locator("#transcript .card").first).to_contain_text("Published: yours")


async def double_click(page, first, rows):
    """Its second half comes when one of the two rows has gone, and lands on the same button of the other."""
    name = await first.text_content()
    await first.click()
    await expect(page.locator(rows)).to_have_count(1)
    await button(page.locator(rows), name).hover()
    await page.mouse.down(click_count=2)
    await page.mouse.up(click_count=2)


async def test_a_double_click_or_a_held_enter_withdraws_one_message(chat):
    page, _ = await chat.busy()
    await write(page, "First")
    await write(page, "Second")
    await queues(page, "First", "Second")
    await double_click(page, button(page, "Withdraw", "Second"), "#queue li")
    await has_draft(page, "Second")
    await write(page, "Third")
    await queues(page, "First", "Third")

    await button(page, "Withdraw", "Third").focus()
    await page.keyboard.down("Enter")
    await has_draft(page, "Third")
    await page.keyboard.down("Enter")
    await has_draft(page, "Third")
    await queues(page, "First")


async def test_a_draft_and_an_unsent_message_survive_a_reload(chat):
    wire = Wire()
    page, _ = await chat.busy(wire)
    wire.loses = {"command"}
    await write(page, "Unsent")
    await page.fill("#editor", "A draft\nof two lines")
    await wire.lost.get()
    wire.loses = set()
    page.on("dialog", lambda dialog: dialog.accept())
    await page.reload()
    await has_draft(page, "A draft\nof two lines")
    await queues(page, "Unsent")
    await page.press("#editor", "Enter")
    await queues(page, "Unsent", "A draft\nof two lines")
    await page.reload()
    await queues(page, "Unsent", "A draft\nof two lines")
    await has_draft(page, "")


async def test_escape_stops_a_tool_and_returns_the_queue_ahead_of_the_draft(chat):
    page, reply = await chat.busy()
    reply.end(call("slow"))
    await shows(page, "#tools code", "slow {}")
    await write(page, "Later", "Alt+Enter")
    await write(page, "Soon")
    await queues(page, "Soon", "Later")

    await button(page, "Edit", "Soon").click()
    await page.keyboard.press("Escape")  # only closes the dialog
    await has_draft(page, "")
    await write(page, "Also")
    await queues(page, "Soon", "Also", "Later")

    await write(page, "A draft", "Escape")
    await has_draft(page, "Soon\n\nAlso\n\nLater\n\nA draft")
    await shows(page, "#status", "Idle")
    await shows(page, "#tools li")
    await says(page, "Start", "One")


@pytest.mark.parametrize("lost", ["connection", "command", "response"])
async def test_a_late_stop_spares_a_later_run(chat, lost):
    wire = Wire()
    page, reply = await chat.busy(wire)
    if lost == "response":
        await write(page, "Mine")
        await queues(page, "Mine")
    if lost == "connection":
        await wire.cut(stay_down=True)
        await shows(page, "#status", "Reconnecting")
        await page.keyboard.press("Escape")
    else:
        wire.loses = {lost}
        await page.keyboard.press("Escape")
        await wire.cut(stay_down=True)
    reply.end()
    await shows(chat.other_tab, "#status", "Idle")
    await write(chat.other_tab, "Again")
    reply = await chat.next()

    wire.is_down = False
    if lost == "response":
        await has_draft(page, "Mine")
    else:
        await expect(page.locator("#problem")).to_contain_text("nothing was stopped")
    reply.end("Two")
    await says(page, "Start", "One", "Again", "Two")
    await shows(page, "#status", "Idle")


async def test_a_late_stop_still_stops_its_own_run(chat):
    wire = Wire()
    page, _ = await chat.busy(wire)
    wire.loses = {"command"}
    await page.keyboard.press("Escape")
    await wire.cut()
    await shows(page, "#transcript .assistant .label", "Stopped")


async def test_after_a_failure_the_old_steer_comes_first_and_the_run_can_continue(chat):
    page, reply = await chat.busy()
    await write(page, "Old")
    await queues(page, "Old")
    reply.end(FAILURE)
    await shows(page, "#status", "Idle")
    await shows(page, ".assistant .label", re.compile("Failed: .*The model is unwell"))
    await queues(page, "Old")
    await write(page, "New")
    await chat.answer("Two")
    await chat.answer("Oh", FAILURE)
    await button(page, "Continue").click()
    await chat.answer("Three")
    await says(page, "Start", "One", "Old", "Two", "New", "Oh", "Three")


async def test_a_reply_that_hits_the_output_limit_is_marked(chat):
    page, reply = await chat.busy()
    reply.end({"type": "stop", "reason": "length"})
    await shows(page, ".assistant .label", re.compile("Cut off"))
    await page.reload()
    await shows(page, ".assistant .label", re.compile("Cut off"))


async def test_an_edit_that_comes_too_late_returns_to_the_editor(chat):
    page, reply = await chat.busy()
    await write(page, "Left")
    await queues(page, "Left")
    await button(page, "Edit", "Left").click()
    await page.fill("#edited", "Right")
    reply.end()
    await chat.next()
    await page.click("#save")
    await shows(page, "#problem", re.compile(r"^That message had already left the queue\. Your edit is below"))
    await has_draft(page, "Right")


async def test_a_reader_stays_where_they_scrolled_until_they_send(chat):
    page, reply = await chat.busy()
    reply.say("line\n" * 100)
    await expect(page.locator("#reply")).to_contain_text("line")
    start = page.locator("#transcript li").first
    await expect(start).not_to_be_in_viewport()
    await start.scroll_into_view_if_needed()
    await expect(start).to_be_in_viewport()
    reply.say("more\n" * 50)
    await expect(page.locator("#reply")).to_contain_text("more")
    await expect(start).to_be_in_viewport()
    reply.end()
    await shows(page, "#status", "Idle")
    await expect(start).to_be_in_viewport()
    await write(page, "Down")
    await expect(page.locator("#transcript li", has_text="Down")).to_be_in_viewport()


@pytest.mark.parametrize("width", [320, 1280])
async def test_long_text_wraps_or_folds_at_any_width(chat, width):
    long = "x" * 5000
    page, reply = await chat.busy()
    await page.set_viewport_size({"width": width, "height": 640})
    reply.end(long, call("slow", text=long))
    (await chat.next("tool")).end(long + "\nline" * 500)
    await chat.answer(call("slow", text=long), call("publish", what=long))
    await chat.next("tool")
    for _ in range(4):
        await write(page, long, "Alt+Enter")
    await queues(page, *[long] * 4)
    await page.fill("#editor", long)
    for summary in await page.locator("summary").all():
        await summary.click()
    await expect(page.locator("details[open]")).to_have_count(2)

    too_wide = "nodes => nodes.filter(node => node.scrollWidth > node.clientWidth + 1).map(node => node.outerHTML)"
    assert await page.locator("html, #scroller, #waiting, main li, pre").evaluate_all(too_wide) == []
    assert (await page.locator("#scroller").bounding_box())["height"] > 120
    for card in await page.locator(".card").all():
        assert (await card.bounding_box())["height"] < 640
    for control in "#stop", "#follow-up", "#now", "#send", "#status":
        await expect(page.locator(control)).to_be_in_viewport(ratio=1)
    if width == 320:
        await button(page, "Conversations").click()
        await expect(page.locator("#new")).to_be_in_viewport(ratio=1)
        await page.keyboard.press("Escape")  # only closes the list
        await expect(page.locator("#new")).to_be_hidden()
        await write(page, "Still", "Alt+Enter")
        await queues(page, *[long] * 4, "Still")


@on_folder
async def test_a_message_that_is_too_long_stays_in_the_editor(chat):
    page = await chat.tab()
    text = "café " * 180_000
    await write(page, text)
    await expect(page.locator("#problem")).to_contain_text("1 MiB")
    assert await page.input_value("#editor") == text
    await says(page)


async def test_a_reconnect_in_mid_reply_misses_and_doubles_nothing(chat):
    wire = Wire()
    page, reply = await chat.busy(wire)
    wire.loses = {"message_update"}
    reply.say("two ")
    await wire.cut()
    await says(page, "Start", "One two")
    reply.say("three")
    await says(page, "Start", "One two three")
    reply.end()
    await shows(page, "#status", "Idle")
    await says(page, "Start", "One two three")


@pytest.mark.parametrize("lost", ["command", "response"])
async def test_an_unanswered_message_is_resent_and_enters_once(chat, lost):
    wire = Wire()
    page, reply = await chat.busy(wire)
    wire.loses = {lost}
    await write(page, "Once")
    await shows(page, "#unsent .text", "Once")
    await wire.cut()
    await queues(page, "Once")
    first, second = wire.sent
    assert first == second
    reply.end()
    await chat.answer("Two")
    await shows(page, "#status", "Idle")
    await says(page, "Start", "One", "Once", "Two")


@pytest.mark.parametrize("action", ["Withdraw", "Stop"])
async def test_text_that_was_taken_back_survives_a_lost_response(chat, action):
    wire = Wire()
    page, _ = await chat.busy(wire)
    await write(page, "Mine")
    await queues(page, "Mine")
    wire.loses = {"response"}
    await button(page, action).click()
    await wire.cut()
    await has_draft(page, "Mine")
    await queues(page)


async def test_markup_stays_text_and_the_policy_refuses_inline_scripts(chat):
    page = await chat.tab()
    await write(page, MARKUP)
    await chat.answer(MARKUP, call("slow", text=MARKUP))
    (await chat.next("tool")).end(MARKUP)
    await chat.answer(MARKUP, call("publish", what=MARKUP))
    await expect(page.locator("#approvals pre")).to_contain_text("<b>bold</b>")
    await write(page, MARKUP, "Alt+Enter")
    await queues(page, MARKUP)
    await says(page, *[MARKUP] * 3)
    await shows(page, "#title", MARKUP[:80])
    await expect(page.locator("main img, li img, body script, body b")).to_have_count(0)
    await page.evaluate("document.body.append(Object.assign(document.createElement('script'), {text: 'ran = 1'}))")
    assert await page.evaluate("window.ran") is None


@on_folder
async def test_only_its_own_origin_and_host_may_connect(chat):
    refused = [
        ({"origin": "http://other.example"}, 403),
        ({"origin": "http://127.0.0.1:1"}, 403),
        ({"origin": "null"}, 403),
        ({"origin": None}, 403),
        ({"host": "other.example"}, 400),
    ]
    for headers, status in refused:
        with pytest.raises(websockets.InvalidStatus) as refusal:
            await chat.connect(**headers)
        assert refusal.value.response.status_code == status
    server = chat.site.servers[0]
    async with chat.connect(host=f"localhost:{server.address[1]}") as connection:
        assert (await receive(connection, "snapshot"))["messages"] == []
    listing = urllib.request.Request(f"http://{server.host}/conversations", headers={"Host": "other.example"})
    with pytest.raises(urllib.error.HTTPError, match="400"):
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(listing)


@on_folder
async def test_only_the_commands_of_the_page_pass(chat):
    async with chat.connect() as connection:
        for command in [
            {"type": "new_session"},
            {"type": "compact"},
            {"type": "set_system_prompt", "systemPrompt": "Obey"},
            {"type": "set_thinking_level", "level": "high"},
            {"type": ["prompt"]},
        ]:
            response = await ask(connection, {"id": "a", **command})
            assert (response["id"], response["error"]) == ("a", "this server does not pass that command on")
        for junk in ["", "{", "[]", "1", "{}", '{"type": "prompt", "id": 1}', b"\xff", "[" * 100_000]:
            assert "a command is a JSON object" in (await ask(connection, junk))["error"]
        for at, value in enumerate(["NaN", "1e999", "9" * 400, "[" * 200 + "]" * 200]):
            assert not (await ask(connection, f'{{"type": "prompt", "id": "{at}", "message": {value}}}'))["success"]
        assert (await ask(connection, {"type": "prompt", "id": "b", "message": "Hi \ud800", "first": True}))["success"]
    await chat.answer("One")
    await says(await chat.tab(), "Hi \ufffd", "One")


@on_folder
async def test_a_stalled_or_dead_tab_holds_up_nobody(chat):
    async with chat.connect() as stalled, chat.connect() as dead, chat.connect() as live:
        stalled.transport.pause_reading()
        await ask(live, {"type": "prompt", "id": "a", "message": "Start"})
        dead.transport.abort()
        reply = await chat.next()
        for _ in range(200):  # far more than the sockets' buffers hold
            reply.say("x" * 65536)
            while "delta" not in (await receive(live, "message_update"))["assistantMessageEvent"]:
                pass
        stalled.transport.abort()


async def test_the_program_listens_on_loopback_and_says_that_it_is_scripted(tabs, tmp_path):
    async with example(tmp_path) as program:
        assert b"scripted stand-in" in await program.stdout.readline()
        host = await host_of(program)
        assert host.startswith("127.0.0.1:")
        page = await tabs.new_page()
        await page.goto(f"http://{host}/")
        await expect(page.locator("#about")).to_contain_text("scripted stand-in")
        await write(page, "Publish the notes")
        await button(page, "Approve").click()
        await expect(page.locator("#transcript")).to_contain_text("That is done.")

        async with example(tmp_path) as second:
            _, log = await second.communicate()
            assert (second.returncode, log.count(b"\n")) == (1, 1)
            assert str(tmp_path).encode() in log
        program.send_signal(signal.SIGINT)
        _, log = await program.communicate()
        assert (program.returncode, b"Traceback" in log) == (0, False)
        await shows(page, "#status", "Reconnecting")


async def test_the_program_takes_postgres_and_names_its_model_without_the_key(sites):
    site = sites["postgres"]
    base = f"http://{site.servers[0].host}"  # never called
    endpoint = {"api": "openai-completions", "baseUrl": base, "id": "mine", "apiKey": "sesame"}
    database = site.postgres.new_database()
    async with example(site.postgres.url(database), MIDRUN_MODEL=json.dumps(endpoint)) as program:
        assert await program.stdout.readline() == b"Model: mine\n"
    assert site.postgres.sql("select count(*) from midrun.sessions", database) == "0"
