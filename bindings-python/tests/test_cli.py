"""The terminal client, as a user meets it: in a pseudo-terminal."""

import json
import re
import signal
import sys

import midrun
import pytest

pytest.importorskip("termios", reason="Windows has no pseudo-terminals")

from cli_terminal import (
    ALT_A,
    ALT_ENTER,
    ALT_R,
    ALT_UP,
    CTRL_C,
    CTRL_D,
    CTRL_J,
    CTRL_N,
    CTRL_Q,
    ENTER,
    ESCAPE,
    UP,
    Terminal,
)

TOOLS = """
import pathlib, subprocess, sys
import midrun

def work(context: midrun.ToolContext) -> str:
    "Runs until the test lets it end."
    context.update("half way")
    while not pathlib.Path("release").exists():
        if context.wait_cancelled(0.01):
            pathlib.Path("cancelled").touch()
            raise RuntimeError("cancelled")
    return "worked"

def echo(text: str, context: midrun.ToolContext) -> str:
    print("printed" + text)
    subprocess.run([sys.executable, "-ISc", "import sys; print('child' + sys.stdin.read() + sys.argv[1])", text])
    context.update("progress" + text)
    return "result" + text
"""
WAITING_TOOLS = """
import midrun

@midrun.tool(needs_approval=True)
def drop(table: str) -> str:
    return f"dropped {table}"

@midrun.tool(external=True)
def ask(question: str) -> str: ...

def _child(request):
    last = request["messages"][-1]
    call = {"type": "toolCall", "name": "drop", "arguments": {"table": "logs"}}
    yield "Child saw: " + last["content"][0]["text"] if last["role"] == "toolResult" else call

supervisor = midrun.Supervisor(agents={"clerk": {"model": _child, "tools": [drop]}})
"""
MCP_SERVER = """
import json, sys
for line in sys.stdin:
    request = json.loads(line)
    results = {
        "initialize": {
            "protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": {"name": "s", "version": "1"}
        },
        "tools/list": {"tools": [{"name": "greet", "inputSchema": {"type": "object"}}]},
        "tools/call": {"content": [{"type": "text", "text": "hello from the server"}]},
    }
    if "id" in request:
        unknown = {"error": {"code": -32601, "message": "no such method"}}
        answer = {"result": results[request["method"]]} if request["method"] in results else unknown
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)
"""
WORK = {"toolCalls": [{"name": "work"}]}
HANG = {"text": "Thinking it over", "hang": True}


@pytest.fixture
def start(tmp_path):
    """Starts the client with these scripted replies, and waits for its editor."""

    def start(replies, *arguments, **settings):
        (tmp_path / "tools.py").write_text(TOOLS)
        (tmp_path / "waiting.py").write_text(WAITING_TOOLS)
        model = ("--model", json.dumps({"replies": replies})) if replies is not None else ()
        terminal = Terminal(*model, *arguments, folder=tmp_path, **settings)
        terminals.append(terminal)
        terminal.see(below="ready")
        return terminal

    terminals = []
    yield start
    for terminal in terminals:
        terminal.__exit__()


def in_order(text, *pieces):
    assert [text.count(piece) for piece in pieces] == [1] * len(pieces), text
    assert sorted(pieces, key=text.index) == list(pieces), text


def paste(text):
    return f"\x1b[200~{text}\x1b[201~"


def test_steers_and_follow_ups_wait_beneath_the_editor_and_land_in_order(start, tmp_path):
    last = {"text": "Answer C", "usage": {"input": 1200, "output": 34}}
    terminal = start([WORK, "Answer A", "Answer B", last], "--tools", "tools.py")
    terminal.press("Begin", ENTER)
    terminal.see(above="work  half way", below="running tools")
    terminal.press("later one", ALT_ENTER, "later two", CTRL_Q, "turn left", ENTER, "a draft")
    terminal.see(editor="a draft", below="  steer      turn left\n  follow-up  later one\n  follow-up  later two\n")
    (tmp_path / "release").touch()
    terminal.see(above="Answer C", editor="a draft", below="ready")
    in_order(
        terminal.above, "Begin", "worked", "turn left", "Answer A", "later one", "Answer B", "later two", "Answer C"
    )
    assert "↑1.2k ↓34 tokens" in terminal.below
    assert "later" not in terminal.below


