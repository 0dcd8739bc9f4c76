"""A stored session, as any process sees it."""

from __future__ import annotations

from operator import itemgetter
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypeVar, cast, overload

from ._channel import Handle
from ._errors import ModelError, OptionsError
from ._events import EventStream
from ._inputs import ReturnedMessage, WithdrawnText, call_answer, user_input
from ._loops import process
from ._output import Output
from ._results import Outcome
from ._spelling import to_core

if TYPE_CHECKING:
    from collections.abc import Callable, Mapping

    from typing_extensions import TypeForm, Unpack

    from . import types
    from ._channel import Json
    from ._pending import Pending
    from ._typing import MessageOptions, PromptOptions, WhenBusy

T = TypeVar("T")

_disposition = itemgetter("disposition")


class Store(Protocol):
    """All that a handle needs of its `SessionStore`."""

    def _open(self) -> Handle: ...
    def _ask(self, operation: Json, convert: Callable[[Any], Any] = ...) -> Pending[Any]: ...


class SessionHandle:
    """Has a `Session`'s control methods, for a session that may run on any worker.

    A call takes its place in this process's order when it is made, and its effect is durable when it has been awaited.
    Cancelling the wait changes nothing. Repeated with the same `request_id`, a call gets its first answer.
    """

    __slots__ = ("_output", "_store", "id", "metadata")

    def __init__(self, store: Store, id: str, metadata: Mapping[str, Any] | None) -> None:
        self._store = store
        self._output: Output | None = None
        self.id = id
        self.metadata: dict[str, Any] = dict(metadata or {})

    def __repr__(self) -> str:
        return f"<SessionHandle {self.id!r}>"

    def submit(
        self,
        text: str = "",
        streaming_behavior: WhenBusy | None = None,
        *,
        request_id: str | None = None,
        **options: Unpack[MessageOptions],
    ) -> Pending[types.Disposition]:
        """Starts a run, or joins the named queue if the session is busy. It does not wait for the run."""
        return self._call(
            {"type": "prompt", **user_input(text, streaming_behavior, **options)}, request_id, _disposition
        )

    @overload
    def prompt(
        self, text: str = "", *, output: None = None, request_id: str | None = None, **options: Unpack[PromptOptions]
    ) -> Pending[Outcome[None]]: ...
    @overload
    def prompt(
        self, text: str = "", *, output: TypeForm[T], request_id: str | None = None, **options: Unpack[PromptOptions]
    ) -> Pending[Outcome[T]]: ...
    @overload
    def prompt(
        self, text: str = "", *, output: object, request_id: str | None = None, **options: Unpack[PromptOptions]
    ) -> Pending[Outcome[Any]]: ...
    def prompt(
        self, text: str = "", *, output: object = None, request_id: str | None = None, **options: Any
    ) -> Pending[Outcome[Any]]:
        """As `submit`, and gives the outcome. Only the JSON Schema of `output` reaches the worker."""
        retries = options.pop("output_retries", None)
        if output is None and retries is not None:
            raise OptionsError("output_retries needs an output", "invalid_options")
        wanted = self._output = None if output is None else Output(output)
        request: types.OutputRequest | None = {"schema": wanted.schema, "retries": retries} if wanted else None
        return self._run({"type": "run", "input": user_input(text, **options), "output": request}, request_id)

    def resume(self, *, request_id: str | None = None) -> Pending[Outcome[Any]]:
        """Runs from the transcript and the queues as they stand."""
        return self._run({"type": "resume"}, request_id)

    def resolve_call(
        self,
        tool_call_id: str,
        answer: types.CallAnswer | None = None,
        /,
        *,
        request_id: str | None = None,
        **fields: Unpack[types.CallAnswer],
    ) -> Pending[Outcome[Any]]:
        """Answers a call that waits, and gives the outcome of the next settlement."""
        answered = call_answer(answer, fields)
        return self._run({"type": "resolve_call", "toolCallId": tool_call_id, "answer": answered}, request_id)

    def steer(
        self, text: str = "", *, now: bool = False, request_id: str | None = None, **options: Unpack[MessageOptions]
    ) -> Pending[types.Disposition]:
        """Queues a message for the end of the current turn, which `now` brings forward."""
        return self._call({"type": "steer", **user_input(text, None, **options), "now": now}, request_id, _disposition)

    def follow_up(
        self, text: str = "", *, request_id: str | None = None, **options: Unpack[MessageOptions]
    ) -> Pending[types.Disposition]:
        """Queues a message for when there is no other work."""
        return self._call({"type": "follow_up", **user_input(text, None, **options)}, request_id, _disposition)

    def send_message(
        self,
        text: str,
        deliver_as: WhenBusy = "steer",
        trigger_turn: bool = False,
        *,
        urgent: bool = False,
        custom_type: str | None = None,
        request_id: str | None = None,
    ) -> Pending[str]:
        """Queues a notice from the program, and gives the id that can withdraw it."""
        notice: types.SendMessageOperation = {
            "type": "send_message",
            "text": text,
            "deliverAs": cast("types.StreamingBehavior", deliver_as),
            "triggerTurn": trigger_turn,
            "urgent": urgent,
            "customType": custom_type,
        }
        return self._call(notice, request_id)

    def clear_queue(self, *, request_id: str | None = None) -> Pending[types.Cleared]:
        """Empties both queues, and hands their messages back."""
        return self._call({"type": "clear_queue"}, request_id)

    followUp = follow_up
    clearQueue = clear_queue

    def interrupt(self, *, request_id: str | None = None) -> Pending[types.Cleared]:
        """Clears the queues and aborts, as one step."""
        return self._call({"type": "interrupt"}, request_id)

    def abort(self, queued: types.AbortMode | None = None, *, request_id: str | None = None) -> Pending[None]:
        """Stops the run. Queued messages continue in a new one, unless `queued` is "keep"."""
        return self._call({"type": "abort", "queued": queued}, request_id)

    def stop_call(self, tool_call_id: str, *, request_id: str | None = None) -> Pending[None]:
        """Cancels one running or detached call."""
        return self._call({"type": "stop_call", "toolCallId": tool_call_id}, request_id)

    def edit_queued(self, message_id: str, text: str, *, request_id: str | None = None) -> Pending[None]:
        return self._call({"type": "edit_queued", "messageId": message_id, "message": text}, request_id)

    def move_queued(
        self,
        message_id: str,
        queue: types.Destination | Literal["follow_up"],
        index: int | None = None,
        *,
        request_id: str | None = None,
    ) -> Pending[None]:
        """Without an index, the message goes last."""
        name = cast("types.Destination", queue)
        return self._call({"type": "move_queued", "messageId": message_id, "queue": name, "index": index}, request_id)

    def withdraw_queued(self, message_id: str, *, request_id: str | None = None) -> Pending[WithdrawnText]:
        """Takes one message back. It gives the text, which also has the message's `images` and `documents`."""
        return self._call({"type": "withdraw_queued", "messageId": message_id}, request_id, WithdrawnText.from_wire)

    def rewind(self, message_id: str, *, request_id: str | None = None) -> Pending[ReturnedMessage]:
        """Takes that user message and all after it out of the conversation, and gives it back."""
        operation: types.Operation = {"type": "rewind", "messageId": message_id}
        return self._call(operation, request_id, lambda data: ReturnedMessage({"images": [], "documents": [], **data}))

    def fork(
        self, new_id: str, message_id: str | None = None, *, request_id: str | None = None
    ) -> Pending[SessionHandle]:
        """Makes a session with this one's metadata and its conversation, up to and including that message."""
        fork = SessionHandle(self._store, new_id, self.metadata)
        return self._ask("fork", lambda _: fork, requestId=request_id, newId=new_id, messageId=message_id)

    def set_system_prompt(self, text: str, *, request_id: str | None = None) -> Pending[None]:
        """Applies from the next request, and outranks the options on every worker."""
        return self._call({"type": "set_system_prompt", "systemPrompt": text}, request_id)

    def remove_tool(self, name: str, *, request_id: str | None = None) -> Pending[None]:
        """Applies from the next request, and outranks the options on every worker."""
        return self._call({"type": "remove_tool", "name": name}, request_id)

    def set_budget(
        self, budget: types.Budget | None = None, /, *, request_id: str | None = None, **limits: Unpack[types.Budget]
    ) -> Pending[None]:
        """Outranks the options on every worker. With no limits, the session has no budget."""
        spelled = to_core({**(budget or {}), **limits} or None, {})
        return self._call({"type": "set_budget", "budget": spelled}, request_id)

    def compact(
        self, instructions: str | None = None, *, request_id: str | None = None
    ) -> Pending[types.CompactionResult]:
        """Summarizes the older part of an idle session's conversation."""
        return self._call({"type": "compact", "customInstructions": instructions}, request_id)

    def settled(self, *, request_id: str | None = None) -> Pending[None]:
        """Ends when the work accepted so far has settled."""
        return self._call({"type": "settled"}, request_id)

    def snapshot(self) -> Pending[types.SnapshotEvent]:
        """The `snapshot` event. It needs no worker unless one runs the session."""
        return self._call({"type": "get_snapshot"}, None)

    def usage(self) -> Pending[types.TotalUsage]:
        """What the session and its children have spent, which is what its budget counts."""
        return self._call({"type": "get_usage"}, None)

    def events(self) -> EventStream:
        """A snapshot and then every event, for `async for`. Wherever some were missed, there is a new snapshot."""
        store = self._store._open()
        target = store.channel.call(store.target, {"type": "events", "id": self.id, "metadata": self.metadata})["value"]
        return EventStream(Handle(store.channel, target), self)

    def request(
        self, command: types.Command | Mapping[str, Any], *, request_id: str | None = None
    ) -> Pending[types.Response]:
        """Serves one command of the protocol. A refusal is a response, and only the store's failures raise."""
        return self._ask("request", trace=_trace(), requestId=request_id, command=command)

    def delete(self) -> Pending[bool]:
        """Stops the session and removes it, after the check of this handle's metadata. False if there was none."""
        return self._ask("delete")

    def _run(self, operation: types.Operation, request_id: str | None) -> Pending[Outcome[Any]]:
        wanted = self._output

        def read(outcome: Mapping[str, Any]) -> Outcome[Any]:
            try:
                return Outcome.from_wire(outcome, wanted.value_of if wanted else None)
            except ValueError as error:
                why = f"the output fits its JSON Schema, but not its type: {error}"
                raise ModelError(why, "invalid_output", Outcome.from_wire(outcome)) from error

        return self._call(operation, request_id, read)

    def _call(
        self, operation: types.Operation, request_id: str | None, convert: Callable[[Any], Any] = lambda data: data
    ) -> Pending[Any]:
        return self._ask("call", convert, trace=_trace(), requestId=request_id, operation=operation)

    def _ask(self, kind: str, convert: Callable[[Any], Any] = lambda data: data, **fields: object) -> Pending[Any]:
        return self._store._ask({"type": kind, "id": self.id, "metadata": self.metadata, **fields}, convert)


def _trace() -> dict[str, str] | None:
    return process.recorder.carrier() if process.recorder else None
