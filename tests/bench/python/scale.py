"""How midrun's costs grow, from Python:  scale.py URL OTHER_URL JOB"""

import asyncio
import collections
import itertools
import json
import os
import sys
import tempfile
import time
from pathlib import Path

import midrun
from workload import LARGE, history, typed_tools

URL, OTHER_URL, JOB = sys.argv[1:]
MODEL = {"api": "openai-completions", "base_url": URL, "id": "scripted", "api_key": "key"}
TOOLS = typed_tools()


def status(field):
    return int(Path("/proc/self/status").read_text().split(f"{field}:")[1].split()[0])


def open_session(listener=lambda event: None, model=MODEL, **options):
    session = midrun.Session(model=model, tools=TOOLS, **options)
    session.subscribe(listener)
    return session


async def idle():
    await open_session().prompt("turns 1")
    before = status("VmRSS"), status("Threads"), len(os.listdir("/proc/self/fd"))
    sessions = [open_session() for _ in range(10_000)]
    for session in sessions:
        await session.prompt("hello")
    after = status("VmRSS"), status("Threads"), len(os.listdir("/proc/self/fd"))
    kib, threads, descriptors = (late - early for early, late in zip(before, after, strict=True))
    return {"idle_kib": kib / len(sessions), "idle_threads": threads, "idle_descriptors": descriptors}


async def streaming():
    async def converse(number):
        heard = collections.Counter()

        def listen(event):
            heard[midrun.text_delta(event)] += 1
            if heard["tok "] == 1 and midrun.text_delta(event) == "tok ":
                session.steer(f"steer {number}")

        async with open_session(listen) as session:
            outcome = await session.prompt("paced 100")
        sent = [message["content"][0]["text"] for message in outcome.messages if message["role"] == "user"]
        return (sent, heard["tok "]) != (["paced 100", f"steer {number}"], 100)

    began = time.process_time()
    faults = sum(await asyncio.gather(*map(converse, range(1000))))
    return {"streaming_faults": faults, "streaming_cpu_s": time.process_time() - began}


async def pulled():
    """As the crowd among the peers, but each session is read from `events()`."""

    async def converse():
        async with midrun.Session(model=MODEL, tools=TOOLS) as session:
            events, deltas = session.events(), 0
            session.submit("crowd 100")
            async for event in events:
                deltas += midrun.text_delta(event) == "tok "
                if event["type"] == "agent_settled":
                    return deltas

    await open_session().prompt("burst 2000")
    began = time.process_time()
    assert await asyncio.gather(*(converse() for _ in range(200))) == [100] * 200
    return {"pulled_us": (time.process_time() - began) * 1e6 / 20_000}


async def churn():
    resident = []
    for count in (20_000, 80_000):
        for _ in range(count):
            async with midrun.Session(model=midrun.ScriptedModel(["hello"]), tools=TOOLS) as session:
                session.subscribe(lambda event: None)
                await session.prompt("hello")
        resident.append(status("VmRSS") / 1024)
    return {"churn_early_mib": resident[0], "churn_late_mib": resident[1]}


async def growth():
    async def queue(length, listener):
        session = open_session() if listener else midrun.Session(model=MODEL)
        for number in range(length - 1):
            session.steer(f"message {number}")
        await session.settled()
        began = time.process_time()
        for number in range(200):
            session.steer("one more", message_id=str(number))
            session.withdraw_queued(str(number))
        await session.settled()
        return (time.process_time() - began) / 400 * 1e6

    async def prompt(text):
        began = time.process_time()
        await open_session().prompt(text)
        return (time.process_time() - began) * 1e3

    await prompt("burst 2000")
    return {
        "queue_us": [await queue(length, listener=False) for length in (100, 1000)],
        "watched_queue_us": [await queue(length, listener=True) for length in (100, 1000)],
        "message_ms": [await prompt("x" * mib * 2**20) for mib in (3, 30)],
        "reply_ms": [await prompt(f"burst {deltas}") for deltas in (20_000, 200_000)],
    }


async def marathon():
    """One run of 10,000 turns, which is compacted as it goes."""
    turns, resident = 0, []

    async def model(request):
        nonlocal turns
        turns += bool(request["tools"])
        if request["tools"] and turns in (2000, 10_000):
            resident.append(status("VmRSS") / 1024)
        if not request["tools"] or turns == 10_000:
            yield "done"
        else:
            yield {"type": "toolCall", "name": "lookup_0", "arguments": {"name": "large", "filter": {"tags": []}}}

    session = midrun.Session(model=midrun.ModelFunction(model, id="own", context_window=32_000), tools=TOOLS)
    session.subscribe(lambda event: None)
    assert (await session.prompt("go")).text == "done"
    return {"marathon_mib": resident}


async def isolation():
    """How long each heavy job takes, and the longest that another session's deltas, 1 ms apart, stall meanwhile."""
    heard = []
    # A server of its own, since one that reads 30 MiB stalls by itself.
    elsewhere = MODEL | {"base_url": OTHER_URL}
    bystander = open_session(lambda event: midrun.text_delta(event) and heard.append(time.perf_counter()), elsewhere)
    bystander.submit("paced 1000000")

    async def stall(job):
        heard.clear()
        while len(heard) < 50:
            await asyncio.sleep(0.01)
        began = time.perf_counter()
        await job()
        ended = time.perf_counter()
        while heard[-1] < ended:
            await asyncio.sleep(0.01)
        gaps = [late - early for early, late in itertools.pairwise(heard) if late > began and early < ended]
        return [(ended - began) * 1e3, max(gaps) * 1e3]

    text = LARGE * (30 * 2**20 // len(LARGE.encode()))
    plain = text.encode("ascii", "replace").decode()
    messages = [{"role": role, "content": text} for role, text in history(15_000, 2048)]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "session.jsonl")
        long = open_session(messages=messages, session_file=path)
        figures = {"message_stall_ms": await stall(lambda: open_session().prompt(text))}
        figures["ascii_stall_ms"] = await stall(lambda: open_session().prompt(plain))
        figures["compaction_stall_ms"] = await stall(long.compact)
        await long.close()
        figures["file_stall_ms"] = await stall(
            lambda: asyncio.to_thread(midrun.Session, model=MODEL, session_file=path)
        )
    await bystander.abort()
    return figures


async def file():
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "session.jsonl")
        appends = []
        for size in (1, 100):
            turn = [{"role": "user", "content": "q" * 200}, {"role": "assistant", "content": "a" * 1400}]
            if os.fork() == 0:  # the writer's memory must not count against the opener
                path.unlink(missing_ok=True)
                midrun.Session(model=MODEL, session_file=path, messages=turn * (size * 2**20 // 2150))
                os._exit(0)
            os.wait()
            before, began = status("VmRSS"), time.perf_counter()
            session = midrun.Session(model=MODEL, session_file=path)
            seconds, peak, mib = time.perf_counter() - began, status("VmHWM") - before, path.stat().st_size / 2**20
            began = time.process_time()
            for _ in range(1000):
                session.steer("one more")
            appends.append((time.process_time() - began) * 1e3)
            del session
        return {"file_mib": mib, "open_s": seconds, "open_peak_mib": peak / 1024, "append_us": appends}


print(json.dumps(asyncio.run(globals()[JOB]())))