def test_escape_stops_a_running_tool_and_puts_the_queue_ahead_of_the_draft(start, tmp_path):
    terminal = start([WORK, "Carrying on"], "--tools", "tools.py")
    terminal.press("Begin", ENTER)
    terminal.see(above="half way")
    terminal.press("afterwards", ALT_ENTER, "instead", ENTER, "dra", ESCAPE)
    terminal.see(above="Stopped", editor="instead\n\nafterwards\n\ndra", below="ready")
    assert (tmp_path / "cancelled").exists()
    assert "✗ work" in terminal.above
    assert "instead" not in terminal.above + terminal.below
    terminal.press("ft", ENTER)
    terminal.see(above="Carrying on", editor="")
    in_order(terminal.above, "Stopped", "instead", "afterwards", "draft", "Carrying on")


def test_alt_up_takes_back_without_stopping_and_other_alt_keys_stop_nothing(start, tmp_path):
    terminal = start([WORK, "Finished"], "--tools", "tools.py")
    terminal.press("Begin", ENTER)
    terminal.see(above="half way")
    terminal.press("one", ENTER, "two", ALT_ENTER, ALT_UP, "\x1b[1;3B", "\x1bx")
    terminal.see(editor="one\n\ntwox")
    (tmp_path / "release").touch()
    terminal.see(above="Finished", editor="one\n\ntwox", below="ready")
    assert "Stopped" not in terminal.above
    assert "two" not in terminal.above


def calling(*calls):
    return {"toolCalls": [{"name": name, "arguments": arguments} for name, arguments in calls]}


def test_a_steer_sent_now_is_answered_while_the_tool_goes_on_in_the_background(start, tmp_path):
    terminal = start([WORK, "Heard A", "Heard B", "Got the result"], "--tools", "tools.py")
    terminal.press("Begin", ENTER)
    terminal.see(above="half way", below="Ctrl+N now")
    terminal.press("turn left", CTRL_N)
    terminal.see(above="in the background: work  half way", below="waiting for the background")
    terminal.press("turn right", ENTER)
    terminal.see(above="Heard B", below="waiting for the background")
    (tmp_path / "release").touch()
    terminal.see(above="Got the result", below="ready")
    in_order(terminal.above, "↪", "turn left", "Heard A", "turn right", "Heard B", "✓ work", "worked", "Got the result")


def test_the_now_key_hurries_the_queue_and_a_call_in_the_background_can_be_stopped(start, tmp_path):
    terminal = start([WORK, "Heard", "It was stopped"], "--tools", "tools.py")
    terminal.press("Begin", ENTER)
    terminal.see(above="half way")
    terminal.press("turn left", ENTER)
    terminal.see(below="turn left")
    terminal.press(CTRL_N)
    terminal.see(above="Heard", below="waiting for the background")
    terminal.press("/stop", ENTER)
    terminal.see(above="It was stopped", below="ready")
    assert "✗ work" in terminal.above


def test_each_waiting_call_is_shown_whole_and_answered_in_turn(start):
    long = "x" * 150 + "-the-end"
    calls = calling(
        ("drop", {"table": long}), ("drop", {"table": "b"}), ("drop", {"table": "c"}), ("ask", {"question": "?"})
    )
    terminal = start([calls, "All answered"], "--tools", "waiting.py")
    terminal.press("Begin", ENTER)
    terminal.see(above="ask waits for your answer", below="Alt+A or /approve")
    assert "-the-end" in terminal.above
    terminal.press(ALT_R, "/deny keep b", ENTER, "draft", ALT_A)
    terminal.see(above="dropped c", editor="draft", below="/answer text")
    terminal.press("\x15", "/approve", ENTER)
    terminal.see(above="no call waits for your approval", editor="/approve")
    terminal.press("\x15", "/answer forty-two", ENTER)
    terminal.see(above="All answered", below="Enter send")
    assert (terminal.above.count("✗ drop"), "keep b" in terminal.above, "forty-two" in terminal.above) == (
        2,
        True,
        True,
    )


def test_an_approval_is_asked_again_after_reopening(start):
    arguments = ("--tools", "tools.py", "--ask", "ec*", "--session", "chat.jsonl")
    first = start([calling(("echo", {"text": "-once"}))], *arguments)
    first.press("Begin", ENTER)
    first.see(above="echo waits for your approval", below="ready")
    first.process.kill()
    first.process.wait()
    second = start(["Done now"], *arguments)
    second.see(above="echo waits for your approval", below="/approve")
    second.press("/approve", ENTER)
    second.see(above="Done now", below="Enter send")
    in_order(second.above, "✓ echo", "result-once", "Done now")


