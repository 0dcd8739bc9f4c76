"""`midrun.temporal`, against Temporal's own development server."""

import asyncio
import json
import subprocess
import sys
import uuid

import pytest
import workflows
from rig import HERE, Agent, on, texts, until
from servers import free_port, program, wait_until
from temporalio.client import Client, WorkflowFailureError
from temporalio.exceptions import CancelledError

pytestmark = on("postgres")


@pytest.fixture(scope="module")
def address():
    temporal, port = program("temporal"), free_port()
    command = [temporal, "server", "start-dev", "--headless", "--ip=127.0.0.1", f"--port={port}", "--log-level=never"]
    health = [temporal, "operator", "namespace", "describe", "--namespace=default", f"--address=127.0.0.1:{port}"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as server:
        try:
            wait_until(lambda: not subprocess.run(health, capture_output=True).returncode, "Temporal did not start")
            yield f"127.0.0.1:{port}"
        finally:
            server.kill()


class Fleet:
    def __init__(self, client, place):
        self.client, self.place, self.queue, self.agent = client, place, str(uuid.uuid4()), Agent()

    async def serve(self, **options):
        store = await self.place.worker(self.agent, **options)
        await self.place.stack.enter_async_context(workflows.worker(self.client, self.queue, store))

    def start(self, text, **options):
        args = ["chat", text, options]
        return self.client.start_workflow(workflows.Chat.run, args=args, id=str(uuid.uuid4()), task_queue=self.queue)

    async def chat(self):
        return (await self.place.open()).get("chat")


@pytest.fixture
async def fleet(address, place):
    return Fleet(await Client.connect(address), place)


async def cancel(running):
    await running.cancel()
    with pytest.raises(WorkflowFailureError) as caught:
        await running.result()
    assert isinstance(caught.value.cause, CancelledError)


async def test_a_steer_from_outside_reaches_the_run_and_not_the_history(fleet):
    await fleet.serve()
    running = await fleet.start("use wait")
    await fleet.agent.started["chat"].wait()
    await (await fleet.chat()).steer("turn left")
    fleet.agent.gate.set()
    assert await running.result() == {"text": "here: turn left", "stop": "stop", "messages": []}
    events = (await running.fetch_history()).events
    assert sum(event.HasField("activity_task_scheduled_event_attributes") for event in events) == 1
    assert not any(b"waited" in event.SerializeToString() for event in events)


@pytest.mark.parametrize("approved", [True, False])
async def test_an_approval_comes_by_signal(fleet, approved):
    await fleet.serve()
    running = await fleet.start("use drop")
    await until(lambda: running.query(workflows.Chat.is_asking))
    assert fleet.agent.calls == []
    await running.signal(workflows.Chat.answer, approved)
    assert ((await running.result())["text"] == "here: dropped") == approved
    assert len(fleet.agent.calls) == approved


async def test_a_cancelled_workflow_aborts_its_run_and_keeps_the_queues(fleet):
    await fleet.serve()
    running, chat = await fleet.start("use wait"), await fleet.chat()
    await fleet.agent.started["chat"].wait()
    await chat.follow_up("later")
    await cancel(running)
    snapshot = await chat.snapshot()
    assert not snapshot["isStreaming"] and snapshot["queue"]["followUp"] == ["later"]


async def test_a_cancelled_workflow_whose_prompt_is_queued_leaves_the_run_alone(fleet):
    await fleet.serve()
    first, chat = await fleet.start("use wait"), await fleet.chat()
    await fleet.agent.started["chat"].wait()
    second = await fleet.start("never mind", streaming_behavior="followUp")

    async def is_queued():
        return (await chat.snapshot())["queue"]["followUp"]

    await until(is_queued)
    await cancel(second)
    fleet.agent.gate.set()
    assert (await first.result())["text"] == "here: waited"
    assert texts((await chat.snapshot())["messages"]) == ["use wait"]


async def test_the_retry_after_a_killed_worker_joins_the_run(fleet, address, place):
    arguments = [address, fleet.queue, place.location, str(place.folder), place.options | {"lease_ms": 1500}]
    doomed = await asyncio.create_subprocess_exec(sys.executable, HERE / "workflows.py", json.dumps(arguments))
    try:
        running = await fleet.start("use wait")
        await until(place.calls)
    finally:
        doomed.kill()
        await doomed.wait()
    await fleet.serve(lease_ms=1500)
    assert (await running.result())["stop"] == "stop"
    assert place.calls() == ["doomed wait chat"] and fleet.agent.calls == []
    assert texts((await (await fleet.chat()).snapshot())["messages"]) == ["use wait"]


async def test_another_tenant_fails_the_workflow_without_a_retry(fleet):
    await fleet.serve()
    await (await fleet.start("hello", metadata={"tenant": "a"})).result()
    with pytest.raises(WorkflowFailureError) as caught:
        await (await fleet.start("hello", metadata={"tenant": "b"})).result()
    assert (caught.value.cause.cause.type, caught.value.cause.cause.non_retryable) == ("metadata_mismatch", True)
