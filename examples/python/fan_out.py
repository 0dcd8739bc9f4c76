"""A parent fans out to three children, a live table follows them, and one is steered."""

import asyncio
import os
import sys
from collections.abc import Iterator

import midrun
from midrun.types import ModelDelta, ModelRequest, SupervisorEvent

SERVICES = ["billing", "search", "email"]
STEER = "Look at the timeouts too."

PARENT = midrun.ScriptedModel(
    [
        {
            "tool_calls": [
                {"name": "Agent", "arguments": {"subagent_type": "auditor", "prompt": service}} for service in SERVICES
            ]
        },
        "All three audits are in.",
    ]
)


def scripted_auditor(request: ModelRequest) -> Iterator[str | ModelDelta]:
    """Stands in for a model: it reads one log for each thing that it is told, and then reports."""
    told = [
        block["text"]
        for message in request["messages"]
        if message["role"] == "user"
        for block in message["content"]
        if block["type"] == "text"
    ]
    if request["messages"][-1]["role"] == "user":
        yield {"type": "toolCall", "name": "read_log", "arguments": {"service": told[0]}}
    else:
        yield f"{told[0]} is healthy" + (", timeouts included" if STEER in told else "")
    yield {"type": "usage", "input": 100 * len(request["messages"]), "output": 20}


async def read_log(service: str) -> str:
    """Read the latest log of a service."""
    await asyncio.sleep(0.5)
    return f"{service}: no errors"


class Table:
    """Redraws itself in a terminal. Elsewhere only its last state is printed."""

    def __init__(self, supervisor: midrun.Supervisor) -> None:
        self.supervisor = supervisor
        self.height = 0

    def draw(self) -> None:
        rows = [f"{'agent':<9} {'status':<10} {'turns':>5} {'tokens':>6}  doing"]
        for record in self.supervisor.records:
            doing = ", ".join(record.active_tools) or record.error or record.result
            doing = "".join(filter(str.isprintable, doing))[:42]
            rows.append(f"{record.id:<9} {record.status:<10} {record.turns:>5} {record.usage['total']:>6}  {doing}")
        print(f"\x1b[{self.height}F\x1b[J" if self.height else "", "\n".join(rows), sep="", flush=True)
        self.height = len(rows)


async def main() -> None:
    model = os.environ.get("MIDRUN_MODEL")
    print("Using the model in MIDRUN_MODEL." if model else "Using a scripted model; set MIDRUN_MODEL for a real one.")
    auditor: midrun.AgentType = {"description": "Audits one service from its log.", "tools": [read_log], "max_turns": 5}
    async with (
        midrun.Supervisor(model=None if model else scripted_auditor, agents={"auditor": auditor}) as supervisor,
        midrun.Session(model=None if model else PARENT, supervisor=supervisor) as parent,
    ):

        def steer_the_first_to_work(event: SupervisorEvent) -> None:
            if event["type"] == "tool_start":
                stop_watching()
                supervisor.agent(event["record"]["id"]).steer(STEER)

        stop_watching = supervisor.subscribe(steer_the_first_to_work)
        table = Table(supervisor)
        if sys.stdout.isatty():
            supervisor.subscribe(lambda _: table.draw())
        outcome = await parent.prompt(f"Have one auditor each check {', '.join(SERVICES)}, all at once.")
        table.draw()
    print(outcome.text)


if __name__ == "__main__":
    asyncio.run(main())
