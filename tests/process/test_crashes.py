"""Kills a busy process at random moments, and checks the promise after each reopening."""

import itertools
import json
import os
import random
import threading
import time
from collections import Counter
from contextlib import suppress

import pytest
from dialects import OpenAI, text_of
from model_server import ModelServer
from rig import RUST_SUBJECT, STRESS
from subject import MORE_TOOLS, Failure, call_of, release

KILLS = 200 if STRESS else 8
KILLS_PER_FILE = 4
SEED = int(os.environ.get("MIDRUN_SEED", "1"))
TOOLS = ["work"] * 4 + ["guarded"] * 2 + [tool["name"] for tool in MORE_TOOLS]
ANSWERS = [{"approve": True}, {"approve": True}, {"approve": False}, {"result": "given"}]


class Trial:
    """One session file. A message's text is its id."""

    def __init__(self, rig, seed):
        self.rig, self.random, self.model_random = rig, random.Random(seed), random.Random(-seed)
        self.numbers = itertools.count()
        self.server = rig.stack.enter_context(ModelServer(OpenAI, self.reply))
        self.config = rig.kit_config(self.server, moreTools=True, whenWaiting=("deny", "hold")[seed % 2])
        self.sent, self.receipts, self.handed_back = [], {}, Counter()
        self.delivered, self.results, self.ran = [], {}, set()
        self.tools, self.approvals, self.waiting, self.resolved, self.detached = {}, set(), set(), set(), set()
        self.pending, self.calling = set(), True

    def reply(self, _):
        if not self.calling or self.model_random.random() < 0.4:
            return {"text": "some text", "chunk": 2}
        names = [f"t{next(self.numbers)}" for _ in range(self.model_random.randint(1, 3))]
        for name in names:
            timer = threading.Timer(self.model_random.random() * 0.04, release, (self.rig.folder, name, name))
            timer.start()
            self.rig.stack.callback(timer.join)
            self.tools[name] = self.model_random.choice(TOOLS)
        return {"calls": [call_of(self.tools[name], name) for name in names]}

    def command(self, client):
        kinds = {"prompt": 6, "steer": 4, "follow_up": 4, "withdraw_queued": 3, "move_queued": 2}
        kinds |= {"clear_queue": 0.5, "interrupt": 0.2, "abort": 0.2, "now": 2, "stop_call": 1, "resolve_call": 5}
        [kind] = self.random.choices(list(kinds), list(kinds.values()))
        if kind in ("stop_call", "resolve_call"):
            seen = client.of("tool_execution_start" if kind == "stop_call" else "tool_call_waiting")
            targets = [*sorted(self.pending), *(event["toolCallId"] for event in seen)][-2:]
            name = self.random.choice(targets or ["none"]).removeprefix("call_")
            if kind == "stop_call":
                return {"type": kind, "toolCallId": f"call_{name}"}
            answer = self.random.choice(ANSWERS)
            self.approvals |= {name} if answer.get("approve") else set()
            return {"type": kind, "toolCallId": f"call_{name}", "answer": answer}
        if kind in ("prompt", "steer", "follow_up", "now"):
            self.sent.append(name := f"m{len(self.sent)}")
            if kind == "now":
                return {"type": "prompt", "message": name, "messageId": name, "streamingBehavior": "now"}
            return {"type": kind, "message": name, "messageId": name, "streamingBehavior": "steer"}
        target = self.random.choice(self.sent[-5:] or ["none"])
        return {"type": kind, "messageId": target, "queue": self.random.choice(["steering", "followUp"])}

    def work_until_killed(self, client):
        killer, commands = threading.Timer(self.random.uniform(0.005, 0.3), client.process.kill), {}
        killer.start()
        with suppress(Failure):
            while True:
                command = self.command(client)
                commands[client.post(command)] = command
                time.sleep(self.random.random() * 0.008)
        killer.join()
        with suppress(Failure):
            client.event("the end of the output")
        assert all(not line.endswith(b"\n") for line in client.junk)
        client.junk.clear()
        for command_id, command in commands.items():
            for response in client.responses.get(command_id, []):
                data = {} if "toolCallId" in command else response.get("data", {})
                if "disposition" in data:
                    self.receipts[command["messageId"]] = data
                self.handed_back.update([data["text"]] if "text" in data else [])
                self.handed_back.update(data.get("steering", []) + data.get("followUp", []))
        for message in (event["message"] for event in client.of("message_end")):
            if message["role"] == "user":
                self.delivered.append(message["id"])
        ended = [event for event in client.of("tool_execution_end") if not event.get("waiting")]
        self.results |= {event["toolCallId"]: event["result"]["content"] for event in ended}
        self.waiting |= {event["toolCallId"] for event in client.of("tool_call_waiting")}
        self.resolved |= {event["toolCallId"] for event in client.of("tool_call_resolved")}
        self.detached |= {event["toolCallId"] for event in client.of("tool_execution_detached")}

    def check_calls(self):
        """A call leaves a mark when it starts. Taking the marks away shows one that starts again."""
        for mark in (self.rig.folder / "started").iterdir():
            tool = self.tools[mark.name]
            assert mark.stat().st_size <= 1 and (mark.name not in self.ran or tool == "idempotent")
            assert tool != "external" and (tool != "guarded" or mark.name in self.approvals)
            self.ran.add(mark.name)
            mark.unlink()

    def check_results(self, client):
        """Each call has one result, the one that was announced. A detached call has it in one notice."""
        results = {message["toolCallId"]: message["content"] for message in client.messages("toolResult")}
        notices = {message["details"]["toolCallId"]: message["content"] for message in client.messages("custom")}
        assert len(results) + len(notices) == len(client.messages("toolResult") + client.messages("custom"))
        assert self.detached <= notices.keys() <= results.keys() >= {f"call_{name}" for name in self.ran}
        for call, content in self.results.items():
            assert f"\n{text_of(content)}\n" in text_of(notices[call]) if call in notices else results[call] == content

    def reopen(self):
        self.check_calls()
        client = self.rig.launch([RUST_SUBJECT], self.config)
        transcript, queue = client.texts("user"), client.ask("get_queue")
        # A removal counts once it is written, even if the process died before it could answer.
        entries = map(json.loads, self.rig.session_file.read_text().splitlines())
        removed = [name for e in entries if e.get("customType") == "midrun.remove" for name in e["data"]["ids"]]
        places = Counter(transcript + queue["steering"] + queue["followUp"] + removed)
        assert set(places.values()) <= {1} and self.receipts.keys() <= places.keys() <= set(self.sent)
        assert self.handed_back <= Counter(removed)
        assert [name for name in transcript if name in self.delivered] == self.delivered
        self.pending = pending = {call["toolCallId"] for call in client.ask("get_pending_calls")["pendingCalls"]}
        assert not pending & (self.resolved | {f"call_{name}" for name in self.ran})
        # An answer or a refusal also counts once it is written.
        text = self.rig.session_file.read_text()
        ends = [line for line in text.splitlines() if '"midrun.answer"' in line or '"midrun.refuse"' in line]
        assert all(any(f'"{call}"' in line for line in ends) for call in self.waiting - pending)

        for name, receipt in self.receipts.items():
            assert client.ask("steer", message="resent", messageId=name) == receipt
        assert (client.ask("get_queue"), client.ask("get_state")["isStreaming"]) == (queue, False)
        assert not self.server.rejected
        return client


@pytest.mark.parametrize("seed", range(SEED, SEED + KILLS // KILLS_PER_FILE))
def test_a_kill_loses_and_doubles_nothing(rig, seed):
    trial = Trial(rig, seed)
    for _ in range(KILLS_PER_FILE):
        trial.work_until_killed(trial.reopen())
    client = trial.reopen()
    trial.calling = False
    waiting = client.ask("get_queue")
    assert "error" not in client.run("last", streamingBehavior="now")
    assert set(waiting["steering"] + waiting["followUp"]) <= set(client.texts("user"))
    trial.check_calls()
    trial.check_results(client)
    assert trial.receipts and not trial.server.rejected
