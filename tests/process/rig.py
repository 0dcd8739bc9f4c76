"""Starts the built programs against a provider on loopback."""

import json
import os
import subprocess
from contextlib import suppress
from pathlib import Path

from dialects import OpenAI, text_of
from model_server import Handler, ModelServer
from subject import Subject, write_config

ROOT = Path(__file__).parents[2]
BUILT = ROOT / "target" / os.environ.get("MIDRUN_PROFILE", "release")
RPC = str(BUILT / "midrun-rpc")
RUST_SUBJECT = str(BUILT / "subject-rust")
# No provider's key and no MIDRUN_MODEL of the developer's reaches a test.
ENVIRONMENT = {"PATH": os.environ["PATH"]}
PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
IMAGE = {"type": "image", "data": PNG, "mimeType": "image/png"}
MIB = 1 << 20
STRESS = bool(os.environ.get("MIDRUN_STRESS"))


class Provider(ModelServer):
    """Gives `replies` in order, then "ok", and keeps what it was sent."""

    def __init__(self, replies, dialect):
        super().__init__(dialect, lambda _: self.summary)
        self.RequestHandlerClass = RecordingHandler
        self.replies, self.bodies, self.headers = list(replies), [], []

    def texts(self):
        """The messages of the last request."""
        return [message.text for message in self.dialect.read(self.bodies[-1])]

    def tools(self):
        return {tool["function"]["name"]: tool["function"] for tool in self.bodies[-1].get("tools", [])}


class RecordingHandler(Handler):
    def read_body(self):
        raw, provider = super().read_body(), self.server
        provider.bodies.append(json.loads(raw))
        provider.headers.append(self.headers)
        # The kit answers a request that offers no tools with `summary`.
        provider.summary = provider.replies.pop(0) if provider.replies else {"text": "ok"}
        return raw


class Client(Subject):
    def ask(self, kind, **fields):
        """The data of a command that succeeds."""
        response = self.send({"type": kind, **fields})
        assert response["success"], response
        assert (response["type"], response["command"]) == ("response", kind)
        return response.get("data")

    def refusal(self, kind, **fields):
        response = self.send({"type": kind, **fields})
        assert not response["success"], kind
        assert (response["command"], "data" in response) == (kind, False)
        return f"{response['code']}: {response['error']}"

    def run(self, text="go", **fields):
        """Prompts and waits for the settlement, which it returns."""
        assert self.ask("prompt", message=text, **fields) == {"disposition": "started"}
        return self.settled()

    def settled(self):
        self.event("agent_settled", 100)
        return self.of("agent_settled")[-1]

    def of(self, kind):
        return [event for event in list(self.events) if event["type"] == kind]

    def messages(self, role=None):
        return [message for message in self.ask("get_messages")["messages"] if role in (None, message["role"])]

    def texts(self, role=None):
        return [text_of(message.get("content")) for message in self.messages(role)]

    def __exit__(self, *_):
        self.kill()
        self._reader.join()
        self.process.stdout.close()
        with suppress(BrokenPipeError):
            self.process.stdin.close()
        assert not self.junk


class Rig:
    def __init__(self, folder, stack):
        self.folder, self.stack = folder, stack
        self.session_file = folder / "session.jsonl"
        self.provider = None

    def serve(self, *replies, dialect=OpenAI):
        self.provider = self.stack.enter_context(Provider(replies, dialect))
        return self.provider

    def model(self, **fields):
        provider = self.provider or self.serve()
        return {"api": provider.dialect.api, "baseUrl": provider.base_url, "id": "scripted", **fields}

    def config(self, **options):
        path = self.folder / "config.json"
        path.write_text(json.dumps({"model": self.model(), "retry": {"baseDelayMs": 1}, **options}))
        return path

    def kit_config(self, server, **overrides):
        """For a conformance subject, with a session file."""
        return write_config(self.folder, server, {"persist": True, **overrides})

    def launch(self, command, config, env=None):
        variables = [f"{name}={value}" for name, value in (ENVIRONMENT | (env or {})).items()]
        return self.stack.enter_context(Client(["env", "-i", *variables, *map(str, command)], config))

    def start(self, *flags, under=(), env=None, **options):
        return self.launch([*under, RPC, *flags, "--config"], self.config(**options), env)

    def once(self, *flags, stdin=b"", env=None):
        """Runs midrun-rpc to the end of its input."""
        command, env = [RPC, *map(str, flags)], ENVIRONMENT | (env or {})
        return subprocess.run(command, input=stdin, capture_output=True, env=env, timeout=30, cwd=self.folder)

    def failure(self, *flags, status=1):
        """What a start that fails says."""
        ended = self.once(*flags)
        assert (ended.returncode, ended.stdout) == (status, b"")
        return ended.stderr.decode()

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return path


def call(tool, call_id="a", **arguments):
    return {"id": call_id, "tool": tool, "arguments": json.dumps(arguments)}


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False
