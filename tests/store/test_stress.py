"""The promise, through every kind of failure at once. MIDRUN_STRESS=1 runs the long form."""

import asyncio
import collections
import contextlib
import itertools
import json
import os
import random
import re
import signal
import sys
import time

import midrun
import pytest
from rig import HERE, text_of
from servers import Postgres

LONG = bool(os.environ.get("MIDRUN_STRESS"))
SESSIONS, MESSAGES = (500, 100_000) if LONG else (20, 2000)
FAULTS = {"kill": 200, "pause": 20, "deploy": 10, "restart": 10, "cut": 20} if LONG else {}
FAULTS = FAULTS or {"kill": 4, "pause": 1, "deploy": 1, "restart": 1, "cut": 1}
SENDERS_PER_SESSION = 2
LEASE_SECONDS = 2
# Some ask the session for a call, and some a child of it, in the foreground or the background.
REQUESTS = ["say", "say", "work", "work", "drop"] * 3 + ["front work", "front drop", "back work", "back drop"]
PROGRAMS = [[sys.executable, HERE / "stress/worker.py"], ["node", HERE / "stress/worker.js"]] * 2
# After these the call is sent again, with its request id, through another worker.
UNANSWERED = {"store", "no_worker", "closed", "silent"}
ANSWER_SECONDS = 20
SETTLE_SECONDS = 300


class Worker:
    numbers = itertools.count()

    def __init__(self, process):
        self.process = process
        self.waits = {}
        self.reader = asyncio.create_task(self.read())

    async def read(self):
        async for line in self.process.stdout:
            if line.endswith(b"\n"):
                number, *reply = json.loads(line)
                if wait := self.waits.get(number):
                    wait.put_nowait(reply)
        for wait in self.waits.values():
            wait.put_nowait(["silent", None])
        await self.process.wait()

    async def ask(self, *call):
        if self.reader.done() or self.process.stdin.is_closing():
            return "silent", None
        number = next(self.numbers)
        self.waits[number] = asyncio.Queue()
        self.process.stdin.write(json.dumps([number, *call]).encode() + b"\n")
        try:
            return await asyncio.wait_for(self.waits[number].get(), ANSWER_SECONDS)
        except TimeoutError:
            return "silent", None
        finally:
            del self.waits[number]


class Fleet:
    def __init__(self, postgres, folder, rng):
        self.postgres = postgres
        self.log = folder / "calls"
        self.errors = folder / "errors"
        self.rng = rng
        self.workers = {}
        self.all = []
        self.request_ids = itertools.count()

    async def replace(self, place):
        """Gives the worker that was there."""
        arguments = [self.postgres.url(), self.log, str(LEASE_SECONDS * 1000)]
        with self.errors.open("a") as errors:
            process = await asyncio.create_subprocess_exec(
                *PROGRAMS[place], *arguments, stdin=-1, stdout=-1, stderr=errors, limit=1 << 24
            )
        old, self.workers[place] = self.workers.get(place), Worker(process)
        self.all.append(self.workers[place])
        return old

    async def call(self, session, method, *arguments):
        """Gives the error's code or None, and the value."""
        call = (session.id, session.metadata, method, arguments, f"r{next(self.request_ids)}")
        while (reply := await self.rng.choice(self.workers).ask(*call))[0] in UNANSWERED:
            await asyncio.sleep(self.rng.random() / 2)
        return reply

    async def kill(self):
        old = await self.replace(self.rng.choice(list(self.workers)))
        old.process.kill()
        await old.reader

    async def pause(self):
        process = self.rng.choice(self.workers).process
        process.send_signal(signal.SIGSTOP)
        await asyncio.sleep(LEASE_SECONDS * 2)
        process.send_signal(signal.SIGCONT)

    async def deploy(self):
        for place in self.workers:
            old = await self.replace(place)
            old.process.terminate()
            await old.reader

    async def restart(self):
        await asyncio.to_thread(self.postgres.stop)
        await asyncio.to_thread(self.postgres.start)

    async def cut(self):
        await asyncio.to_thread(self.postgres.cut_connections)

    async def end(self):
        for worker in self.all:
            with contextlib.suppress(ProcessLookupError):
                worker.process.kill()
            await worker.reader


class Conversation:
    """What the senders of one session have been told."""

    def __init__(self, number):
        self.id = f"s{number}"
        self.metadata = {"whenWaiting": ("deny", "hold")[number % 2]}
        # For each sender, the ids and texts of its acknowledged messages, in order.
        self.sent = collections.defaultdict(dict)
        self.handed_back = collections.Counter()
        self.approved = collections.Counter()