@pytest.mark.parametrize("reopened", [False, True])
def test_a_childs_call_is_approved_here(start, reopened):
    arguments = ("--tools", "waiting.py", "--session", "chat.jsonl")
    terminal = start([calling(("Agent", {"subagent_type": "clerk", "prompt": "Tidy"})), "Over"], *arguments)
    terminal.press("Begin", ENTER)
    terminal.see(above=": drop waits for your approval", below="ready")
    if reopened:
        terminal.press(CTRL_D)
        assert terminal.end() == 0
        terminal = start(["Over"], *arguments)
    terminal.see(above=": drop waits for your approval", below="/approve")
    terminal.press(ALT_A)
    terminal.see(above="Over", below="Enter send")
    assert "Child saw: dropped logs" in terminal.above
    terminal.press(CTRL_D)
    assert terminal.end() == 0


def test_an_earlier_message_is_edited_and_what_followed_it_leaves(start, tmp_path):
    terminal = start(["Answer A", "Answer B", "Answer C"], "--session", "chat.jsonl")
    terminal.press("first", ENTER, "second", ALT_ENTER)
    terminal.see(above="Answer B", below="ready")
    terminal.press("/edit 3", ENTER)
    terminal.see(above="up to 2 for your first", editor="/edit 3")
    terminal.press("\x15", "/edit", ENTER)
    terminal.see(editor="second", below="drop the 1 after it")
    terminal.press(ESCAPE)
    terminal.see(editor="", below="Enter send")
    terminal.press("/edit 2", ENTER, ", changed", ENTER)
    terminal.see(above="Answer C", editor="", below="ready")
    terminal.press(CTRL_D)
    assert terminal.end() == 0
    with midrun.Session(midrun.ScriptedModel([]), session_file=tmp_path / "chat.jsonl") as session:
        assert [message["content"][0]["text"] for message in session.messages] == ["first, changed", "Answer C"]


def test_each_message_lands_once_when_typing_races_with_the_runs(start):
    terminal = start([{"text": "ok then", "paceMs": 2}] * 80)
    sent = [f"<{number}>" for number in range(40)]
    for number, text in enumerate(sent):
        terminal.press(text, ALT_ENTER if number % 3 else ENTER)
        if number % 7 == 6:
            terminal.press(ALT_UP if number % 2 else ESCAPE + ESCAPE)
        if number % 4 == 3:
            terminal.wait(lambda text=text: text in terminal.text)
    terminal.press("<end>")
    terminal.wait(lambda: "<end>" in (terminal.editor or "") and "ready" in terminal.below)
    terminal.process.send_signal(signal.SIGTERM)
    assert terminal.end() == 0
    assert sorted(re.findall(r"<\d+>", terminal.text)) == sorted(sent)


def test_a_long_reply_goes_whole_to_the_scrollback_and_the_editor_stays_live(start):
    words = [f"w{number}" if number % 9 else f"漢字{number}" for number in range(3000)]
    terminal = start([{"text": " ".join(words), "hang": True}], columns=40, rows=12)
    terminal.press("Go", ENTER, "typed meanwhile")
    terminal.see(above="w2999", editor="typed meanwhile", below="replying")
    assert terminal.above.partition("Go\n")[2].split() == words
    assert "\x1b[?2004l" not in terminal.raw, "bracketed paste was turned off in between"
    assert "\x1b[?1049h" not in terminal.raw, "the alternate screen has no scrollback"


def test_new_lines_pastes_and_history(start):
    terminal = start(["Got it"])
    terminal.press(ENTER, "first", CTRL_J, "second", "\x1b[13;2u", paste("third\r\nfourth\r"), "fifth")
    written = "first\nsecond\nthird\nfourth\nfifth"
    terminal.see(editor=written)
    terminal.press(ENTER)
    terminal.see(above="Got it", editor="", below="ready")
    assert written.replace("\n", "\n  ") in terminal.above
    terminal.press(UP)
    terminal.see(editor=written)
    terminal.resize(60, 30)
    terminal.press("\x17", "\x01")
    terminal.see(editor="first\nsecond\nthird\nfourth\n")
    terminal.press("\x1f")
    terminal.see(editor=written)


def test_a_very_long_pasted_line_is_edited_at_both_ends_and_kept_whole(start):
    terminal, line = start([]), "0123456789" * 900
    terminal.press(paste(line), "<end>")
    terminal.wait(lambda: (terminal.editor or "").replace("\n", "").endswith("789<end>"))
    terminal.press("\x01", "<start>")
    terminal.wait(lambda: (terminal.editor or "").startswith("<start>012"))
    terminal.process.send_signal(signal.SIGTERM)
    assert terminal.end() == 0
    assert f"<start>{line}<end>" in terminal.raw


