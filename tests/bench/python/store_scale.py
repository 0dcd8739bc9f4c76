"""How a store in Postgres scales. It takes the URL of an empty database, and prints one JSON object of figures."""

import asyncio
import json
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import midrun

SESSIONS, MESSAGES, STEERS, DELTAS, TURNS = 100_000, 10_000, 300, 300, 200
TURN = {"tool_calls": [{"name": "step", "arguments": {}}]}


async def step() -> str:
    return "done"


async def model(request):
    """It holds its reply open, or streams the time."""
    if request["messages"][-1]["content"][0]["text"] == "hold":
        await asyncio.Event().wait()
    for _ in range(DELTAS):
        await asyncio.sleep(0.01)
        yield f"{time.monotonic()} "


def sql(url, statement):
    return subprocess.run(["psql", "-XAtqc", statement, url], check=True, stdout=subprocess.PIPE, text=True).stdout


def bare_commit_ms(url):
    """One insert, alone in its transaction, from the quickest client that there is."""
    sql(url, "create table if not exists bare (body text)")
    pgbench = shutil.which("pgbench") or max(Path("/usr/lib/postgresql").glob("*/bin/pgbench"))
    with tempfile.NamedTemporaryFile("w") as script:
        print("insert into bare values ('x');", file=script, flush=True)
        command = [pgbench, "--no-vacuum", f"--transactions={STEERS}", "--file", script.name, url]
        said = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    return float(re.search(r"latency average = ([\d.]+)", said)[1])


async def median_ms(call, count):
    times = []
    for number in range(count):
        start = time.perf_counter()
        await call(number)
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1000


async def from_another_worker(url):
    holder = await asyncio.create_subprocess_exec(sys.executable, __file__, url, "holder", stdin=-1, stdout=-1)
    await holder.stdout.readline()
    async with midrun.SessionStore(url, session={"model": model}) as store:
        steer = await median_ms(lambda number: store.get("held").steer(str(number)), STEERS)
        commit = bare_commit_ms(url)
        late, events = [], store.get("streams").events()
        await anext(events)
        holder.stdin.write(b"go\n")
        async for event in events:
            late += [time.monotonic() - float(sent) for sent in midrun.text_delta(event).split()]
            if event["type"] == "agent_settled":
                break
        await store.delete("held")
    await holder.communicate(b"")
    return {
        "bare_commit_ms": commit,
        "steer_ms": steer,
        "steer_commits": steer / commit,
        "delta_late_ms": max(late) * 1000,
    }


async def hold(url):
    async with midrun.SessionStore(url, session={"model": model}) as store:
        await store.get("held").submit("hold")
        print(flush=True)
        while await asyncio.to_thread(sys.stdin.readline):
            await store.get("streams").submit("stream")


def history(length):
    """A scripted model keeps its requests by reference, so sending one costs nothing here."""
    text = [{"type": "text", "text": "Some words of an earlier message. " * 4}]
    return [{"role": "user", "content": text, "timestamp": 1} for _ in range(length)]


async def with_history(url):
    def options(id, metadata):
        return {"model": midrun.ScriptedModel(["Ready", *[TURN] * TURNS, "Done"]), "tools": [step], **seeds.pop(id, {})}

    def written():
        return int(sql(url, "select sum(length(body)) from midrun.changes"))

    seeds, figures = {"short": {"messages": history(10)}, "long": {"messages": history(MESSAGES)}}, {}
    async with midrun.SessionStore(url, session=options) as store:
        for id in ("short", "long"):
            await store.get(id).prompt("Begin")
            before, cpu = written(), time.process_time()
            await store.get(id).prompt("Work")
            figures[id] = ((time.process_time() - cpu) / TURNS * 1000, (written() - before) / TURNS)
    async with midrun.SessionStore(url, session=options) as store:
        opening = await median_ms(lambda _: store.get("long").steer("Hello"), 1)
    (short_cpu, short_bytes), (long_cpu, long_bytes) = figures.values()
    growth = {"turn_cpu_growth": long_cpu / short_cpu, "turn_bytes_growth": long_bytes / short_bytes}
    return {"turn_cpu_ms": short_cpu, "turn_bytes": short_bytes, **growth, "open_long_ms": opening}


async def with_many(url, sessions):
    async with midrun.SessionStore(url, session={"model": model}) as store:

        async def measure(prefix):
            opening = await median_ms(lambda number: store.get(f"{prefix}{number}").steer("Hello"), 50)
            listing = await median_ms(lambda _: store.list(), 20)
            return opening, listing, await median_ms(lambda _: store.list({"tenant": "rare"}), 20)

        async def fill(numbers):
            for number in numbers:
                await store.get(f"s{number}", {"tenant": "rare" if number < 100 else number % 100}).steer("Hello")

        await fill(range(100))
        few, rest = await measure("few"), iter(range(100, sessions))
        await asyncio.gather(*[fill(rest) for _ in range(64)])
        many = await measure("many")
    figures = {}
    for name, before, after in zip(("open", "list", "list_tenant"), few, many, strict=True):
        figures |= {f"{name}_many_ms": after, f"{name}_many_growth": after / before}
    return figures


async def main(url, role=SESSIONS):
    if role == "holder":
        return await hold(url)
    print(json.dumps(await from_another_worker(url) | await with_history(url) | await with_many(url, int(role))))


asyncio.run(main(*sys.argv[1:]))
