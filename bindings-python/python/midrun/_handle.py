"""A stored session, as any process sees it."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any, Protocol, TypeVar, overload

from ._channel import Handle
from ._errors import ModelError
from ._events import EventStream
from ._handle_controls import HandleControls
from ._inputs import as_is, budget_operation, user_input
from ._loops import process
from ._output import Output, wanted_output
from ._results import Outcome
from ._spelling import to_core

if TYPE_CHECKING:
    from collections.abc import Callable, Mapping

    from typing_extensions import TypeForm, Unpack

    from . import types
    from ._channel import Json
    from ._pending import Pending
    from ._typing import PromptOptions

T = TypeVar("T")


class Store(Protocol):
    """All that a handle needs of its `SessionStore`."""

    def _open(self) -> Handle: ...
    def _ask(self, operation: Json, convert: Callable[[Any], Any] = ...) -> Pending[Any]: ...


class SessionHandle(HandleControls):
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
        operation, self._output = stored_run(text, output, **options)
        return self._run(operation, request_id)

    followUp = HandleControls.follow_up
    clearQueue = HandleControls.clear_queue

    def fork(
        self, new_id: str, message_id: str | None = None, *, request_id: str | None = None
    ) -> Pending[SessionHandle]:
        """Makes a session with this one's metadata and its conversation, up to and including that message."""
        fork = SessionHandle(self._store, new_id, self.metadata)
        return self._ask("fork", lambda _: fork, requestId=request_id, newId=new_id, messageId=message_id)

    def set_budget(
        self, budget: types.Budget | None = None, /, *, request_id: str | None = None, **limits: Unpack[types.Budget]
    ) -> Pending[None]:
        """Outranks the options on every worker. With no limits, the session has no budget."""
        return self._call(to_core(budget_operation(budget, limits), {}), request_id)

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
        return self._call(operation, request_id, partial(stored_outcome, self._output))

    def _call(self, operation: types.Operation, request_id: str | None, read: Callable[[Any], T] = as_is) -> Pending[T]:
        return self._store._ask(stored_call(self.id, self.metadata, operation, request_id), read)

    def _ask(self, kind: str, read: Callable[[Any], Any] = as_is, **fields: object) -> Pending[Any]:
        return self._store._ask({"type": kind, "id": self.id, "metadata": self.metadata, **fields}, read)


def stored_call(id: str, metadata: Json, operation: types.Operation, request_id: str | None) -> Json:
    """What asks a store for an operation on one of its sessions."""
    session = {"id": id, "metadata": metadata}
    return {"type": "call", **session, "trace": _trace(), "requestId": request_id, "operation": operation}


def stored_run(
    text: str, output: object, /, output_retries: int | None = None, **options: Any
) -> tuple[types.RunOperation, Output | None]:
    """A prompt whose `output` is only a JSON Schema, and what makes the caller's type of the value."""
    wanted = wanted_output(output, output_retries)
    request: types.OutputRequest | None = {"schema": wanted.schema, "retries": output_retries} if wanted else None
    return {"type": "run", "input": user_input(text, **options), "output": request}, wanted


def stored_outcome(wanted: Output | None, outcome: Mapping[str, Any]) -> Outcome[Any]:
    try:
        return Outcome.from_wire(outcome, wanted.value_of if wanted else None)
    except ValueError as error:
        why = f"the output fits its JSON Schema, but not its type: {error}"
        raise ModelError(why, "invalid_output", Outcome.from_wire(outcome)) from error


def _trace() -> dict[str, str] | None:
    return process.recorder.carrier() if process.recorder else None