def test_a_refused_message_stays_in_the_editor_and_exit_prints_the_queue(start):
    terminal = start([HANG])
    terminal.press("Begin", ENTER)
    terminal.see(above="Thinking it over")
    terminal.press("/compact", ENTER)
    terminal.see(above="✗", editor="/compact")
    terminal.press("\x15", "kept one", ENTER, "kept two", ALT_ENTER, CTRL_D)
    assert terminal.end() == 0
    assert terminal.text.endswith("Not sent:\nkept one\nkept two")
    assert terminal.raw.rindex("\x1b[?2004l") > terminal.raw.rindex("\x1b[?2004h")


def test_a_full_queue_refuses_and_loses_nothing(start, tmp_path):
    with midrun.Session(midrun.ScriptedModel([]), session_file=tmp_path / "chat.jsonl") as session:
        for number in range(1000):
            session.follow_up(f"waiting {number}")
    terminal = start([HANG], "--session", "chat.jsonl")
    terminal.see(below="… 996 more")
    terminal.press("Begin", ENTER)
    terminal.see(above="Thinking it over")
    terminal.press("one too many", ENTER)
    terminal.see(above="1000", editor="one too many")


def test_ctrl_c_stops_then_clears_then_exits(start):
    terminal = start([HANG])
    terminal.press("Begin", ENTER)
    terminal.see(above="Thinking it over")
    terminal.press("queued", ENTER, CTRL_C)
    terminal.see(above="Stopped", editor="queued", below="ready")
    terminal.press("\x01", CTRL_D)
    terminal.see(editor="ueued")
    terminal.press(CTRL_C)
    terminal.see(editor="", below="Ctrl+C again to exit")
    terminal.press(UP)
    terminal.see(editor="ueued", below="Enter send")
    terminal.press(CTRL_C, CTRL_C)
    assert terminal.end() == 0


def test_a_killed_session_reopens_with_its_history_and_queue_and_continues(start):
    first = start(["First answer", WORK], "--tools", "tools.py", "--session", "chat.jsonl")
    first.press("First question", ENTER, "Second question", ALT_ENTER)
    first.see(above="half way")
    first.press("turn left", ENTER, "then report", ALT_ENTER)
    first.see(below="then report")
    first.process.kill()
    first.process.wait()

    second = start(["Turned", HANG], "--session", "chat.jsonl")
    second.see(above="✗ work", below="turn left\n  follow-up  then report")
    assert "/continue" in second.below
    second.press("/cont\t", ENTER)
    second.see(above="Thinking it over")
    in_order(second.above, "First question", "First answer", "Second question", "turn left", "Turned", "then report")
    second.press("tomorrow", ALT_ENTER, "/quit", ENTER)
    assert second.end() == 0
    assert " ".join(second.text.split()).endswith("with 1 message still queued")


def test_failures_and_retries_are_shown_once(start):
    replies = [{"status": 401, "error": "bad key"}, {"status": 503, "error": "overloaded"}]
    terminal = start(replies)
    terminal.press("Begin", ENTER)
    terminal.see(above="bad key", below="ready")
    assert "/continue" in terminal.below
    terminal.press("/continue", ENTER)
    terminal.see(above="Retry 1 of 3 in ", below="retrying in")
    terminal.press(ESCAPE)
    terminal.see(above="Stopped", below="ready")
    in_order(terminal.above, "bad key", "overloaded", "Retry")


def test_no_text_emits_control_codes(start, tmp_path):
    codes = "\x1b]0;title\x07\x1b[2J\x9b2J\x1bc\x08\x0e\x7f\x85"
    split = "a\x1b ]0;title \x07b"
    call = {"toolCalls": [{"name": "echo", "arguments": {"text": codes}}, {"name": f"x{codes}"}]}
    replies = [{"thinking": f"thought{codes}", "text": f"said{codes}{split}", **call}, {"status": 400, "error": codes}]
    with midrun.Session(midrun.ScriptedModel([f"old{codes}"]), session_file=tmp_path / "chat.jsonl") as session:
        session.prompt_sync(f"asked{codes}")
        session.follow_up(f"queued{codes}")
    terminal = start(replies, "--tools", "tools.py", "--session", "chat.jsonl")
    terminal.see(above="old␛]0;title␇", below="queued␛]0;title␇")
    terminal.press("Begin", ENTER)
    for source in ("thought", "said", "result", "printed", "child"):
        terminal.see(above=f"{source}␛]0;title␇", below="ready")
    terminal.press(ALT_UP)
    terminal.wait(lambda: "queued^[]0;title^G" in (terminal.editor or ""))
    terminal.process.send_signal(signal.SIGTERM)
    assert terminal.end() == 0
    assert "Not sent:\nqueued␛" in terminal.text
    own = r"\x1b\[(\?\d+[hl]|[\d;]*m|\d*[ABCD]|[JK])|[\r\n]|\x08(?!\x0e)"
    assert re.findall(r"[\x00-\x1f\x7f-\x9f].{0,8}", re.sub(own, "", terminal.raw)) == []


