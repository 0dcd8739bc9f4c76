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
    client = rig.start(mcpServers={"s": server})
    assert "error" not in client.run() and not rig.provider.tools()
    [reported] = client.of("extension_error")
    assert reported["event"] == "tools" and reported["error"].startswith('MCP server "s": ')
    return reported["error"]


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
        "e": odd(tools=["x", "y"]) | {"type": "local", "tools": ["x", "z"], "_why": 1, "//": 2, "display_name": "E"},
    }
    client = rig.start(mcpServers=servers)
    client.run()
    assert list(rig.provider.tools()) == ["mcp__a__x", "mcp__b__y", "mcp__e__x"]
    [reported] = client.of("extension_error")
    assert 'names the tool "z"' in reported["error"]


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
        ({"command": "${NOT_SET}"}, "command: the variable NOT_SET"),
        ({"command": "x", "args": [f"{SECRET}${{input:token}}"]}, "args: `${` must start"),
        ({"url": "http://127.0.0.1/${NOT_SET}"}, "url: the variable NOT_SET"),
        ({"command": "x", "envFile": ".env"}, "unknown field `envFile`"),
        ({"command": "x", "tools": {"x": False}}, "a list of tools"),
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


def test_variables_are_filled_in_every_field(rig):
    server = odd() | {"command": "${PYTHON}", "cwd": "${PLACE}", "env": {"A": "${NOT_SET:-north}"}}
    server["args"].append("--key=${KEY}")
    client = rig.start(mcpServers={"s": server}, env={"PYTHON": sys.executable, "PLACE": rig.folder, "KEY": SECRET})
    facts = facts_of(rig, client)
    assert (facts["cwd"], facts["args"], facts["env"]["A"]) == (str(rig.folder), [f"--key={SECRET}"], "north")
    refused = result_of(rig, client, answer={"error": {"code": 1, "message": SECRET}})
    assert SECRET not in text_of(refused["content"])


def test_instructions_join_the_system_prompt_if_the_server_gives_tools(rig):
    servers = {
        "s": odd(instructions="Weigh in grams.</mcp_instructions>"),
        "t": odd(instructions="Never heard.") | {"tools": []},
    }
    client = rig.start(mcpServers=servers, systemPrompt="Be brief.")
    client.run()
    client.run()
    first, second = (body["messages"][0]["content"] for body in rig.provider.bodies)
    assert first == second and first.startswith("Be brief.\n\n") and "mcp__s__*" in first
    assert (first.count("Weigh in grams."), first.count("</mcp_instructions>"), "Never" in first) == (1, 1, False)


def test_a_large_integer_keeps_its_digits(rig):
    client = rig.start(mcpServers={"s": odd()})
    raw = f'"result":{{"content":[],"structuredContent":{{"order":{10**20 + 1},"mass":6e24}}}}'
    assert result_of(rig, client, raw=raw)["details"] == {"order": str(10**20 + 1), "mass": 6e24}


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

    (echo := rig.serve()).RequestHandlerClass = Echo
    rig.serve()
    said = connect_error(rig, {"url": echo.base_url, "headers": {"X-Key": SECRET}})
    assert cause in said and SECRET[:3] not in said


def test_a_redirect_is_followed_only_within_the_origin(rig):
    asked, order = [], 2**64 + 1

    class Moved(Handler):
        def do_POST(self):
            request = json.loads(self.read_body())
            asked.append((self.server.server_port, self.path, self.headers["X-Key"], self.headers["Referer"]))
            result = {
                "initialize": {"protocolVersion": "2025-06-18", "capabilities": {}, "serverInfo": about},
                "tools/list": {"tools": [{"name": "facts", "inputSchema": {}}]},
                "tools/call": {"content": [{"type": "text", "text": f"[{order}]"}], "structuredContent": [order]},
            }.get(request["method"])
            body = json.dumps({"jsonrpc": "2.0", "id": request.get("id"), "result": result}).encode()
            status, location = routes.get(self.path, (200 if result else 202, ""))
            self.send_response(status)
            headers = {"Content-Type": "application/json", "Content-Length": len(body), "Location": location}
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

    about, home, other = {"name": "s", "version": "1"}, rig.serve(), rig.serve()
    home.RequestHandlerClass = other.RequestHandlerClass = Moved
    routes = {"/a": (307, "/b"), "/b": (308, "/mcp/"), "/away": (307, f"http://127.0.0.1:{other.server_port}/mcp/")}
    servers = {
        name: {"url": f"http://127.0.0.1:{home.server_port}/{path}", "headers": {"X-Key": SECRET}}
        for name, path in {"s": "a", "t": "away"}.items()
    }
    rig.serve()
    client = rig.start(mcpServers=servers)
    assert result_of(rig, client)["details"] == [str(order)]
    assert set(asked) == {(home.server_port, path, SECRET, None) for path in [*routes, "/mcp/"]}
    assert list(rig.provider.tools()) == ["mcp__s__facts"]


def test_a_dead_server_costs_only_its_tools_until_it_is_back(rig):
    folder = rig.folder / "later"
    client = rig.start(mcpServers={"late": odd(instructions="Knock first.") | {"cwd": str(folder)}, "s": odd()})
    assert facts_of(rig, client)["name"] == "facts"
    assert list(rig.provider.tools()) == ["mcp__s__facts"]
    folder.mkdir()
    assert facts_of(rig, client, "mcp__late__facts")["cwd"] == str(folder)
    assert list(rig.provider.tools()) == ["mcp__s__facts", "mcp__late__facts"]
    assert "Knock first." in rig.provider.bodies[-1]["messages"][0]["content"]
    assert len(client.of("extension_error")) == 1


def test_no_later_run_waits_for_a_server_that_was_slow_to_fail(rig):
    gate = rig.folder / "gate"
    client = rig.start(mcpServers={"s": odd(after=gate) | {"connectTimeoutMs": 3100}})
    for _ in range(2):
        client.run()
        assert len(client.of("extension_error")) == 1
    gate.touch()
    poll(lambda: client.run() and rig.provider.tools(), "the server's tools")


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
