"""Stored sessions as steps of a Temporal workflow. It needs the extra `midrun[temporal]`."""

from __future__ import annotations

import asyncio
import dataclasses
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from temporalio import activity, workflow
from temporalio.exceptions import ApplicationError
from temporalio.plugin import SimplePlugin
from temporalio.worker.workflow_sandbox import SandboxedWorkflowRunner

from ._errors import MidrunError, OptionsError
from ._handle import stored_call, stored_outcome, stored_run
from ._inputs import resolve_operation
from ._store import SessionStore

if TYPE_CHECKING:
    from collections.abc import Awaitable, Callable, Mapping

    from temporalio.worker import Worker, WorkflowRunner
    from typing_extensions import Unpack

    from . import types
    from ._results import Outcome
    from ._typing import PromptOptions

__all__ = ["Plugin", "prompt", "resolve_call"]

_RUN, _STOP = "midrun.run", "midrun.stop"
_HEARTBEAT_SECONDS = 1
# Heartbeats find a dead worker, and the session's own limits bound a run.
_DEFAULTS: workflow.ActivityConfig = {
    "heartbeat_timeout": timedelta(seconds=10),
    "start_to_close_timeout": timedelta(days=365),
    "cancellation_type": workflow.ActivityCancellationType.WAIT_CANCELLATION_COMPLETED,
}


async def prompt(
    id: str,
    text: str = "",
    *,
    metadata: Mapping[str, Any] | None = None,
    output: object = None,
    request_id: str | None = None,
    activity_options: workflow.ActivityConfig | None = None,
    **options: Unpack[PromptOptions],
) -> Outcome[Any]:
    """In a workflow, `SessionHandle.prompt` as one activity. The outcome has no `messages`."""
    # A cancelled workflow withdraws its prompt by this id, if that is still queued.
    options["message_id"] = options.get("message_id") or str(workflow.uuid4())
    operation, wanted = stored_run(text, output, **options)
    return stored_outcome(wanted, await _as_activity(id, metadata, operation, request_id, activity_options))


async def resolve_call(
    id: str,
    tool_call_id: str,
    answer: types.CallAnswer | None = None,
    /,
    *,
    metadata: Mapping[str, Any] | None = None,
    request_id: str | None = None,
    activity_options: workflow.ActivityConfig | None = None,
    **fields: Unpack[types.CallAnswer],
) -> Outcome[Any]:
    """In a workflow, `SessionHandle.resolve_call` as one activity. The outcome has no `messages`."""
    operation = resolve_operation(tool_call_id, answer, fields)
    return stored_outcome(None, await _as_activity(id, metadata, operation, request_id, activity_options))


async def _as_activity(
    id: str,
    metadata: Mapping[str, Any] | None,
    operation: types.Operation,
    request_id: str | None,
    given: workflow.ActivityConfig | None,
) -> Any:
    call = stored_call(id, dict(metadata or {}), operation, request_id or str(workflow.uuid4()))
    options = _DEFAULTS | (given or {})
    running = workflow.start_activity(_RUN, call, **options)
    try:
        return await asyncio.shield(running)
    except asyncio.CancelledError:
        # An activity hears of this only with a heartbeat, and not at all between two attempts.
        running.cancel()
        options["activity_id"] = None
        stopping = workflow.start_activity(_STOP, call, **options)
        await asyncio.gather(running, stopping, return_exceptions=True)
        raise


class Plugin(SimplePlugin):
    """Lets a Temporal worker serve `prompt` and `resolve_call` from this store, which stays yours to close."""

    def __init__(self, store: SessionStore) -> None:
        if not isinstance(store, SessionStore):
            raise OptionsError(f"the plugin needs a SessionStore, not {type(store).__name__}", "invalid_options")
        self._store = store
        super().__init__(
            "midrun",
            activities=[self._run, self._stop],
            workflow_runner=_with_midrun_passed_through,
            workflow_failure_exception_types=[MidrunError],
        )

    async def run_worker(self, worker: Worker, next: Callable[[Worker], Awaitable[None]]) -> None:
        await self._store.ready()
        await next(worker)

    @activity.defn(name=_RUN)
    async def _run(self, call: dict[str, Any]) -> dict[str, Any]:
        try:
            return {**await _with_heartbeats(self._store._ask(call)), "messages": []}
        except asyncio.CancelledError:
            # The workflow's stop came before this call. A timeout or a worker's shutdown leaves the run to the retry.
            if (details := activity.cancellation_details()) and details.cancel_requested:
                await self._stop(call)
            raise

    @activity.defn(name=_STOP)
    async def _stop(self, call: dict[str, Any]) -> None:
        async def stop() -> None:
            handle = self._store.get(call["id"], call["metadata"])
            if message_id := call["operation"].get("input", {}).get("messageId"):
                try:
                    await handle.withdraw_queued(message_id, request_id=f"{call['requestId']}/withdraw")
                    return
                except MidrunError as error:
                    if error.code != "not_queued":
                        raise
            await handle.abort("keep")

        await _with_heartbeats(stop())


async def _with_heartbeats(wait: Awaitable[Any]) -> Any:
    waiting = asyncio.ensure_future(wait)
    try:
        while not waiting.done():
            activity.heartbeat()
            await asyncio.wait([waiting], timeout=_HEARTBEAT_SECONDS)
        return waiting.result()
    except MidrunError as error:
        # Any other error is the call's recorded answer, which a retry would only get again.
        is_open = error.request_id is not None or error.code in ("store", "no_worker")
        raise ApplicationError(error.message, type=error.code, non_retryable=not is_open) from None
    finally:
        waiting.cancel()


def _with_midrun_passed_through(runner: WorkflowRunner | None) -> WorkflowRunner:
    """The sandbox imports modules anew for each workflow, which a native module does not allow."""
    runner = runner or SandboxedWorkflowRunner()
    if isinstance(runner, SandboxedWorkflowRunner):
        return dataclasses.replace(runner, restrictions=runner.restrictions.with_passthrough_modules("midrun"))
    return runner