def test_keys_are_rebound_from_the_config_folder_and_listed(start, tmp_path):
    keys = {"app.message.followUp": ["ctrl+t", "ctrl+enter"], "app.interrupt": "f2", "app.session.tree": "ctrl+g"}
    (tmp_path / "midrun").mkdir()
    (tmp_path / "midrun/keybindings.json").write_text(json.dumps(keys, indent=1), "utf-8-sig", newline="\r\n")
    terminal = start([HANG], rows=50)
    terminal.see(above="app.session.tree")
    terminal.press("/hotkeys", ENTER, "Begin", ENTER)
    terminal.see(above="Thinking it over", below="Ctrl+T follow-up · F2 stop")
    assert re.search(r"Ctrl\+T, Ctrl\+Enter +Queue a follow-up \(app.message.followUp\)", terminal.above)
    assert "Ctrl+Q" not in terminal.above
    terminal.press("o", CTRL_Q, ALT_ENTER, "ne", "\x14", ESCAPE, ESCAPE, "two", "\x1b[27;5;13~")
    terminal.see(editor="", below="follow-up  one\n  follow-up  two")
    terminal.press("\x1bOQ")
    terminal.see(above="Stopped", editor="one\n\ntwo")


def test_mcp_servers_give_tools_and_one_that_fails_is_named(start, tmp_path):
    (tmp_path / "server.py").write_text(MCP_SERVER)
    for name, command in (("good", sys.executable), ("bad", "./missing")):
        servers = {"mcpServers": {name: {"command": command, "args": ["-IS", "server.py"]}}}
        (tmp_path / f"{name}.json").write_text(json.dumps(servers))
    good = start([{"toolCalls": [{"name": "mcp__good__greet"}]}, "Greeted"], "--mcp", "good.json")
    good.press("Begin", ENTER)
    good.see(above="Greeted")
    assert "hello from the server" in good.above
    bad = start(["On my own"], "--mcp", "bad.json")
    bad.press("Begin", ENTER)
    bad.see(above="./missing", below="ready")
    bad.see(above="On my own")


def test_a_malformed_mcp_server_is_refused_with_its_file(tmp_path):
    (tmp_path / "mcp.json").write_text('{"mcpServers": {"files": {"comand": "serve"}}}')
    with Terminal("--demo", "--mcp", "mcp.json", folder=tmp_path) as terminal:
        assert terminal.end() == 1
        assert terminal.text == "midrun: mcp.json: mcpServers.files: unknown field `comand`"


def test_the_demo_says_that_it_is_scripted_and_its_commands_work(start):
    terminal = start(None, "--demo", "--system-prompt", "Be brief")
    assert "scripted" in terminal.above
    terminal.press("first", ENTER)
    terminal.see(above='search query="first"', below="running tools")
    terminal.press(ESCAPE)
    terminal.see(below="ready")
    terminal.press("/compact", ENTER)
    terminal.see(above="Compacted the conversation", below="ready")
    terminal.press("/help", ENTER, "/thinking high", ENTER, "/new", ENTER)
    terminal.see(above="A new conversation", below="↑0 ↓0 tokens · 0% of 32k · thinking high")
    assert "/hotkeys" in terminal.above
    terminal.press('/model {"replies": ["Another model"]}', ENTER, "/new is no command here", ENTER)
    terminal.see(above="Another model")
    assert "scripted-demo" not in terminal.below


def test_a_key_inside_the_model_is_never_shown(start, tmp_path):
    endpoint = json.dumps({"api": "openai-completions", "baseUrl": "http://127.0.0.1:1", "id": "m", "apiKey": "sesame"})
    terminal = start(None, env={"MIDRUN_MODEL": endpoint})
    terminal.press("/model", ENTER)
    terminal.see(above="The model is")
    assert "sesame" not in terminal.raw
    # An env file keeps the quotes that a shell would remove.
    with Terminal(folder=tmp_path, env={"MIDRUN_MODEL": f"'{endpoint}'"}) as refused:
        assert refused.end() == 1
        assert "no quotes around it" in " ".join(refused.text.split()) and "sesame" not in refused.raw
