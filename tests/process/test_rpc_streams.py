"""Standard input and output: framing, backpressure and the end."""

import json
import signal
import subprocess

import pytest
from rig import ENVIRONMENT, RPC
from subject import poll

DELTAS = 20_000


def unread(rig, *replies):
    """A process whose output nobody reads yet."""
    rig.serve(*replies)
    command = [RPC, "--config", rig.config(), "--session", rig.session_file]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    process = rig.stack.enter_context(subprocess.Popen(command, env=ENVIRONMENT, **pipes))
    rig.stack.callback(process.kill)
    return process


def post(process, kind, **fields):
    process.stdin.write(json.dumps({"type": kind, **fields}).encode() + b"\n")
    process.stdin.flush()


def test_each_line_gets_one_response_whatever_it_holds(rig):
    lines = [
        b'\xef\xbb\xbf{"type":"steer","id":7,"message":"a\xe2\x80\xa8b\\u0000\\ud83d"}\r',
        b"",
        b" \r",
        b"{not json",
        b"\xff\xfe",
        b"[1]",
        b'{"id":"x"}',
        b'{"type":"clear_queue"}',
    ]
    ended = rig.once("--config", rig.config(), stdin=b"\n".join(lines))
    assert (ended.returncode, ended.stderr) == (0, b"")
    records = [json.loads(line) for line in ended.stdout.split(b"\n")[:-1]]
    responses = [record for record in records if record["type"] == "response"]
    assert [(response.get("id"), response["command"], response["success"]) for response in responses] == [
        (7, "steer", True),
        *[(None, "parse", False)] * 3,
        ("x", "parse", False),
        (None, "clear_queue", True),
    ]
    assert responses[-1]["data"]["steering"] == ["a\u2028b\0\ufffd"]


def test_a_slow_reader_slows_the_stream_and_commands_still_work(rig):
    text = "".join(f"{number:100}" for number in range(DELTAS))
    process = unread(rig, {"text": text, "chunk": 100})
    post(process, "prompt", message="go")
    assert json.loads(process.stdout.readline())["command"] == "prompt"
    poll(lambda: rig.provider.bodies, "the request")
    # Each of these is stored while nothing is read, and gives the reply time to run ahead if it could.
    for number in range(100):
        post(process, "steer", message="s", messageId=f"s{number}")
        poll(lambda number=number: f'"s{number}"' in rig.session_file.read_text(), "the steer to be stored")
    post(process, "clear_queue")
    poll(lambda: "midrun.remove" in rig.session_file.read_text(), "the queue to be cleared")
    assert '"assistant"' not in rig.session_file.read_text()

    deltas = []
    while (record := json.loads(process.stdout.readline()))["type"] != "agent_settled":
        if record.get("assistantMessageEvent", {}).get("type") == "text_delta":
            deltas.append(record["assistantMessageEvent"]["delta"])
    assert len(deltas) == DELTAS and "".join(deltas) == text


@pytest.mark.parametrize("how", [None, signal.SIGTERM, signal.SIGINT, signal.SIGHUP])
def test_the_end_of_input_or_a_signal_closes_in_order(rig, how):
    rig.serve({"text": "partial", "hold": "gate"})
    client = rig.start("--session", rig.session_file)
    client.ask("prompt", message="go")
    client.event("message_update")
    client.ask("steer", message="later")
    if how:
        client.process.send_signal(how)
        client.process.wait(10)
    client.close()
    assert [event["type"] for event in client.events[-4:]] == ["message_end", "turn_end", "agent_end", "agent_settled"]
    assert client.stderr.read_text() == ""
    reopened = rig.start("--session", rig.session_file)
    assert reopened.messages()[-1]["stopReason"] == "aborted"
    assert reopened.ask("get_queue")["steering"] == ["later"]


def test_a_client_that_goes_away_in_mid_stream_ends_the_process(rig):
    process = unread(rig, {"text": "x" * DELTAS, "chunk": 1})
    post(process, "prompt", message="go")
    while b"text_delta" not in process.stdout.readline():
        pass
    process.stdout.close()
    process.stdin.close()
    assert (process.wait(10), process.stderr.read()) == (0, b"")
