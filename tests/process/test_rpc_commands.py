"""Each command, with its response in Pi's shape."""

import json

import pytest
from rig import IMAGE
from subject import poll

HELD = {"text": "held", "hold": "gate"}
OVERLOADED = {"status": 503, "error": "overloaded"}
EMPTY = {"steering": [], "followUp": []}
OTHER_COMMANDS = """abort_bash bash clone cycle_model cycle_thinking_level export_html get_entries get_tree
    set_session_name switch_session nonsense"""


def busy(rig, *flags):
    provider = rig.serve(HELD)
    client = rig.start(*flags)
    client.ask("prompt", message="start")
    poll(provider.held["gate"].is_set, "the request")
    return client


def test_prompts_steers_and_follow_ups(rig):
    client = busy(rig)
    assert client.refusal("prompt", message="x").startswith("busy")
    queued = {"disposition": "queued"}
    assert client.ask("follow_up", message="f1") == client.ask("steer", message="s1", images=[IMAGE]) == queued
    assert client.ask("prompt", message="f2", streamingBehavior="followUp") == queued
    for _ in range(2):
        assert client.ask("prompt", message="s2", streamingBehavior="steer", messageId="mine") == queued
    assert client.ask("set_follow_up_mode", mode="all") is None
    rig.provider.resumed["gate"].set()
    client.settled()
    assert client.texts() == ["start", "held", "s1", "ok", "s2", "ok", "f1", "f2", "ok"]
    assert client.messages("user")[1]["content"][1] == IMAGE
    assert client.messages("user")[2]["id"] == "mine"
    assert all("usage" in event for event in client.of("message_update"))


def test_the_queue_can_be_edited_and_taken_back(rig):
    client = rig.start()
    for name in "abc":
        client.ask("steer", message=name, messageId=name, images=[IMAGE] * (name == "c"))
    assert client.ask("edit_queued", messageId="a", message="A") is None
    assert client.ask("move_queued", messageId="b", queue="followUp") is None
    assert client.ask("move_queued", messageId="a", queue="followUp", index=0) is None
    ids = {"steeringIds": ["c"], "followUpIds": ["a", "b"]}
    assert client.ask("get_queue") == {"steering": ["c"], "followUp": ["A", "b"], **ids}
    assert client.ask("withdraw_queued", messageId="c") == {"text": "c", "images": [IMAGE]}
    assert client.refusal("withdraw_queued", messageId="c").startswith("not_queued")
    assert client.ask("clear_queue") == {"steering": [], "followUp": ["A", "b"]}
    assert client.ask("clear_queue") == EMPTY


def test_abort_keeps_the_queue_for_continue(rig):
    client = busy(rig)
    client.ask("steer", message="s")
    assert client.ask("abort", queued="keep") is None
    assert client.settled()["aborted"]
    assert client.ask("continue") is None
    client.settled()
    assert rig.provider.texts() == ["start", "s"]
    assert client.refusal("continue").startswith("nothing_to_do")
    assert client.ask("abort") is None


def test_interrupt_hands_the_queue_back(rig):
    client = busy(rig)
    client.ask("steer", message="s")
    assert client.ask("interrupt") == {"steering": ["s"], "followUp": []}
    assert client.settled()["aborted"]


def test_state_and_statistics(rig):
    rig.serve({"text": "hello", "inputTokens": 95})
    client = rig.start(model=rig.model(contextWindow=1000))
    assert client.ask("get_last_assistant_text") == {"text": None}
    client.run()
    assert client.ask("get_last_assistant_text") == {"text": "hello"}
    assert client.ask("set_steering_mode", mode="all") is client.ask("set_auto_compaction", enabled=False) is None
    state = client.ask("get_state")
    assert state.pop("model")["contextWindow"] == 1000
    session = {"sessionId": state["sessionId"]}
    modes = {"steeringMode": "all", "followUpMode": "one-at-a-time", "thinkingLevel": "off"}
    flags = {"isStreaming": False, "isCompacting": False, "autoCompactionEnabled": False}
    assert state == {**session, **modes, **flags, "messageCount": 2, "pendingMessageCount": 0}
    assert client.ask("get_session_stats") == {
        **session,
        **{"userMessages": 1, "assistantMessages": 1, "toolCalls": 0, "toolResults": 0, "totalMessages": 2, "cost": 0},
        "tokens": {"input": 95, "output": 5, "cacheRead": 0, "cacheWrite": 0, "total": 100},
        "contextUsage": {"tokens": 100, "contextWindow": 1000, "percent": 10},
    }


def test_the_model_and_its_thinking_level_change_the_next_request(rig):
    client = rig.start(model=rig.model(provider="own"))
    model = client.ask("set_model", provider="own", modelId="big")
    assert (model["provider"], model["id"]) == ("own", "big")
    assert client.refusal("set_model", provider="nobody", modelId="x").startswith("unknown_provider")
    assert client.ask("set_thinking_level", level="high") is None
    client.run()
    assert (rig.provider.bodies[0]["model"], rig.provider.bodies[0]["reasoning_effort"]) == ("big", "high")


def test_retry_can_be_cut_short_or_turned_off(rig):
    rig.serve(OVERLOADED, OVERLOADED)
    client = rig.start(retry={"baseDelayMs": 60_000})
    client.ask("prompt", message="go")
    client.event("auto_retry_start")
    assert client.ask("abort_retry") is None
    client.settled()
    assert client.ask("set_auto_retry", enabled=False) is None
    assert "overloaded" in client.run()["error"]["message"]
    assert (len(rig.provider.bodies), len(client.of("auto_retry_start"))) == (2, 1)


