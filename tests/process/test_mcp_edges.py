"""The mcpServers option, and servers that misbehave."""

import json
import re
import socket
import sys
from pathlib import Path

import pytest
from dialects import text_of
from model_server import Handler
from rig import call, is_running
from subject import poll

SECRET = "planted-0123456789"


def odd(**behaviour):
    script = Path(__file__).with_name("servers") / "odd_server.py"
    return {"command": sys.executable, "args": ["-S", str(script), json.dumps(behaviour, default=str)]}


def result_of(rig, client, tool="mcp__s__facts", **arguments):
    rig.provider.replies.append({"calls": [call(tool, str(len(rig.provider.bodies)), **arguments)]})
    assert "error" not in client.run()
    return client.messages("toolResult")[-1]


def facts_of(rig, client, tool="mcp__s__facts"):
    return json.loads(text_of(result_of(rig, client, tool)["content"]))


def connect_error(rig, server):
    error = rig.start(mcpServers={"s": server}).run()["error"]
    assert error["code"] == "mcp" and error["message"].startswith('MCP server "s": ')
    assert not rig.provider.bodies
    return error["message"]


def wait_until_gone(path):
    pids = json.loads(path.read_text())
    poll(lambda: not any(map(is_running, pids)), "the server and its child to end")


def test_servers_start_at_the_first_run_and_side_by_side(rig):
    a, b = rig.folder / "a", rig.folder / "b"
    servers = {"a": odd(pids=a, after=b), "b": odd(pids=b, after=a)}
    idle = rig.start(mcpServers=servers)
    idle.ask("get_state")
    idle.close()
    assert not a.exists()
    rig.start(mcpServers=servers).run()
    assert list(rig.provider.tools()) == ["mcp__a__facts", "mcp__b__facts"]


def test_entries_of_other_programs_are_understood(rig):
    servers = {
        "a": odd(tools=["x", "y"]) | {"type": "stdio", "autoApprove": [], "timeout": 60, "disabledTools": ["y"]},
        "b": odd(tools=["x", "y"]) | {"description": "B", "env": None, "includeTools": ["y"]},
        "c": {"type": "sse", "disabled": True},
        "d": {"command": "missing", "enabled": False},
    }
    rig.start(mcpServers=servers).run()
    assert list(rig.provider.tools()) == ["mcp__a__x", "mcp__b__y"]


@pytest.mark.parametrize(
    ("server", "cause"),
    [
        ({}, "either a command or a url"),
        ({"command": "x", "url": "http://127.0.0.1"}, "either a command or a url"),
        ({"command": "x", "arg": []}, "unknown field `arg`"),
        ({"command": "x", "type": "http"}, "stdio"),
        ({"url": "http://127.0.0.1", "type": "sse"}, "not supported"),
        ({"url": f"127.0.0.1/{SECRET}"}, "http or https"),
        ({"url": "http://127.0.0.1", "headers": {"X-Key": f"{SECRET}\nmore"}}, "headers.X-Key"),
        ({"url": "http://127.0.0.1", "headers": {f"X-Key: {SECRET}": ""}}, "a name"),
        ({"url": "http://127.0.0.1", "headers": f"X-Key: {SECRET}"}, "values are strings"),
        ({"command": "x", "env": [f"TOKEN={SECRET}"]}, "values are strings"),
        ({"command": "x", "env": {"TOKEN": "${NOT_SET}"}}, "NOT_SET is not set"),
    ],
)
def test_a_bad_entry_is_refused_at_the_start(rig, server, cause):
    said = rig.failure("--config", rig.config(mcpServers={"s": server}))
    assert cause in said and "invalid_options" in said and SECRET not in said


