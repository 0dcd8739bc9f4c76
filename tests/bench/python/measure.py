"""Measures one Python library against the kit's server:  measure.py LIBRARY URL <first|steady>"""

import asyncio
import importlib
import json
import sys
import time
from pathlib import Path

seen = {"deltas": 0, "calls": 0}


def on_delta(text):
    seen["deltas"] += text == "tok "


async def work(name: str) -> str:
    """Does a piece of work."""
    seen["calls"] += name == "noop"
    return "ok"


async def microseconds_each(run, job, count):
    """Runs one job in a new conversation, and checks that all of its work was done."""
    seen.update(deltas=0, calls=0)
    began = time.process_time()
    text = await run(f"{job} {count}")
    spent = time.process_time() - began
    expected = ("done", 0, count) if job == "turns" else ("tok " * count, count, 0)
    assert (text, seen["deltas"], seen["calls"]) == expected, (job, seen)
    return spent / count * 1e6


async def main(library, url, mode):
    run = importlib.import_module(f"with_{library}").connect(url, work, on_delta)
    if mode == "first":
        await microseconds_each(run, "turns", 1)
        resident = int(Path("/proc/self/status").read_text().split("VmRSS:")[1].split()[0])
        return {"first_ms": time.process_time() * 1e3, "rss_mib": resident / 1024}
    await microseconds_each(run, "turns", 20)
    await microseconds_each(run, "burst", 2000)
    jobs = {"turns": 100, "burst": 20_000, "paced": 1000}
    return {f"{job}_us": await microseconds_each(run, job, count) for job, count in jobs.items()}


print(json.dumps(asyncio.run(main(*sys.argv[1:]))))
