"""A worker for tests to kill, pause or replace. It prints a line when it is ready."""

import asyncio
import json
import signal
import sys

import midrun
from rig import Agent


async def main(name, location, folder, prompts, options):
    agent, stop = Agent(name, folder), asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stop.set)
    asyncio.get_running_loop().add_signal_handler(signal.SIGUSR1, agent.gate.set)
    async with midrun.SessionStore(location, session=agent.options, **options) as store:
        for id, text in prompts:
            await store.get(id).submit(text, message_id=id)
        print("ready", flush=True)
        await stop.wait()


asyncio.run(main(*json.loads(sys.argv[1])))