def test_a_server_gets_its_own_settings_and_no_provider_key(rig):
    server = odd() | {"cwd": str(rig.folder), "env": {"PORT": 80, "A": "<${env:GIVEN}> ${ $x"}}
    server["args"].append("$HOME; *")
    facts = facts_of(rig, rig.start(mcpServers={"s": server}, env={"OPENAI_API_KEY": SECRET, "GIVEN": "${PATH}"}))
    assert facts["env"].keys() - {"LC_CTYPE"} == {"PATH", "PORT", "A"}
    assert (facts["env"]["PORT"], facts["env"]["A"]) == ("80", "<${PATH}> ${ $x")
    assert (facts["cwd"], facts["args"], facts["blocked"]) == (str(rig.folder), ["$HOME; *"], [])


def test_names_are_safe_and_distinct_and_reach_their_tools(rig):
    names = ["a.b", "a_b", "a/b", "größe", "x" * 80 + "1", "x" * 80 + "2", "t__u"]
    client = rig.start(mcpServers={"s": odd(tools=names), "s__t": odd(tools=["u"]), "z é" * 30: odd(tools=["v"])})
    client.run()
    offered = list(rig.provider.tools())
    assert all(re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", name) for name in offered)
    assert offered[:2] == ["mcp__s__a_b", "mcp__s__a_b_2"] and offered[-1].endswith("__v")
    assert [facts_of(rig, client, name)["name"] for name in offered] == [*names, "u", "v"]


def test_a_bad_tool_costs_only_itself(rig):
    either = {"type": "object", "anyOf": [{"required": ["a"]}, {"required": ["b"]}]}
    tools = [
        {"name": "bad", "inputSchema": {"type": "object", "properties": {"a": {"type": "text"}}}},
        {"name": "worse", "inputSchema": "none"},
        {"inputSchema": {}},
        {"name": "bare"},
        {"name": "either", "inputSchema": either},
    ]
    client = rig.start(mcpServers={"s": odd(tools=tools)})
    assert result_of(rig, client, "mcp__s__either")["isError"]
    assert not result_of(rig, client, "mcp__s__either", b=1)["isError"]
    plain = {"type": "object", "properties": {}}
    offered = {name: tool["parameters"] for name, tool in rig.provider.tools().items()}
    assert offered == {"mcp__s__bare": plain, "mcp__s__either": plain}
    bad, worse, nameless = (event["error"] for event in client.of("extension_error"))
    assert "mcp__s__bad" in bad and "mcp__s__worse" in worse and "without a name" in nameless


def test_a_list_that_never_ends(rig):
    assert "more than 1000 pages" in connect_error(rig, odd(endless=True))
    rig.start(mcpServers={"s": odd(cursor="again")}).run()
    assert list(rig.provider.tools()) == ["mcp__s__facts"]


def test_a_server_that_only_knows_discovery(rig):
    assert facts_of(rig, rig.start(mcpServers={"s": odd(discovery=True)}))["name"] == "facts"


def test_each_kind_of_answer(rig):
    client = rig.start(mcpServers={"s": odd() | {"env": {"TOKEN": SECRET}}}, limits={"replyBytes": 50_000})

    def shown(**arguments):
        result = result_of(rig, client, **arguments)
        return result["isError"], text_of(result["content"])

    def holding(block, **rest):
        return shown(answer={"result": {"content": [block], **rest}})

    assert shown(answer={"result": {"content": [], "structuredContent": {"n": 1}}}) == (False, '{"n":1}')
    assert holding({"type": "resource", "resource": {"uri": "memo:1", "text": "hi"}}) == (False, "memo:1:\nhi")
    assert holding({"type": "image", "data": "AAAA", "mimeType": "image/bmp"}) == (False, "[image/bmp data, not shown]")
    assert holding({"type": "new", "n": 1}) == (False, '{"type":"new","n":1}')
    assert holding({"type": "text", "text": SECRET}, isError=True) == (True, "[redacted]")
    refusal = {"error": {"code": -32602, "message": f"no {SECRET}"}}
    assert shown(answer=refusal) == (True, 'MCP server "s": no [redacted] (error -32602)')
    assert shown(raw='"result":{"content":[{"type":"text","text":"\\ud83d \xe9"}]}') == (False, "\ufffd \ufffd")
    for raw in ('"result":NaN', '"result":' + "[" * 200 + "]" * 200, '"result":null', '"error":"no"'):
        assert shown(raw=raw)[0]
    assert "limits.replyBytes" in shown(size=60_000)[1]
    assert shown(size=3) == (False, "xxx")


def test_a_death_is_an_error_result_though_a_child_holds_the_pipes(rig):
    pids = rig.folder / "pids"
    client = rig.start(mcpServers={"s": odd(child=True, pids=pids) | {"env": {"TOKEN": SECRET}}})
    died = result_of(rig, client, die=True)
    assert died["isError"] and text_of(died["content"]).endswith("cannot go on with [redacted]")
    wait_until_gone(pids)
    assert facts_of(rig, client)["name"] == "facts"
    client.close()


def test_a_failure_to_connect_names_its_cause(rig):
    assert "cannot start `no-such-program`" in connect_error(rig, {"command": "no-such-program"})
    assert "nowhere" in connect_error(rig, odd() | {"cwd": str(rig.folder / "nowhere")})
    crash = {"command": "sh", "args": ["-c", "echo bad $TOKEN >&2; exit 3"], "env": {"TOKEN": SECRET}}
    assert connect_error(rig, crash).endswith("it ended (exit status: 3); its last output: bad [redacted]")
    assert "within 50 ms" in connect_error(rig, {"command": "sleep", "args": ["60"], "connectTimeoutMs": 50})
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        said = connect_error(rig, {"url": f"http://127.0.0.1:{unheard.getsockname()[1]}/{SECRET}"})
    assert "refused" in said and SECRET not in said


@pytest.mark.parametrize(
    ("status", "kind", "cause"),
    [
        (200, "text/html", "text/html, not MCP"),
        (200, "application/json", "malformed"),
        (404, "text/html", "HTTP 404"),
        (307, "text/plain", "HTTP 307"),
    ],
)
def test_a_url_that_is_no_mcp_server_and_echoes_the_key(rig, status, kind, cause):
    class Echo(Handler):
        def do_POST(self):
            self.read_body()
            body = self.headers["X-Key"].encode() * 300
            self.send_response(status)
            for name, value in {"Content-Type": kind, "Content-Length": len(body), "Location": "/next"}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

    rig.serve().RequestHandlerClass = Echo
    said = connect_error(rig, {"url": rig.provider.base_url, "headers": {"X-Key": SECRET}})
    assert cause in said and SECRET[:3] not in said


def test_a_prompt_outlives_a_failure_to_connect(rig):
    folder = rig.folder / "later"
    client = rig.start(mcpServers={"s": odd() | {"cwd": str(folder)}})
    assert client.run("first")["error"]["code"] == "mcp"
    assert [message.get("stopReason") for message in client.messages()] == [None, "error"]
    folder.mkdir()
    client.ask("continue")
    assert "error" not in client.settled()
    assert (rig.provider.texts(), list(rig.provider.tools())) == (["first"], ["mcp__s__facts"])


def test_abort_ends_a_server_that_is_still_starting(rig):
    pids = rig.folder / "pids"
    client = rig.start(mcpServers={"s": odd(child=True, pids=pids, after=rig.folder / "never")})
    client.ask("prompt", message="go")
    poll(pids.exists, "the server")
    client.ask("abort")
    assert client.settled()["aborted"]
    wait_until_gone(pids)


@pytest.mark.parametrize("stubborn", [False, True])
def test_close_leaves_no_process(rig, stubborn):
    pids = rig.folder / "pids"
    client = rig.start(mcpServers={"s": odd(child=True, pids=pids, stubborn=stubborn)})
    client.run()
    assert all(map(is_running, json.loads(pids.read_text())))
    client.close()
    wait_until_gone(pids)
    assert (rig.folder / "pids.ended").exists() != stubborn