def test_compact_holds_up_no_later_command(rig):
    provider = rig.serve({"text": "long " * 500}, {"text": "short"}, {"text": "the gist", "hold": "gate"})
    client = rig.start(compaction={"keepRecentTokens": 20})
    client.run("one")
    client.run("two")
    compaction = client.post({"type": "compact", "customInstructions": "Mind the dates"})
    poll(provider.held["gate"].is_set, "the summary request")
    assert client.ask("get_state")["isCompacting"]
    provider.resumed["gate"].set()
    data = client.response(compaction)["data"]
    assert data.keys() == {"summary", "firstKeptEntryId", "tokensBefore", "estimatedTokensAfter", "usage"}
    assert "Mind the dates" in json.dumps(provider.bodies[-1])
    assert data["summary"] == client.messages()[0]["summary"] == "the gist"


def test_new_session_stops_the_run_and_starts_another_file(rig):
    client = busy(rig, "--session", rig.session_file)
    before = client.ask("get_state")
    client.ask("follow_up", message="f")
    assert client.ask("new_session") == {"cancelled": False, "steering": [], "followUp": ["f"]}
    after = client.ask("get_state")
    assert after["sessionId"] != before["sessionId"] and after["sessionFile"] != before["sessionFile"]
    assert client.messages() == []
    assert rig.start("--session", rig.session_file).texts("user") == ["start"]


def test_a_steer_lands_now(rig):
    for kind, fields in [("steer", {"now": True}), ("prompt", {"streamingBehavior": "now"})]:
        client = busy(rig)
        assert client.ask(kind, message="stop", **fields) == {"disposition": "queued"}
        client.ask("settled")
        assert client.texts("user") == ["start", "stop"]
        assert client.messages("assistant")[0]["stopReason"] == "aborted"


def test_a_queued_message_is_hurried(rig):
    client = busy(rig)
    client.ask("follow_up", message="stop", messageId="m")
    assert client.refusal("stop_call", toolCallId="a").startswith("not_running")
    assert client.refusal("resolve_call", toolCallId="a", answer={"approve": True}).startswith("not_waiting")
    assert client.refusal("rewind", messageId=client.messages("user")[0]["id"]).startswith("busy")
    assert client.ask("get_snapshot")["queue"]["followUp"] == ["stop"]
    client.ask("move_queued", messageId="m", queue="now")
    client.ask("settled")
    assert client.texts("user") == ["start", "stop"]


def test_a_run_gives_its_outcome_and_is_rewound(rig):
    rig.serve({"text": "one"}, {"text": "two"})
    client = rig.start()
    client.ask("set_system_prompt", systemPrompt="Be brief.")
    document = {"type": "document", "data": "aGk=", "mimeType": "text/csv", "name": "a.csv"}
    outcome = client.ask("run", input={"message": "go", "messageId": "m", "documents": [document]})
    assert (outcome["text"], outcome["pendingCalls"]) == ("one", [])
    assert rig.provider.bodies[0]["messages"][0]["content"] == "Be brief."
    assert client.ask("get_fork_messages") == {"messages": [{"entryId": "m", "text": "go"}]}
    assert client.ask("rewind", messageId="m") == {"text": "go", "documents": [document]}
    assert client.messages() == []


def test_a_spent_budget_is_lifted(rig):
    rig.serve({"text": "one"})
    client = rig.start()
    client.ask("set_budget", budget={"tokens": 0})
    assert client.refusal("run", input={"message": "go"}).startswith("budget_exceeded")
    client.ask("set_budget", budget=None)
    assert client.ask("resume")["text"] == "one"


def test_the_models_and_levels_on_offer(rig):
    client = rig.start("--no-themes")
    assert client.ask("get_available_models") == {"models": [client.ask("get_state")["model"]]}
    assert len(client.ask("get_available_thinking_levels")["levels"]) == 7

    catalogue = client.ask("get_models")["models"]
    known = next(model for model in catalogue if "max" not in model["thinkingLevels"])
    client = rig.start(model=rig.model(provider=known["provider"], id=known["id"]), thinkingLevel="max")
    offered = [model["id"] for model in client.ask("get_available_models")["models"]]
    assert offered[0] == known["id"]
    assert sorted(offered) == sorted(model["id"] for model in catalogue if model["provider"] == known["provider"])
    assert client.ask("get_available_thinking_levels") == {"levels": [*known["thinkingLevels"], "max"]}


def test_other_commands_are_refused_by_name(rig):
    client = rig.start()
    for name in OTHER_COMMANDS.split():
        assert client.refusal(name) == f"unknown_command: midrun does not support the command `{name}`"


@pytest.mark.parametrize(
    ("kind", "fields", "cause"),
    [
        ("prompt", {"message": 1}, "message"),
        ("prompt", {"message": " \n"}, "message"),
        ("steer", {"message": "x", "images": [IMAGE | {"data": "?"}]}, "base64"),
        ("set_steering_mode", {"mode": "some"}, "one-at-a-time"),
        ("edit_queued", {"message": "x"}, "messageId"),
        ("follow_up", {"message": "x", "now": True}, "now"),
        ("steer", {"message": "x", "now": "yes"}, "now"),
        ("resolve_call", {"toolCallId": "a", "answer": {"approve": "yes"}}, "answer"),
        ("rewind", {"messageId": "gone"}, "gone"),
        ("remove_tool", {"name": "nothing"}, "nothing"),
        ("set_budget", {"tokens": 5}, "budget"),
    ],
)
def test_a_bad_field_is_named(rig, kind, fields, cause):
    said = rig.start().refusal(kind, **fields)
    assert said.startswith("invalid_input") and cause in said
