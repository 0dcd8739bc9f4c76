"""A conversation that can be steered while it works. `generate_handle.py` makes a handle's methods of these."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal, TypeVar, cast, overload

from ._callbacks import Command, Handler, Listener, ResultHandler
from ._channel import ROOT, Channel, Handle
from ._connection import Connection, SharingHandle, SupervisorBase
from ._errors import OptionsError
from ._events import EventStream
from ._functions import Callback, is_async
from ._inputs import (
    ReturnedMessage,
    WithdrawnText,
    as_is,
    budget_operation,
    disposition_of,
    resolve_operation,
    returned_message,
    user_input,
)
from ._loops import running_loop
from ._models import RequestHandler, describe_model
from ._options import describe_options
from ._output import Output, wanted_output
from ._pending import Pending, wait_for_close
from ._results import Outcome
from ._run import Run
from ._tool_calls import describe_tool

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Mapping

    from typing_extensions import Self, TypeForm, Unpack

    from . import _typing, types
    from ._typing import MessageOptions, Model, PromptOptions, SessionOptions, Unsubscribe, WhenBusy

T = TypeVar("T")

_STARTING_COMMANDS = ("prompt", "run", "continue", "resume", "compact", "resolve_call")


class Session:
    """Every method takes effect at the call, from any thread and inside any callback."""

    # What the latest prompt with `output` asked for, which `resume` may still bring.
    _output: Output | None = None
    # The number under which a store waits for this session.
    _opening: int | None = None

    def __init__(
        self,
        model: Model | None = None,
        *,
        tools: Iterable[Callable[..., Any]] = (),
        supervisor: SupervisorBase | None = None,
        **options: Unpack[SessionOptions],
    ) -> None:
        if not isinstance(supervisor, SupervisorBase | None):
            raise OptionsError("supervisor must be a Supervisor", "invalid_options")
        channel = supervisor._core.channel if supervisor else Channel()
        supervising = supervisor._core.target if supervisor else None
        operation = {"type": "open_session", "supervisor": supervising, "opening": self._opening}
        described = describe_options({"model": model, "tools": tools, **options})
        target = channel.call(ROOT, operation, options=described)["value"]
        self._core = Connection(channel, target, SharingHandle(channel, target) if supervisor else None)

    @classmethod
    def _stored(cls, opening: int, options: Mapping[str, Any]) -> Self:
        session = cls.__new__(cls)
        session._opening = opening
        cls.__init__(session, **options)
        session._core._take_over(blocking=False)
        return session

    @classmethod
    def _of(cls, handle: Handle) -> Self:
        """A session that the core has opened on a channel that is already there."""
        session = cls.__new__(cls)
        session._core = Connection(handle.channel, handle.target, handle)
        return session

    def submit(
        self, text: str = "", streaming_behavior: WhenBusy | None = None, **options: Unpack[MessageOptions]
    ) -> types.Disposition:
        """Starts a run, or joins the named queue if the session is busy. It does not wait."""
        message = user_input(text, streaming_behavior, **options)
        return self._control({"type": "prompt", **message}, disposition_of, may_start=True)

    @overload
    def prompt(self, text: str = "", *, output: None = None, **options: Unpack[PromptOptions]) -> Run[None]: ...
    @overload
    def prompt(self, text: str = "", *, output: TypeForm[T], **options: Unpack[PromptOptions]) -> Run[T]: ...
    @overload
    def prompt(self, text: str = "", *, output: object, **options: Unpack[PromptOptions]) -> Run[Any]: ...
    def prompt(self, text: str = "", *, output: object = None, **options: Any) -> Run[Any]:
        """As `submit`, and gives the outcome when the session has settled. `output` is a type or a JSON Schema."""
        return self._prompt(text, output, running_loop() is None, **options)

    @overload
    def prompt_sync(
        self, text: str = "", *, output: None = None, **options: Unpack[PromptOptions]
    ) -> Outcome[None]: ...
    @overload
    def prompt_sync(self, text: str = "", *, output: TypeForm[T], **options: Unpack[PromptOptions]) -> Outcome[T]: ...
    @overload
    def prompt_sync(self, text: str = "", *, output: object, **options: Unpack[PromptOptions]) -> Outcome[Any]: ...
    def prompt_sync(self, text: str = "", *, output: object = None, **options: Any) -> Outcome[Any]:
        """As `prompt`, but it blocks, while callbacks run on the package's thread. Ctrl-C aborts the run."""
        return self._prompt(text, output, True, **options).wait()

    def _prompt(
        self, text: str, output: object, deferred: bool, /, output_retries: int | None = None, **options: Any
    ) -> Run[Any]:
        wanted = wanted_output(output, output_retries)
        request = wanted.describe(output_retries) if wanted else None
        return self._run({"type": "run", "input": user_input(text, **options), "output": request}, deferred, wanted)

    def _run(self, operation: types.Operation, deferred: bool, wanted: Output | None = None) -> Run[Any]:
        def start(blocking: bool) -> dict[str, Any]:
            nonlocal wanted
            called = self._core.start(operation, blocking)
            wanted = self._output = wanted or self._output
            return called

        def read(outcome: Mapping[str, Any]) -> Outcome[Any]:
            return Outcome.from_wire(outcome, wanted.value_of if wanted else None)

        return Run(self._core.channel, start, read, deferred=deferred, cancels=True)

    def _control(
        self,
        operation: types.Operation,
        read: Callable[[Any], T] = as_is,
        *,
        may_start: bool = False,
        starts_work: bool = False,
    ) -> T:
        """With `may_start` a run may begin now. With `starts_work`, what it queues keeps the caller's context."""
        core = self._core
        return read(core.start(operation)["value"] if may_start else core.ask(operation, starts_work=starts_work))

    def _pending(self, operation: types.Operation, *, may_start: bool = False, cancels: bool = False) -> Pending[Any]:
        core = self._core
        if may_start:
            return Pending(core.channel, lambda _: core.start(operation), cancels=cancels)
        return core.pending(operation, cancels=cancels)

    def resume(self) -> Run[Any]:
        """Runs from the transcript and the queues as they stand, toward an unfinished prompt's `output`."""
        return self._run({"type": "resume"}, deferred=running_loop() is None)

    def steer(self, text: str = "", *, now: bool = False, **options: Unpack[MessageOptions]) -> types.Disposition:
        """Queues a message for the end of the current turn. An idle session holds it for the next run.

        With `now` the turn ends at once: a reply is cut, and each running call goes the way of its tool's `on_steer`.
        """
        message = user_input(text, None, **options)
        return self._control({"type": "steer", **message, "now": now}, disposition_of, may_start=now, starts_work=True)

    def follow_up(self, text: str = "", **options: Unpack[MessageOptions]) -> types.Disposition:
        """Queues a message for when there is no other work. An idle session holds it for the next run."""
        message = user_input(text, None, **options)
        return self._control({"type": "follow_up", **message}, disposition_of, starts_work=True)

    def clear_queue(self) -> types.Cleared:
        """Empties both queues, and hands their messages back."""
        return self._control({"type": "clear_queue"})

    followUp = follow_up
    clearQueue = clear_queue

    def abort(self, queued: types.AbortMode | None = None) -> Pending[None]:
        """Stops the run. Queued messages continue in a new one, unless `queued` is "keep". It needs no await."""
        return self._pending({"type": "abort", "queued": queued})

    def interrupt(self) -> types.Cleared:
        """Clears the queues and aborts, as one step."""
        return self._control({"type": "interrupt"})

    def stop_call(self, tool_call_id: str) -> None:
        """Cancels one running or detached call. The run goes on."""
        self._control({"type": "stop_call", "toolCallId": tool_call_id})

    def resolve_call(
        self, tool_call_id: str, answer: types.CallAnswer | None = None, /, **fields: Unpack[types.CallAnswer]
    ) -> Run[Any]:
        """Answers one of `pending_calls`, at the call, and gives the outcome of the next settlement.

        An approval takes `approve=True`, perhaps with an edited `input`, or `approve=False` with a `reason`. An
        external call takes a `result`, which is whatever a tool may return, or an `error`.
        """
        return self._run(resolve_operation(tool_call_id, answer, fields), deferred=False)

    def edit_queued(self, message_id: str, text: str) -> None:
        self._control({"type": "edit_queued", "messageId": message_id, "message": text})

    def move_queued(
        self, message_id: str, queue: types.Destination | Literal["follow_up"], index: int | None = None
    ) -> None:
        """Without an index, the message goes last. "now" hurries it, as `steer` with `now` does."""
        name = cast("types.Destination", queue)
        move: types.Operation = {"type": "move_queued", "messageId": message_id, "queue": name, "index": index}
        # "Now" sets a session going again if it was waiting.
        self._control(move, may_start=queue == "now")

    def withdraw_queued(self, message_id: str) -> WithdrawnText:
        """Takes one message back. It gives the text, which also has the message's `images` and `documents`."""
        return self._control({"type": "withdraw_queued", "messageId": message_id}, WithdrawnText.from_wire)

    def send_message(
        self,
        text: str,
        deliver_as: WhenBusy = "steer",
        trigger_turn: bool = False,
        *,
        urgent: bool = False,
        custom_type: str | None = None,
    ) -> str:
        """Queues a notice from the program, and gives the id that can withdraw it."""
        notice: types.SendMessageOperation = {
            "type": "send_message",
            "text": text,
            "deliverAs": cast("types.StreamingBehavior", deliver_as),
            "triggerTurn": trigger_turn,
            "urgent": urgent,
            "customType": custom_type,
        }
        return self._control(notice, may_start=trigger_turn, starts_work=True)

    def compact(self, instructions: str | None = None) -> Pending[types.CompactionResult]:
        """Summarizes the older part of an idle session's conversation. Only `abort` stops it."""
        return self._pending({"type": "compact", "customInstructions": instructions}, may_start=True)

    def new_session(self) -> Pending[types.Cleared]:
        """Stops the run and begins an empty conversation. What was queued is handed back."""
        return self._pending({"type": "new_session"})

    def rewind(self, message_id: str) -> ReturnedMessage:
        """Takes that user message and all after it out of an idle conversation, and gives the message back."""
        return self._control({"type": "rewind", "messageId": message_id}, returned_message)

    def fork(
        self,
        message_id: str | None = None,
        *,
        model: Model | None = None,
        tools: Iterable[Callable[..., Any]] | None = None,
        **options: Unpack[SessionOptions],
    ) -> Self:
        """A new session with the conversation up to and including that message, or all of it.

        It has this one's tools, handlers and options, but for `session_file` and those that are given here.
        """
        core = self._core
        described = describe_options({"model": model, "tools": tools, **options})
        target = core.call({"type": "fork_session", "messageId": message_id}, options=described)
        # The two share their functions, and so their channel, which no longer ends with either.
        core.handle = core.handle or SharingHandle(core.channel, core.target)
        return self._of(SharingHandle(core.channel, target))

    def settled(self) -> Pending[None]:
        """Ends when nothing more will happen by itself. Cancelling it only stops the wait."""
        return self._pending({"type": "settled"}, cancels=True)

    def close(self) -> Pending[types.Closed]:
        """Aborts, runs the `session_shutdown` handlers and releases everything. Twice is fine."""
        return self._core.pending_call({"type": "close"})

    def request(self, command: types.Command | Mapping[str, Any]) -> Pending[types.Response]:
        """Serves one command of the protocol. A refusal is a response like any other."""
        core, operation = self._core, {"type": "request", "command": command}
        if isinstance(command, dict) and command.get("type") in _STARTING_COMMANDS:
            return Pending(core.channel, lambda _: core.start(cast("types.Operation", operation)))
        return Pending(core.channel, lambda _: core.channel.call(core.target, operation, starts_work=True))

    def set_steering_mode(self, mode: types.QueueMode) -> None:
        self._core.ask({"type": "set_steering_mode", "mode": mode})

    def set_follow_up_mode(self, mode: types.QueueMode) -> None:
        self._core.ask({"type": "set_follow_up_mode", "mode": mode})

    def set_thinking_level(self, level: types.ThinkingLevel) -> None:
        self._core.ask({"type": "set_thinking_level", "level": level})

    def set_model(self, model: Model) -> types.ModelInfo:
        """Takes effect with the next request."""
        info: types.ModelInfo = self._core.call({"type": "use_model"}, model=describe_model(model))
        return info

    def add_tool(self, tool: Callable[..., Any]) -> None:
        """Offers the tool from the next request on."""
        self._core.call({"type": "add_tool", "tool": describe_tool(tool)})

    def remove_tool(self, name: str) -> None:
        """Takes effect with the next request."""
        self._control({"type": "remove_tool", "name": name})

    def set_system_prompt(self, text: str) -> None:
        """Takes effect with the next request."""
        self._control({"type": "set_system_prompt", "systemPrompt": text})

    def set_budget(self, budget: types.Budget | None = None, /, **limits: Unpack[types.Budget]) -> None:
        """Replaces the most that the session may spend over its life. With no limits, it has no budget."""
        operation = budget_operation(budget, limits)
        # As an option, the budget is respelled, and so is an error about it.
        self._core.call(operation, budget=operation["budget"])

    def subscribe(
        self, listener: Callable[[types.Event], object], *, wait: bool = False, snapshot: bool = False
    ) -> Unsubscribe:
        """Calls `listener` with every event, on the event loop. With `wait`, the run awaits it before it goes on."""
        return self._subscribe(Listener(listener), type="subscribe", wait=wait, snapshot=snapshot)

    def events(self, *, snapshot: bool = False) -> EventStream:
        """Every event from this call on, for `async for`. It never holds up the run."""
        return EventStream(Handle(self._core.channel, self._core.call({"type": "events", "snapshot": snapshot})), self)

    @overload
    def on(
        self, name: Literal["input"], handler: Callable[[types.InputEvent], types.InputAction | None]
    ) -> Unsubscribe: ...
    @overload
    def on(
        self, name: Literal["tool_call"], handler: _typing.Handler[types.ToolCallEvent, types.ToolCallVerdict]
    ) -> Unsubscribe: ...
    @overload
    def on(
        self, name: Literal["before_request"], handler: _typing.Handler[types.BeforeRequestEvent, _typing.RequestAnswer]
    ) -> Unsubscribe: ...
    @overload
    def on(
        self, name: Literal["context"], handler: _typing.Handler[types.ContextEvent, types.ContextAnswer]
    ) -> Unsubscribe: ...
    @overload
    def on(self, name: Literal["tool_result"], handler: Callable[[types.ToolResultEvent], object]) -> Unsubscribe: ...
    @overload
    def on(
        self,
        name: Literal["turn_end", "agent_before_settle"],
        handler: _typing.Handler[types.BoundaryEvent, types.BoundaryAnswer],
    ) -> Unsubscribe: ...
    @overload
    def on(
        self, name: Literal["session_start", "session_shutdown"], handler: Callable[[dict[str, Any]], object]
    ) -> Unsubscribe: ...
    def on(self, name: types.Hook, handler: Callable[[Any], object]) -> Unsubscribe:
        """Adds a handler. As with tools, a plain one runs on a thread; for `input`, on the sender's."""
        if name == "input" and is_async(handler):
            raise OptionsError("an input handler must not be async", "invalid_options")
        if name == "before_request":
            return self._subscribe(RequestHandler(handler, self._core.channel.callbacks), type="on", hook=name)
        kind = ResultHandler if name == "tool_result" else Handler
        return self._subscribe(kind(handler, may_block=name != "input"), type="on", hook=name)

    def register_command(
        self, name: str, handler: Callable[[str], object], description: str | None = None
    ) -> Unsubscribe:
        """`/name text` then calls `handler(text)` at once, on the sender's thread. An async one becomes a task."""
        command = Command(handler)
        return self._subscribe(command, type="register_command", name=name, description=description)

    def _subscribe(self, callback: Callback, **operation: object) -> Unsubscribe:
        return self._core.channel.subscribe(self._core.target, operation, callback)

    @property
    def messages(self) -> list[types.Message]:
        """A copy of the transcript."""
        messages: list[types.Message] = self._core.ask({"type": "get_messages"})["messages"]
        return messages

    @property
    def state(self) -> types.SessionState:
        state: types.SessionState = self._core.ask({"type": "get_state"})
        return state

    @property
    def queue(self) -> types.QueueState:
        queue: types.QueueState = self._core.ask({"type": "get_queue"})
        return queue

    @property
    def pending_calls(self) -> list[types.PendingCall]:
        """The calls that wait for `resolve_call`, a descendant's too."""
        calls: list[types.PendingCall] = self._core.ask({"type": "get_pending_calls"})["pendingCalls"]
        return calls

    @property
    def usage(self) -> types.TotalUsage:
        """The sum over the whole conversation."""
        usage: types.TotalUsage = self._core.ask({"type": "get_usage"})
        return usage

    @property
    def stats(self) -> types.SessionStats:
        stats: types.SessionStats = self._core.ask({"type": "get_session_stats"})
        return stats

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        wait_for_close(self.close())
