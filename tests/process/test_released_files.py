"""Session files that version 0.1.0 wrote, three of them as it was killed."""

import shutil
from pathlib import Path

import pytest
from rig import RUST_SUBJECT

FILES = Path(__file__).with_name("released")
UNKNOWN = "The session stopped while this call was running. Its effect is unknown, and it was not run again."


def reopen(rig, name, tool="work"):
    """`tool` stands in for the one that the file's calls name."""
    shutil.copy(FILES / f"{name}.jsonl", rig.session_file)
    written = rig.session_file.read_text().replace('"work"', f'"{tool}"')
    rig.session_file.write_text(written)
    client = rig.launch([RUST_SUBJECT], rig.kit_config(rig.serve(), moreTools=True))
    queue = client.ask("get_queue")
    assert (queue["steering"], queue["followUp"]) == (["a steer"], ["a follow-up"])
    assert rig.session_file.read_text().startswith(written)
    return client


def test_a_finished_conversation_opens_whole(rig):
    client = reopen(rig, "finished")
    summary, *rest = client.messages()
    assert (summary["role"], summary["summary"]) == ("compactionSummary", "the gist")
    assert client.texts()[1:] == ["second answer", "third", "", "b done", "c done", "third answer"]
    assert len({message["id"] for message in rest}) == len(rest)
    assert client.ask("get_usage")["totalTokens"] == 120
    for used in ("m1", "m3", "w1", "s1"):
        client.ask("steer", message="resent", messageId=used)
    assert client.ask("get_queue")["steering"] == ["a steer"]


@pytest.mark.parametrize("tool", ["work", "idempotent", "guarded"])
@pytest.mark.parametrize(
    ("name", "results"),
    [
        ("killed-in-a-batch", [UNKNOWN, "ended done"]),
        ("killed-in-a-sequence", [UNKNOWN, UNKNOWN]),
        ("killed-in-a-gate", [UNKNOWN]),
    ],
)
def test_no_call_runs_again_or_is_said_not_to_have_run(rig, name, results, tool):
    client = reopen(rig, name, tool)
    client.ask("continue")
    assert client.settled() == {"type": "agent_settled", "aborted": False, "pendingCalls": []}
    assert client.texts() == ["go", "", *results, "a steer", "ok", "a follow-up", "ok"]
    assert not list((rig.folder / "started").iterdir()) and not rig.provider.rejected
