"""A support agent on a session store: a child looks the order up, a person approves the refund, and a budget caps it.

Run it with a folder or a Postgres URL, or with neither for a temporary folder.
"""

import asyncio
import os
import sys
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import midrun
from midrun.types import ModelDelta, ModelRequest, PendingCall

ORDERS = {"ada": {"A17": "a kettle for 40 dollars, which arrived broken"}}
TOKENS_PER_CUSTOMER = 50_000


@dataclass
class Finding:
    order: str
    dollars: int
    refundable: bool


def look_up_order(order: str, context: midrun.ToolContext) -> str:
    """Describe one of this customer's orders."""
    return ORDERS[context.metadata["customer"]].get(order, "There is no such order.")


@midrun.tool(needs_approval=lambda dollars: dollars > 20)
def refund(order: str, dollars: int, context: midrun.ToolContext) -> str:
    """Pay the customer back."""
    print(f"  refunding {dollars} dollars to {context.metadata['customer']} for {order}")
    return "The refund is on its way."


def stand_in(request: ModelRequest) -> Iterator[str | ModelDelta]:
    """Plays both agents when MIDRUN_MODEL names no model."""
    steps: list[tuple[str, dict[str, Any]]] = [
        ("Agent", {"subagent_type": "investigator", "prompt": "Can order A17 be refunded?"}),
        ("refund", {"order": "A17", "dollars": 40}),
    ]
    if any(tool["name"] == "look_up_order" for tool in request["tools"]):
        finding = {"order": "A17", "dollars": 40, "refundable": True}
        steps = [("look_up_order", {"order": "A17"}), ("final_result", finding)]
    done = sum(message["role"] == "toolResult" for message in request["messages"])
    if done < len(steps):
        yield {"type": "toolCall", "name": steps[done][0], "arguments": steps[done][1]}
    else:
        yield "I am sorry about the kettle. Your 40 dollars are on their way."
    yield {"type": "usage", "input": 300, "output": 20}


MODEL = os.environ.get("MIDRUN_MODEL") or stand_in
INVESTIGATOR: midrun.AgentType = {
    "description": "Finds out whether an order can be refunded",
    "system_prompt": "Look the order up. Damaged goods are refundable.",
    "tools": [look_up_order],
    "output": Finding,
    "max_turns": 5,
}


def worker(location: str, supervisor: midrun.Supervisor) -> midrun.SessionStore:
    def options(id: str, metadata: Mapping[str, Any]) -> dict[str, Any]:
        return {
            "model": MODEL,
            "system_prompt": f"You help {metadata['customer']}. Have each order investigated before you refund it.",
            "tools": [refund],
            "supervisor": supervisor,
            "budget": {"tokens": TOKENS_PER_CUSTOMER},
            # What the customer writes while a refund waits does not cancel it.
            "when_waiting": "hold",
        }

    return midrun.SessionStore(location, session=options)


async def customer_writes(location: str) -> list[PendingCall]:
    async with (
        midrun.Supervisor(MODEL, agents={"investigator": INVESTIGATOR}) as supervisor,
        worker(location, supervisor) as store,
    ):
        chat = store.get("ticket-1", metadata={"customer": "ada"})
        print("Customer: My kettle, order A17, arrived broken.")
        outcome = await chat.prompt("My kettle, order A17, arrived broken.")
        for record in supervisor.records:
            print(f"  {record.type}: {record.output}")
        if outcome.stop_reason != "waiting":
            print("Agent:", outcome.text)
        return outcome.pending_calls


async def manager_approves(location: str, call: PendingCall) -> None:
    """This could be days later, on another machine."""
    async with (
        midrun.Supervisor(MODEL, agents={"investigator": INVESTIGATOR}) as supervisor,
        worker(location, supervisor) as store,
    ):
        chat = store.get("ticket-1", metadata={"customer": "ada"})
        print(f"Manager: I approve {call['toolName']} {call['input']}")
        print("Agent:", (await chat.resolve_call(call["toolCallId"], approve=True)).text)
        usage = await chat.usage()
        own, children = usage["totalTokens"], usage["children"]["totalTokens"]
        print(f"Spent {own} tokens, and {children} in children, of {TOKENS_PER_CUSTOMER}.")


async def main(location: str) -> None:
    for call in await customer_writes(location):
        await manager_approves(location, call)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(main(sys.argv[1] if len(sys.argv) > 1 else folder))