class Proof:
    def __init__(self, fleet, rng):
        self.fleet = fleet
        self.rng = rng
        self.counts = collections.Counter()
        self.progress = asyncio.Condition()
        self.allowed = 0

    async def send(self, session, sender):
        sent = session.sent[sender]
        for number in range(MESSAGES // SESSIONS // SENDERS_PER_SESSION):
            async with self.progress:
                await self.progress.wait_for(lambda: self.counts["messages"] < self.allowed)
                self.counts["messages"] += 1
            id = f"{sender}-{number}"
            text = f"{self.rng.choice(REQUESTS)} {id}"
            when = "now" if self.rng.random() < 0.1 else "steer"
            code, why = await self.fleet.call(session, "submit", text, when, id)
            assert code is None, why
            sent[id] = text
            self.counts[when] += 1

            if (chance := self.rng.random()) < 0.15:
                code, why = await self.fleet.call(session, "edit", id, f"{text} edited")
                assert code in (None, "not_queued"), why
                sent[id] += " edited" * (code is None)
                self.counts["edits"] += code is None
            elif chance < 0.3:
                code, value = await self.fleet.call(session, "withdraw", id)
                assert (code, value) == (None, text) or code == "not_queued", value
                session.handed_back[id] += code is None
                self.counts["withdrawals"] += code is None
            elif chance < 0.6:
                await self.approve(session)

    async def approve(self, session):
        _, waiting = await self.fleet.call(session, "waiting")
        for call in waiting:
            code, why = await self.fleet.call(session, "approve", call["toolCallId"])
            assert code in (None, "not_waiting"), why
            session.approved[call["toolCallId"]] += code is None
            self.counts["approvals"] += code is None
        return waiting

    async def disturb(self):
        """Each fault comes in the middle of its own share of the messages."""
        faults = [name for name, count in FAULTS.items() for _ in range(count)]
        self.rng.shuffle(faults)
        share = MESSAGES / (len(faults) + 1)
        for number, fault in enumerate([*faults, None], 1):
            async with self.progress:
                self.allowed = share * (number + 0.5)
                self.progress.notify_all()
            while fault and self.counts["messages"] < share * number:
                await asyncio.sleep(0.01)
            if fault:
                await getattr(self.fleet, fault)()
                self.counts[fault] += 1

    async def finish(self, store, sessions):
        """Approves what waits, until neither a session nor a child of one has anything left to do."""
        by_id = {session.id: session for session in sessions}
        while busy := [entry for entry in await store.list(limit=SESSIONS) if entry["status"] != "idle"]:
            await asyncio.gather(asyncio.sleep(0.1), *[self.approve(by_id[entry["id"]]) for entry in busy])

    def check_children(self, session, messages):
        """The end of each background child is reported once."""
        notices = [text_of(each) for each in messages if each.get("customType") == "agent_end"]
        ends = collections.Counter(re.search(r"agent-\w+", text)[0] for text in notices)
        blocks = [block for each in messages if each["role"] == "assistant" for block in each["content"]]
        spawns = {block["id"] for block in blocks if block.get("arguments", {}).get("run_in_background")}
        results = "\n".join(text_of(each) for each in messages if each.get("toolCallId") in spawns)
        assert set(re.findall(r"agent-\w+", results)) <= set(ends), session.id
        assert set(ends.values()) <= {1}, session.id
        self.counts["children"] += len(ends)

    async def check(self, store, session):
        snapshot = await store.get(session.id).snapshot()
        self.check_children(session, snapshot["messages"])
        assert (snapshot["isStreaming"], snapshot["queue"]["steering"]) == (False, []), f"{session.id} is stuck"
        delivered = [(each["id"], text_of(each)) for each in snapshot["messages"] if each["role"] == "user"]
        for sender, sent in session.sent.items():
            expected = [(id, text) for id, text in sent.items() if not session.handed_back[id]]
            assert [each for each in delivered if each[0].startswith(f"{sender}-")] == expected, session.id
        assert len(delivered) + session.handed_back.total() == MESSAGES // SESSIONS
        assert max(session.approved.values(), default=0) <= 1


@pytest.mark.timeout(3 * 3600 if LONG else 600)
async def test_every_acknowledged_message_is_delivered_or_handed_back_once(tmp_path):
    seed = int(os.environ.get("MIDRUN_SEED", "1"))
    rng, start = random.Random(seed), time.monotonic()
    sessions = [Conversation(number) for number in range(SESSIONS)]
    with contextlib.closing(Postgres()) as postgres:
        fleet = Fleet(postgres, tmp_path, rng)
        proof = Proof(fleet, rng)
        try:
            for place in range(len(PROGRAMS)):
                await fleet.replace(place)
            senders = [proof.send(session, sender) for session in sessions for sender in "abc"[:SENDERS_PER_SESSION]]
            async with asyncio.TaskGroup() as group:
                for work in (proof.disturb(), *senders):
                    group.create_task(work)
            async with asyncio.timeout(SETTLE_SECONDS), midrun.SessionStore(postgres.url()) as store:
                await proof.finish(store, sessions)
                await asyncio.gather(*[proof.check(store, session) for session in sessions])
        finally:
            await fleet.end()

    calls = collections.Counter(fleet.log.read_text().splitlines())
    assert [call for call, runs in calls.items() if runs > 1] == []
    approved = {f"drop {session.id} {id}" for session in sessions for id in +session.approved}
    assert {call for call in calls if call.startswith("drop")} <= approved
    assert fleet.errors.read_text() == ""
    assert all(proof.counts[kind] for kind in ("now", "edits", "withdrawals", "approvals", "children"))
    print(f"\nseed {seed}, {time.monotonic() - start:.0f} s, {len(calls)} tool calls: {dict(proof.counts)}")
