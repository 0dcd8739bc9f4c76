"""Steers an agent in the middle of a tool call. It uses the model in MIDRUN_MODEL, or else a scripted one."""

import asyncio
import os

import midrun

SCRIPT = midrun.ScriptedModel(
    [
        {"tool_calls": [{"name": "migrate", "arguments": {"table": "orders"}}]},
        "Migrated orders, and left users alone.\n",
        "Summary: one table migrated, one skipped.\n",
    ]
)


async def main() -> None:
    working = asyncio.Event()

    async def migrate(table: str) -> str:
        """Migrate one table."""
        working.set()
        await asyncio.sleep(0.2)
        return f"{table} is migrated"

    model = os.environ.get("MIDRUN_MODEL")
    print("Using the model in MIDRUN_MODEL." if model else "Using a scripted model; set MIDRUN_MODEL for a real one.")
    async with midrun.Session(model=None if model else SCRIPT, tools=[migrate]) as session:
        session.subscribe(lambda event: print(midrun.text_delta(event), end="", flush=True))
        run = asyncio.create_task(session.prompt("Migrate the tables orders and users, one at a time."))
        await asyncio.wait([run, asyncio.create_task(working.wait())], return_when=asyncio.FIRST_COMPLETED)
        print("steer:", session.steer("Leave the users table alone."))
        print("follow-up:", session.follow_up("Then write a summary."))
        outcome = await run
        print(f"The run ended with {outcome.stop_reason!r} after {len(outcome.messages)} messages.")


if __name__ == "__main__":
    asyncio.run(main())
