"""The workflows of the Temporal tests. As a program, a worker for them to kill."""

import asyncio
import json
import sys
from datetime import timedelta

import midrun.temporal
from temporalio import workflow

with workflow.unsafe.imports_passed_through():
    from rig import Agent
    from temporalio.client import Client
    from temporalio.worker import Worker


@workflow.defn
class Chat:
    """One prompt, whose approvals come by signal."""

    def __init__(self):
        self.approved, self.asked = None, False

    @workflow.signal
    def answer(self, approved: bool):
        self.approved = approved

    @workflow.query
    def is_asking(self) -> bool:
        return self.asked

    @workflow.run
    async def run(self, id: str, text: str, options: dict) -> dict:
        quick = {"heartbeat_timeout": timedelta(seconds=3)}
        outcome = await midrun.temporal.prompt(id, text, activity_options=quick, **options)
        for call in outcome.pending_calls:
            self.asked = True
            await workflow.wait_condition(lambda: self.approved is not None)
            outcome = await midrun.temporal.resolve_call(id, call["toolCallId"], approve=self.approved)
        return {"text": outcome.text, "stop": outcome.stop_reason, "messages": outcome.messages}


def worker(client, queue, store):
    return Worker(client, task_queue=queue, workflows=[Chat], plugins=[midrun.temporal.Plugin(store)])


async def main(address, queue, location, folder, options):
    async with midrun.SessionStore(location, session=Agent("doomed", folder).options, **options) as store:
        await worker(await Client.connect(address), queue, store).run()


if __name__ == "__main__":
    asyncio.run(main(*json.loads(sys.argv[1])))
