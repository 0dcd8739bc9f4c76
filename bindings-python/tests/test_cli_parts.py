"""The parts of the terminal client that need no terminal."""

import json
import random
import subprocess
import sys

import pytest
from midrun.cli import main
from midrun.cli.files import load_tools
from midrun.cli.keymap import Keymap
from midrun.cli.keys import Key
from midrun.cli.transcript import Transcript
from prompt_toolkit.input.vt100_parser import Vt100Parser
from prompt_toolkit.utils import get_cwidth


@pytest.fixture
def refusal(tmp_path, monkeypatch, capsys):
    """Runs the command, which must fail, and gives what it said."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    monkeypatch.delenv("MIDRUN_MODEL", raising=False)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["midrun", *arguments])
        assert main() == 1
        return capsys.readouterr().err

    return run


def test_importing_midrun_imports_no_client():
    check = "import sys, midrun; assert not {'midrun.cli', 'prompt_toolkit'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True)


def test_a_missing_extra_is_named():
    hidden = "import sys; sys.modules['prompt_toolkit'] = None; import midrun.cli; sys.exit(midrun.cli.main())"
    ended = subprocess.run([sys.executable, "-c", hidden, "--demo"], capture_output=True, text=True)
    assert ended.returncode == 1
    assert ended.stderr == "midrun: the terminal client needs the cli extra: pip install 'midrun[cli]'\n"


def test_it_needs_a_model_and_a_terminal(refusal):
    assert "--demo" in refusal()
    assert "must be a terminal" in refusal("--demo")


@pytest.mark.parametrize(
    ("option", "content", "cause"),
    [
        ("--keybindings", None, "No such file"),
        ("--keybindings", '{\n"app.exit": }', "line 2"),
        ("--keybindings", "[]", "expected a JSON object"),
        ("--keybindings", '{"app.message.followup": "f2"}', "did you mean 'app.message.followUp'"),
        ("--keybindings", '{"send": "f2"}', "unknown action 'send'"),
        ("--keybindings", '{"app.exit": 3}', "app.exit: expected a key"),
        ("--keybindings", '{"app.exit": "hyper+x"}', "'hyper'"),
        ("--keybindings", '{"app.exit": "ctrl+"}', "names no key"),
        ("--keybindings", '{"app.exit": ""}', "names no key"),
        ("--keybindings", '{"app.clear": "ctrl+m", "app.interrupt": "enter"}', "both app.clear and app.interrupt"),
        ("--mcp", '{"servers": {}}', "mcpServers"),
        ("--tools", None, "no such file"),
        ("--tools", "import os\n", "no public function"),
        ("--tools", "def f(:\n", "SyntaxError"),
        ("--tools", "\nraise ValueError('a\\x1b[2J')\n", "line 2: ValueError: a␛[2J"),
    ],
)
def test_a_bad_file_is_named_with_the_cause(refusal, tmp_path, option, content, cause):
    if content is not None:
        (tmp_path / "given").write_text(content)
    said = refusal("--demo", option, "given")
    assert said.startswith("midrun: given: ")
    assert cause in said


def test_a_tools_file_offers_its_own_public_functions_or_its_list(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    source = (
        "from shutil import rmtree\nimport midrun\n"
        "def plain(): ...\ndef _private(): ...\ndef inner(): ...\nalias = plain\n"
        "outer = midrun.tool(inner, name='outer')\n"
    )
    path = tmp_path / "json.py"
    path.write_text(source, "utf-8-sig", newline="\r\n")
    plain, outer = load_tools(path).tools
    assert (plain.__name__, outer.name) == ("plain", "outer")
    path.write_text(f"{source}tools = [_private]\n")
    assert [tool.__name__ for tool in load_tools(path).tools] == ["_private"]


@pytest.mark.parametrize(
    ("written", "sent"),
    [
        ("alt+enter", "\x1b\r"),
        ("Return", "\r"),
        ("esc", "\x1b"),
        ("ctrl+]", "\x1d"),
        ("alt+ctrl+x", "\x1b\x18"),
        ("alt+shift+t", "\x1bT"),
        ("alt++", "\x1b+"),
        ("shift+tab", "\x1b[Z"),
        ("pageUp", "\x1b[5~"),
        ("ctrl+shift+up", "\x1b[1;6A"),
        ("f1", "\x1bOP"),
        ("alt+f5", "\x1b[15;3~"),
        ("ctrl+shift+x", "\x1b[120;6u"),
        ("super+k", "\x1b[107;9u"),
        ("ctrl+1", "\x1b[27;5;49~"),
    ],
)
def test_a_key_matches_what_terminals_send(written, sent):
    expected, received = Key.parse(written).presses(), []
    Vt100Parser(lambda press: received.append(press.key)).feed_and_flush(sent)
    assert tuple(received) == expected


def test_a_chosen_key_leaves_its_default_action_and_an_empty_list_unbinds(tmp_path):
    path = tmp_path / "keys.json"
    path.write_text(json.dumps({"$schema": "", "tui.input.newLine": "alt+enter", "app.interrupt": []}))
    keymap = Keymap(path)
    assert list(map(str, keymap.keys["app.message.followUp"])) == ["Ctrl+Q"]
    assert keymap.keys["app.interrupt"] == keymap.warnings == []


@pytest.mark.parametrize(
    ("system", "release", "shown"),
    [("linux", "6.8.0", "Alt+Enter"), ("linux", "5.15.1-microsoft-standard-WSL2", "Ctrl+Q"), ("win32", "11", "Ctrl+Q")],
)
def test_windows_and_wsl_show_ctrl_q(monkeypatch, system, release, shown):
    monkeypatch.setattr("sys.platform", system)
    monkeypatch.setattr("platform.release", lambda: release)
    assert Keymap().hint("app.message.followUp", "follow-up") == f"{shown} follow-up"


def streamed(pieces, width):
    transcript, rows = Transcript(lambda: width), []
    for piece in pieces:
        transcript.show({"type": "message_update", "assistantMessageEvent": {"type": "text_delta", "delta": piece}})
        rows += transcript.take()
        # All that a delta builds on, so its cost cannot grow with the reply.
        assert sum(len(text) for row in transcript.tail() for _, text in row) <= 4 * width
    return ["".join(text for _, text in row) for row in rows + transcript.tail()]


def test_rows_are_the_same_and_harmless_however_a_reply_is_split():
    chance = random.Random(1)
    parts = ["word", " ", " ", "\n", "\r\n", "\t", "漢", "x" * 30, "\u0301" * 50, "\x1b[31m", "\x1b]52;c;\x07", "\x9b"]
    for _ in range(60):
        text, width = "".join(chance.choices(parts, k=40)), chance.randint(2, 30)
        rows = streamed([text], width)
        assert streamed(text, width) == rows
        assert all(row.isprintable() and sum(map(get_cwidth, row)) <= width for row in rows)
        assert "".join(rows).count("x") == text.count("x")
