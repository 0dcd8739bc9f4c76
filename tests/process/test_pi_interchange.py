"""Pi itself and midrun take turns with one session file."""

import json
import sys

import pytest
from rig import ROOT, RUST_SUBJECT
from subject import call_of, poll, release

MODULES = ROOT / "tests/pi/node_modules"
PI_ENV = {"PI_NODE": MODULES / ".bin/node", "PI_CLI": (MODULES / ".bin/pi").resolve()}
LONG = "many words " * 300


def start(rig, config, program, **env):
    if program == "midrun":
        return rig.launch([RUST_SUBJECT], config)
    env = PI_ENV | {"HOME": rig.folder} | env
    client = rig.launch([sys.executable, ROOT / "tests/conformance/pi/subject"], config, env)
    client.response(client.post({"type": "get_state"}), 60)
    return client


def converse(rig, client, *turns):
    for prompt, *replies in turns:
        rig.provider.replies += replies
        client.run(prompt)


@pytest.mark.parametrize(("writer", "reader"), [("midrun", "pi"), ("pi", "midrun")])
def test_each_continues_the_other_with_tool_calls_and_a_compaction(rig, writer, reader):
    provider = rig.serve()
    config = rig.kit_config(provider)
    for name in "abc":
        release(rig.folder, name, f"{name} done")
    first = start(rig, config, writer)
    converse(rig, first, ("forgotten", {"calls": ["a"]}, {"text": LONG}), (LONG, {"text": "kept"}))
    provider.replies += [{"text": "the gist"}] * 2
    first.ask("compact")
    provider.replies.clear()
    converse(rig, first, ("work", {"calls": ["b", "c"]}, {"text": "worked"}))
    summary, *kept = provider.texts()
    assert "the gist" in summary and "forgotten" not in kept and kept[-4:] == ["work", "", "b done", "c done"]
    first.close()
    written = rig.session_file.read_bytes()

    second = start(rig, config, reader)
    converse(rig, second, ("next", {"calls": ["noop"]}, {"text": "continued"}))
    summary, *rest = provider.texts()
    assert "the gist" in summary and rest == [*kept, "worked", "next", "", "ok"]
    second.close()
    assert rig.session_file.read_bytes().startswith(written)

    start(rig, config, "midrun").run("again")
    assert provider.texts()[1:] == [*rest, "continued", "again"] and not provider.rejected


def test_the_active_branch_is_followed_and_the_others_are_kept(rig):
    provider = rig.serve()
    config = rig.kit_config(provider)
    rig.write(
        "pi/back.js",
        'export default (pi) => pi.registerCommand("back", { handler: (id, context) => context.navigateTree(id) });',
    )
    own = start(rig, config, "midrun")
    converse(rig, own, ("trunk", {"text": "fork here"}), ("abandoned", {"text": "dead end"}))
    own.close()
    [fork] = (json.loads(line)["id"] for line in rig.session_file.read_text().splitlines() if "fork here" in line)

    # The kit's launcher loads no other extension, so a wrapper adds the one that branches.
    node = rig.write("node", f'#!/bin/sh\nexec "{PI_ENV["PI_NODE"]}" "$@" -e pi/back.js\n')
    node.chmod(0o755)
    pi = start(rig, config, "pi", PI_NODE=node)
    pi.ask("prompt", message=f"/back {fork}")
    converse(rig, pi, ("branch", {"text": "alive"}))
    pi.close()
    written = rig.session_file.read_bytes()

    start(rig, config, "midrun").run("next")
    assert provider.texts() == ["trunk", "fork here", "branch", "alive", "next"]
    assert b"dead end" in written and rig.session_file.read_bytes().startswith(written)


def test_pi_opens_a_file_with_waiting_detached_and_rewound_work_on_the_same_branch(rig):
    provider = rig.serve()
    config = rig.kit_config(provider, moreTools=True)
    own = start(rig, config, "midrun")
    release(rig.folder, "a", "a done")
    converse(rig, own, ("approve", {"calls": [call_of("guarded", "a")]}, {"text": "approved"}))
    own.ask("resolve_call", toolCallId="call_a", answer={"approve": True})
    own.settled()
    provider.replies += [{"calls": ["b"]}, {"text": "heard"}, {"text": "got it"}]
    own.ask("prompt", message="detach")
    poll((rig.folder / "started" / "b").exists, "the call")
    own.ask("steer", message="now", now=True)
    poll(lambda: "heard" in own.texts(), "the answer to the steer")
    release(rig.folder, "b", "b done")
    own.settled()
    converse(rig, own, ("abandoned", {"text": "dead end"}))
    own.ask("rewind", messageId=own.messages("user")[-1]["id"])
    branch = own.texts()
    assert branch[-1] == "got it" and "b done" in branch[-2]
    own.close()

    pi = start(rig, config, "pi")
    converse(rig, pi, ("next", {"text": "continued"}))
    assert provider.texts() == [*branch, "next"]
    pi.close()

    own = start(rig, config, "midrun")
    converse(rig, own, ("wait", {"calls": [call_of("guarded", "c")]}))
    assert provider.texts() == [*branch, "next", "continued", "wait"]
    own.close()
    pi = start(rig, config, "pi")
    converse(rig, pi, ("never mind", {"text": "fine"}))
    assert provider.texts()[:-3] == [*branch, "next", "continued", "wait"]
    pi.close()

    # Pi has gone on without the call, so it waits no longer.
    own = start(rig, config, "midrun")
    assert own.ask("get_pending_calls") == {"pendingCalls": []}
    own.run("last")
    assert provider.texts()[-3:] == ["never mind", "fine", "last"] and not provider.rejected
