"""Servers built with the official Python SDK, over each transport."""

import json
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from dialects import text_of
from rig import IMAGE, PNG, call
from subject import poll

SERVERS = Path(__file__).with_name("servers")


def stdio(script, *arguments):
    return {"command": sys.executable, "args": [str(SERVERS / script), *map(str, arguments)]}


@contextmanager
def http(folder, mode):
    with subprocess.Popen([sys.executable, SERVERS / "sdk_server.py", folder, mode], stdout=subprocess.PIPE) as server:
        try:
            url = f"http://127.0.0.1:{int(server.stdout.readline())}/mcp"
            yield {"type": "http", "url": url, "headers": {"Authorization": "Bearer right-token"}}
        finally:
            server.kill()


def results_of(client, provider, *calls):
    provider.replies.append({"calls": calls})
    assert "error" not in client.run()
    return client.messages("toolResult")[-len(calls) :]


@pytest.mark.parametrize("transport", ["stdio", "http", "json"])
def test_a_server_from_its_first_call_to_its_death(rig, transport):
    """One test for each transport, because the SDK is slow to start."""
    over_stdio, provider = transport == "stdio", rig.serve()
    server = stdio("sdk_server.py", rig.folder) if over_stdio else rig.stack.enter_context(http(rig.folder, transport))
    client = rig.start(mcpServers={"s": server})

    moved, misfit, media, failed, counted = results_of(
        client,
        provider,
        call("mcp__s__move", "a", point={"x": 1, "y": 2}),
        call("mcp__s__move", "b", point={"x": "one", "y": 2}),
        call("mcp__s__media", "c", png=PNG),
        call("mcp__s__fail", "d", why="no such row"),
        call("mcp__s__count", "e", to=20),
    )
    assert provider.tools()["mcp__s__move"]["description"] == "Moves a point."
    assert json.loads(text_of(moved["content"])) == moved["details"] == {"x": 2, "y": 3}
    assert misfit["isError"] and "/point/x" in text_of(misfit["content"])
    assert [block.get("text", block) for block in media["content"]] == [
        "a picture",
        IMAGE,
        "[audio/wav data, not shown]",
    ]
    assert failed["isError"] and "no such row" in text_of(failed["content"])
    assert text_of(counted["content"]) == "counted"
    if transport != "json":  # a plain JSON answer has no room for progress
        updates = [event["partialResult"] for event in client.of("tool_execution_update")]
        assert [text_of(update["content"]) for update in updates] == [*(f"{n}/20" for n in range(1, 20)), "last"]
        assert updates[0]["details"] == {"progress": 1, "total": 20}

    provider.replies.append({"calls": [call("mcp__s__wait", "f", name="f")]})
    client.ask("prompt", message="wait")
    poll((rig.folder / "f-started").exists, "the call")
    client.ask("abort")
    assert client.settled()["aborted"]
    poll((rig.folder / "f-cancelled").exists, "the server to hear of the abort")
    assert client.messages("toolResult")[-1]["isError"]

    [died] = results_of(client, provider, call("mcp__s__die", "g"))
    assert died["isError"] and 'MCP server "s"' in text_of(died["content"])
    [later] = results_of(client, provider, call("mcp__s__count", "h", to=0))
    if over_stdio:
        assert "exit status: 7" in text_of(died["content"]) and "out of luck" in text_of(died["content"])
        assert text_of(later["content"]) == "counted"
    else:
        assert later["isError"] and "refused" in text_of(later["content"])
    client.close()
    assert client.stderr.read_text() == ""


def test_http_credentials_stay_private_and_close_ends_the_session(rig):
    server = rig.stack.enter_context(http(rig.folder, "http"))
    refused = rig.start(mcpServers={"s": server | {"headers": {"Authorization": "Bearer wrong-token"}}})
    refused.run()
    [reported] = refused.of("extension_error")
    assert "401" in reported["error"]
    assert "wrong-token" not in json.dumps(refused.events)

    server["headers"] = {"Authorization": "Bearer ${SAMPLE_TOKEN}"}
    client = rig.start(mcpServers={"s": server}, env={"SAMPLE_TOKEN": "right-token"})
    assert "error" not in client.run()
    client.close()
    assert (rig.folder / "session-ended").exists()


def test_a_paged_list_is_read_whole(rig):
    rig.start(mcpServers={"s": stdio("sdk_paged_server.py")}).run()
    assert list(rig.provider.tools()) == [f"mcp__s__t{number}" for number in range(7)]
