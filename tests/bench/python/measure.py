"""Measures one Python library against the benchmarks' server:  measure.py LIBRARY URL JOB..."""

import asyncio
import importlib
import json
import statistics
import sys
import time
from pathlib import Path

import workload
from workload import history, seen

LIBRARY, URL, *JOBS = sys.argv[1:]
adapter = importlib.import_module(f"with_{LIBRARY}")
run = adapter.connect(URL, [workload.lookup_0] if JOBS == ["first"] else workload.typed_tools(), workload.on_delta)


async def microseconds(prompts, earlier=(), deltas=0, calls=0, together=False):
    """Runs each prompt in a new conversation, and checks that all the work was done."""
    seen.update(deltas=0, calls=0)
    earlier = adapter.to_history(earlier)
    began = time.process_time()
    if together:
        texts = await asyncio.gather(*(run(prompt, earlier) for prompt in prompts))
    else:
        texts = [await run(prompt, earlier) for prompt in prompts]
    spent = time.process_time() - began
    assert set(texts) == {"tok " * deltas or "done"}, texts[0]
    assert seen == {"deltas": deltas * len(prompts), "calls": calls * len(prompts)}, seen
    return spent * 1e6


async def first():
    await microseconds(["first 1"], calls=1)
    resident = int(Path("/proc/self/status").read_text().split("VmRSS:")[1].split()[0])
    return {"first_ms": time.process_time() * 1e3, "rss_mib": resident / 1024}


async def request(count=30):
    return {"request_us": await microseconds(["request 200"] * count, history(40, 500), 200, 1) / count}


async def long(count=30):
    return {"long_us": await microseconds([f"long {count}"], history(100, 2048), calls=count) / count}


async def crowd(count=100):
    return {"crowd_us": await microseconds([f"crowd {count}"] * 200, deltas=count, together=True) / count / 200}


async def turns(count=100):
    return {"turns_us": await microseconds([f"turns {count}"], calls=count) / count}


async def burst(count=20_000):
    return {"burst_us": await microseconds([f"burst {count}"], deltas=count) / count}


async def paced(count=1000):
    return {"paced_us": await microseconds([f"paced {count}"], deltas=count) / count}


async def correction():
    """From a correction, sent while a tool runs that ignores it, until its request has reached the server."""
    waits = []
    for _ in range(5):
        sent = []

        def correct(steer, sent=sent):
            def send():
                sent.append(time.monotonic() * 1e6)
                steer("correction 1")

            workload.on_slow_start.append(lambda: asyncio.get_running_loop().call_later(0.02, send))

        waits.append(float(await adapter.correct(run, "slow 1", correct)) - sent[0])
    await run("turns 50", adapter.to_history([]))
    return {"correction_us": statistics.median(waits), "gap_us": float(await run("gap 1", adapter.to_history([])))}


async def main():
    if JOBS != ["first"]:
        await turns(20), await burst(2000), await request(5)
    return {key: value for job in JOBS for key, value in (await globals()[job]()).items()}


print(json.dumps(asyncio.run(main())))
