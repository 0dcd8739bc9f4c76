"""What each feature costs through each conformance subject, at one size and at ten times that:  features.py LANGUAGE"""

import base64
import json
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

KIT = Path(__file__).resolve().parents[1] / "conformance"
sys.path.insert(0, str(KIT))
from bench import PATIENCE_S, cpu_seconds  # noqa: E402
from dialects import OpenAI  # noqa: E402
from model_server import ModelServer  # noqa: E402
from subject import Subject, call_of, poll, write_config  # noqa: E402

DONE = {"text": "done"}


class Trial:
    """One subject, and the CPU time that it has spent since `begin`."""

    def __init__(self, subject, scratch):
        self.subject, self.scratch, self.began = subject, scratch, 0

    def ask(self, kind, **fields):
        response = self.subject.response(self.subject.post({"type": kind, **fields}), PATIENCE_S)
        assert response["success"], response
        return response.get("data")

    def run(self, message="go", **fields):
        return self.ask("run", input={"message": message, **fields})

    def begin(self):
        self.began = cpu_seconds(self.subject)

    def milliseconds(self):
        return (cpu_seconds(self.subject) - self.began) * 1e3


@contextmanager
def trial(*replies, history=0, template=""):
    """The model gives the replies, and then says "done". With a `history`, opening its file is timed too."""
    script = iter([*([] if history else [DONE]), *replies])
    with tempfile.TemporaryDirectory() as folder, ModelServer(OpenAI, lambda _: next(script, DONE)) as server:
        scratch = Path(folder)
        config = write_config(scratch, server, {"moreTools": True, "persist": history, "contextWindow": 10**8})
        (scratch / "prompts/fill.md").write_text(template or "$1")
        if history:
            (scratch / "session.jsonl").write_text("".join(json.dumps(line) + "\n" for line in session_lines(history)))
        with Subject([str(KIT / "subject"), sys.argv[1]], config) as subject:
            opened = Trial(subject, scratch)
            if history:
                opened.ask("get_state")
            else:
                opened.run()
                opened.begin()
            yield opened


def session_lines(count):
    time = "2026-01-01T00:00:00.000Z"
    yield {"type": "session", "version": 3, "id": "history", "timestamp": time, "cwd": "/"}
    for at in range(count):
        message = {"role": ("user", "assistant")[at % 2], "content": [{"type": "text", "text": f"{at} " * 100}]}
        parent = f"m{at - 1}" if at else None
        yield {"type": "message", "id": f"m{at}", "parentId": parent, "timestamp": time, "message": message}


def calls(tool, count, name="noop"):
    return {"calls": [{**call_of(tool, name), "id": f"c{at}"} for at in range(count)]}


def parallel_calls(count):
    with trial(calls("work", count)) as it:
        assert len(it.run()["messages"]) == count + 3
        return it.milliseconds()


def answered(tool, answer):
    def feature(count):
        with trial(calls(tool, count)) as it:
            waiting = it.run()["pendingCalls"]
            commands = [
                {"type": "resolve_call", "toolCallId": call["toolCallId"], "answer": answer} for call in waiting
            ]
            assert [it.subject.send(command) for command in commands][-1]["data"]["text"] == "done"
            return it.milliseconds()

    return feature


def detached_calls(count):
    with trial(calls("work", count, "slow")) as it:
        it.ask("prompt", message="go")
        started = it.scratch / "started/slow"
        poll(lambda: started.exists() and started.stat().st_size == count, "the calls to start")
        it.begin()
        it.ask("steer", message="listen", now=True)
        it.ask("abort")
        return it.milliseconds()


def steers(count):
    with trial() as it:
        it.ask("set_steering_mode", mode="all")
        for at in range(count):
            it.ask("steer", message=f"steer {at}", messageId=str(at))
        assert len(it.run()["messages"]) == count + 2
        return it.milliseconds()


def arguments(kib):
    rows = [{"row": at, "text": "x" * 100} for at in range(kib * 8)]
    with trial({"calls": [{"id": "c", "arguments": json.dumps({"name": "noop", "rows": rows})}], "chunk": 64}) as it:
        assert it.run()["text"] == "done"
        return it.milliseconds()


def document(kib):
    with trial() as it:
        it.run(documents=[{"data": base64.b64encode(b"a,b\n" * 256 * kib).decode(), "mimeType": "text/csv"}])
        return it.milliseconds()


def output(count):
    schema = {"type": "array", "items": {"type": "object", "properties": {"row": {"type": "integer"}}}}
    with trial({"text": json.dumps([{"row": at} for at in range(count)]), "chunk": 64}) as it:
        assert len(it.ask("run", input={"message": "go"}, output={"schema": schema})["output"]) == count
        return it.milliseconds()


def template(count):
    with trial(template="$1 $2 " * count) as it:
        it.run("/fill " + "word " * count)
        return it.milliseconds()


def opening(count):
    with trial(history=count) as it:
        return it.milliseconds()


def on_history(kind, **fields):
    def feature(count):
        with trial(history=count) as it:
            it.begin()
            it.ask(kind, **fields)
            return it.milliseconds()

    return feature


FEATURES = {
    "Calls in one reply": (parallel_calls, 100),
    "Calls that wait, each approved": (answered("guarded", {"approve": True}), 10),
    "External calls, each answered": (answered("external", {"result": "ok"}), 10),
    "Calls detached by a steer, then stopped": (detached_calls, 10),
    "Steers that enter together": (steers, 30),
    "KiB of arguments": (arguments, 100),
    "KiB of a document": (document, 1000),
    "Items of structured output": (output, 3000),
    "Placeholders of a template": (template, 10_000),
    "Messages in a file: start and open": (opening, 2000),
    "Messages in a file: a prompt": (on_history("run", input={"message": "go"}), 2000),
    "Messages in a file: reading all": (on_history("get_messages"), 2000),
    "Messages in a file: rewind": (on_history("rewind", messageId="m1000"), 2000),
    "Messages in a file: compaction": (on_history("compact"), 2000),
}

print(json.dumps({f"{name}: {size:,}": [run(size), run(10 * size)] for name, (run, size) in FEATURES.items()}))
