"""The manual's FastAPI server, as two workers on one database."""

import contextlib
import json
import os
import re
import subprocess
import sys
import urllib.error
import urllib.request

import pytest
from rig import HERE
from servers import free_port, wait_until

SOURCE = re.search(r"```python\n(.*?)```", (HERE.parents[1] / "docs/server.md").read_text(), re.DOTALL)[1]
SCRIPTS = [[{"toolCalls": [{"name": "refund", "arguments": {"order": "A1"}}]}], ["Refunded."]]


def send(port, path, body=None, tenant="acme"):
    headers = {"tenant": tenant, "content-type": "application/json"}
    data = None if body is None else json.dumps(body).encode()
    request = urllib.request.Request(f"http://127.0.0.1:{port}{path}", data, headers)
    return urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=60)


@contextlib.contextmanager
def server(folder, url, replies):
    port, variables = free_port(), {"DATABASE_URL": url, "MIDRUN_MODEL": json.dumps({"replies": replies})}
    command = [sys.executable, "-m", "uvicorn", "app:app", f"--port={port}", "--timeout-graceful-shutdown=1"]

    def is_up():
        with contextlib.suppress(OSError):
            return send(port, "/openapi.json").read()

    with subprocess.Popen(command, cwd=folder, env=os.environ | variables) as process:
        try:
            wait_until(is_up, "uvicorn did not start")
            yield port
        finally:
            process.terminate()


def test_one_worker_asks_and_another_approves(postgres, tmp_path):
    (tmp_path / "app.py").write_text(SOURCE)
    url = postgres.url(postgres.new_database())
    with server(tmp_path, url, SCRIPTS[0]) as first, server(tmp_path, url, SCRIPTS[1]) as second:
        with send(second, "/chats/c1/events") as stream:
            events = (json.loads(line[6:]) for line in stream if line.strip())
            assert next(events)["type"] == "snapshot"
            assert json.load(send(first, "/chats/c1/messages", {"text": "Refund A1", "key": "k1"})) == "started"
            [call] = next(event for event in events if event["type"] == "agent_settled")["pendingCalls"]
            assert json.load(send(second, f"/chats/c1/calls/{call['toolCallId']}?approve=true", {})) == "Refunded."
            ended = next(event for event in events if event["type"] == "tool_execution_end")
            assert ended["result"]["content"][0]["text"] == "Refunded A1 for acme"
        with pytest.raises(urllib.error.HTTPError, match="404"):
            send(first, "/chats/c1/events", tenant="other")
