"""Each limit, passed under a memory cap, and the secrecy of the API key."""

import json

import pytest
from dialects import DIALECTS, sse
from rig import IMAGE, MIB, RUST_SUBJECT, STRESS
from subject import release

KEY = "sk-planted-0123456789abcdef"
# Reaching the two largest defaults is slow, so outside a stress run they and their data are a sixteenth of the size.
UNIT = MIB if STRESS else MIB // 16
SCALED = {} if STRESS else {"queueImageBytes": 256 * UNIT, "replyBytes": 64 * UNIT}


def cap(mebibytes):
    return ["prlimit", f"--data={mebibytes * MIB}"]


def check_refused(client, said, option):
    assert said.startswith("limit_exceeded") and f"limits.{option}" in said
    assert client.ask("get_state")["isStreaming"] is False


def line_refusal(client):
    client.ask("get_state")
    response = client.responses[None].pop()
    assert (response["command"], client.responses[None]) == ("parse", [])
    return f"{response['code']}: {response['error']}"


def test_a_line_far_larger_than_memory(rig):
    client = rig.start(under=cap(200))
    client.write(b'{"type":"steer","message":"')
    for _ in range(400):
        client.write(b"x" * MIB)
    client.write(b'"}\n')
    check_refused(client, line_refusal(client), "rpcLineBytes")


def test_nesting(rig):
    client = rig.start(under=cap(100))
    for depth in (129, 1_000_000):
        client.write(b'{"type":"get_state","x":' + b"[" * (depth - 1) + b"]" * (depth - 1) + b"}\n")
        assert "limit of 128" in line_refusal(client)
    client.ask("get_state", x=json.loads("[" * 127 + "]" * 127))


def test_a_message(rig):
    client = rig.start(under=cap(200))
    check_refused(client, client.refusal("prompt", message="x" * (32 * MIB + 1)), "messageBytes")
    assert "error" not in client.run()


def test_the_number_of_queued_messages(rig):
    client = rig.start(under=cap(100))
    for number in range(1000):
        client.post({"type": ["steer", "follow_up"][number % 2], "message": "x"})
    check_refused(client, client.refusal("steer", message="x"), "queueMessages")
    assert sum(map(len, client.ask("clear_queue").values())) == 1000
    client.ask("steer", message="x")


def test_queued_text(rig):
    client = rig.start(under=cap(100))
    client.ask("steer", message="x" * (8 * MIB))
    check_refused(client, client.refusal("follow_up", message="x"), "queueTextBytes")


def test_queued_images(rig):
    client, image = rig.start(under=cap(600), limits=SCALED), IMAGE | {"data": "A" * (32 * UNIT)}
    for _ in range(8):
        client.ask("steer", images=[image])
    check_refused(client, client.refusal("steer", images=[IMAGE]), "queueImageBytes")


@pytest.mark.parametrize("option", ["streamEventBytes", "replyBytes"])
def test_a_reply(rig, option):
    delta = sse({"choices": [{"index": 0, "delta": {"content": "x" * UNIT}}]}).decode()
    rig.serve({"raw": ["data: ", *["x" * MIB] * 20] if option == "streamEventBytes" else [delta] * 70})
    client = rig.start(under=cap(600), limits=SCALED)
    check_refused(client, "{code}: {message}".format(**client.run()["error"]), option)
    assert "error" not in client.run()
    assert rig.provider.texts() == ["go", "go"]


def test_a_tool_result_is_cut_for_the_model_alone(rig):
    provider, whole = rig.serve({"calls": ["big"]}), "é" * MIB
    client = rig.launch([*cap(100), RUST_SUBJECT], rig.kit_config(provider))
    release(rig.folder, "big", whole)
    client.run()
    seen = provider.texts()[-1]
    assert 255 * 1024 < len(seen.encode()) <= 256 * 1024 and seen.strip("é")
    assert client.texts("toolResult") == [whole]


@pytest.mark.parametrize("dialect", DIALECTS.values())
@pytest.mark.parametrize("place", ["apiKey", "headers"])
def test_a_key_that_the_provider_echoes_appears_nowhere(rig, dialect, place):
    in_stream = sse({"type": "error", "error": {"type": "invalid_request_error", "message": f"bad {KEY}"}}, True)
    provider = rig.serve(
        {"status": 503, "error": f"busy for {KEY}"},
        {"status": 401, "error": f"wrong key {KEY}"},
        {"raw": [in_stream.decode()]},
        {"raw": [f"data: {{{KEY}\n\n"]},
        {"status": 400, "error": "x" * 1990 + KEY * 200},
        {"status": 307, "error": "moved", "headers": {"Location": f"/{KEY}"}},
        dialect=dialect,
    )
    model = rig.model(**{place: KEY if place == "apiKey" else {"X-Token": KEY}})
    client = rig.start("--session", rig.session_file, model=model, env={"RUST_LOG": "trace", "RUST_BACKTRACE": "1"})
    while provider.replies:
        assert "error" in client.run()
    for command in ("get_state", "get_messages", "get_session_stats"):
        client.ask(command)
    client.close()
    assert KEY in str(provider.headers[0])
    shown = json.dumps([client.events, client.responses]) + rig.session_file.read_text() + client.stderr.read_text()
    assert "wrong key [redacted]" in shown and KEY[:8] not in shown


@pytest.mark.parametrize(
    "fields", [{"apiKey": f"{KEY}\nx"}, {"apiKey": [KEY]}, {"headers": f"X-Token: {KEY}"}, {"apikey": KEY}]
)
def test_a_key_in_a_bad_config_is_not_quoted(rig, fields):
    said = rig.failure("--config", rig.config(model=rig.model(**fields)))
    assert "invalid_options" in said and KEY not in said
