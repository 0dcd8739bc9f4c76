import contextlib
import contextvars
import json
import pickle
import select
import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import midrun
import pytest
from helpers import fails, scripted
from midrun._channel import ROOT, Channel
from midrun._spelling import to_core


def endpoint(port, **more):
    return {
        "api": "openai-completions",
        "base_url": f"http://127.0.0.1:{port}/v1",
        "id": "m",
        "api_key": "test-key",
        **more,
    }


@contextlib.contextmanager
def error_page():
    class Page(BaseHTTPRequestHandler):
        def do_POST(self):
            server.seen.append((self.headers, json.loads(self.rfile.read(int(self.headers["Content-Length"])))))
            self.send_error(404, "No such page")

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Page) as server:
        server.seen = []
        threading.Thread(target=server.handle_request, daemon=True).start()
        yield server


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"sytem_prompt": "x"}, "`sytem_prompt`.*`system_prompt`"),
        ({"retry": {"max_retries": "many"}}, "retry.max_retries"),
        ({"retry": {"maxRetries": "many"}}, "retry.maxRetries"),
        ({"stream_idle_timeout_ms": 0}, "stream_idle_timeout_ms must"),
        ({"steering_mode": "allAtOnce"}, "steering_mode.*allAtOnce"),
        ({"system_prompt": object()}, "not plain data"),
        ({"system_prompt": "x", "systemPrompt": "y"}, "systemPrompt and system_prompt are the same"),
        ({"supervisor": "boss"}, "supervisor"),
    ],
)
def test_a_bad_option_is_named_as_it_was_written(options, cause):
    with fails("invalid_options", cause) as caught:
        scripted(**options)
    assert isinstance(caught.value, ValueError)


def test_a_bad_model_is_named(monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    monkeypatch.delenv("MIDRUN_MODEL", raising=False)
    with fails("unknown_provider", "nowhere"):
        midrun.Session(model="nowhere/model")
    with fails("missing_key", "OPENAI_API_KEY"):
        midrun.Session(model="openai/gpt-5")
    with fails("invalid_options", "MIDRUN_MODEL"):
        midrun.Session()
    with fails("invalid_options", "base_url"):
        midrun.Session(model={"api": "openai-completions", "id": "m"})
    with fails("invalid_options", "tool_cals"):
        midrun.ScriptedModel([{"tool_cals": []}])


def test_a_refused_connection():
    with socket.create_server(("127.0.0.1", 0)) as closed:
        port = closed.getsockname()[1]
    with fails("connection", "refused") as caught:
        midrun.Session(model=endpoint(port), retry={"max_retries": 0}).prompt_sync("go")
    assert isinstance(caught.value, midrun.ModelError)
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (str(copy), copy.code, copy.outcome.stop_reason) == (str(caught.value), "connection", "error")


def test_an_html_page_and_the_names_that_stay_as_they_are():
    with error_page() as server, fails("provider", "404"):
        model = endpoint(server.server_port, headers={"x_my_name": "1"}, extra_body={"top_k": {"inner_key": 1}})
        midrun.Session(model=model).prompt_sync("go")
    headers, body = server.seen[0]
    assert (headers["x_my_name"], body["top_k"]) == ("1", {"inner_key": 1})
    servers = {"my_files": {"env": {"my_key": "1"}}}
    assert to_core({"mcp_servers": servers}, {}) == {"mcpServers": servers}


def test_a_key_and_headers_come_from_functions_in_the_callers_context():
    async def headers():
        return {"x_tenant": tenant.get()}

    tenant = contextvars.ContextVar("tenant")
    with error_page() as server, fails("provider", "404"):
        session = midrun.Session(endpoint(server.server_port, api_key=lambda: f"key-{tenant.get()}", headers=headers))
        tenant.set("a")
        session.prompt_sync("go")
    sent, _ = server.seen[0]
    assert (sent["authorization"], sent["x_tenant"]) == ("Bearer key-a", "a")


def test_a_key_function_that_fails_sends_nothing():
    def key():
        raise PermissionError("the vault is sealed")

    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
        with fails("authentication", "the vault is sealed") as caught:
            midrun.Session(endpoint(port, api_key=key)).prompt_sync("go")
        assert isinstance(caught.value.__cause__, PermissionError)
        with fails("missing_key"):
            midrun.Session(endpoint(port, api_key=lambda: None)).prompt_sync("go")
        assert select.select([unused], [], [], 0)[0] == []


def test_bad_input_and_limits():
    session = scripted(limits={"queue_messages": 1})
    for text in ["  ", None, 5, b"\xff"]:
        with fails("invalid_input"):
            session.steer(text)
    session.steer("one")
    with fails("limit_exceeded", "limits.queue_messages"):
        session.steer("two")


def test_a_panic_is_an_ordinary_error():
    with fails("internal", "panic"):
        Channel().call(ROOT, {"type": "panic"})
    session = scripted({"panic": True}, "alive")
    with fails("internal", "panic"):
        session.prompt_sync("go")
    assert session.prompt_sync("again").text == "alive"


@pytest.mark.parametrize(
    ("field", "hint"),
    [
        ({"tool_calls": [{"id": "1"}]}, "toolCall"),
        ({"is_error": True}, "isError"),
        ({"stop_reason": "error"}, "stopReason"),
    ],
)
def test_history_may_have_fields_of_its_own_but_none_that_the_model_would_miss(field, hint):
    reply = {"role": "assistant", "content": "hello", "row": 7, "tool_calls": None}
    assert len(scripted(messages=[reply]).messages) == 1
    with fails("invalid_options", rf"messages\[1\].{next(iter(field))}: .*{hint}"):
        scripted(messages=[reply, reply | field])
