"""A conversation that can be steered while it works."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal, TypeVar, overload

from ._callbacks import Callback, Handler, Listener, Origin, ResultHandler, is_async
from ._channel import ROOT, Channel, Handle
from ._connection import Connection, ParentHandle
from ._errors import OptionsError
from ._events import EventStream
from ._hosts import running_loop
from ._models import describe_model
from ._output import Output
from ._pending import Pending, wait_for_close
from ._results import Outcome
from ._run import Run
from ._spelling import to_core
from ._tools import describe_tool, describe_tools

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Mapping

    from typing_extensions import Self, Unpack

    from . import _typing, types
    from ._supervisor import Supervisor
    from ._typing import Images, Model, PromptOptions, Unsubscribe, WhenBusy

T = TypeVar("T")


class Session:
    """Every method takes effect at the call, from any thread and inside any callback."""

    def __init__(
        self,
        model: Model | None = None,
        *,
        tools: Iterable[Callable[..., Any]] = (),
        supervisor: Supervisor | None = None,
        **options: Unpack[types.SessionOptions],
    ) -> None:
        from ._supervisor import Supervisor

        if not isinstance(supervisor, Supervisor | None):
            raise OptionsError("supervisor must be a Supervisor", "invalid_options")
        channel, origin = supervisor._core.channel if supervisor else Channel(), Origin()
        spellings: dict[str, str] = {}
        described = to_core({"model": describe_model(model, origin), **options}, spellings)
        operation = {
            "type": "open_session",
            "options": {**described, "tools": describe_tools(tools, origin)},
            "supervisor": supervisor._core.target if supervisor else None,
        }
        target = channel.call(ROOT, operation, spellings)["value"]
        self._core = Connection(channel, target, origin, ParentHandle(channel, target) if supervisor else None)

    @classmethod
    def _of_child(cls, channel: Channel, target: int) -> Session:
        session = cls.__new__(cls)
        session._core = Connection(channel, target, Origin(), Handle(channel, target))
        return session

    def submit(
        self,
        text: str = "",
        streaming_behavior: WhenBusy | None = None,
        *,
        images: Images | None = None,
        message_id: str | None = None,
    ) -> types.Disposition:
        """Starts a run, or joins the named queue if the session is busy. It does not wait."""
        called = self._core.start({"type": "prompt", **_input(text, streaming_behavior, images, message_id)})
        disposition: types.Disposition = called["value"]["disposition"]
        return disposition

    @overload
    def prompt(self, text: str = "", *, output: None = None, **options: Unpack[PromptOptions]) -> Run[None]: ...
    @overload
    def prompt(self, text: str = "", *, output: type[T], **options: Unpack[PromptOptions]) -> Run[T]: ...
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
    def prompt_sync(self, text: str = "", *, output: type[T], **options: Unpack[PromptOptions]) -> Outcome[T]: ...
    @overload
    def prompt_sync(self, text: str = "", *, output: object, **options: Unpack[PromptOptions]) -> Outcome[Any]: ...
    def prompt_sync(self, text: str = "", *, output: object = None, **options: Any) -> Outcome[Any]:
        """As `prompt`, but it blocks, while callbacks run on the package's thread. Ctrl-C aborts the run."""
        return self._prompt(text, output, True, **options).wait()

    def _prompt(
        self, text: str, output: object, deferred: bool, /, output_retries: int | None = None, **options: Any
    ) -> Run[Any]:
        operation: dict[str, Any] = {"type": "run", "input": _input(text, **options)}
        if output is None:
            return self._run(operation, Outcome.from_wire, deferred)
        wanted = Output(output)
        operation["output"] = wanted.describe(self._core.origin, output_retries)
        return self._run(operation, wanted.outcome, deferred)

    def _run(self, operation: dict[str, Any], convert: Callable[[Any], Outcome[Any]], deferred: bool) -> Run[Any]:
        core = self._core
        return Run(core.channel, lambda blocks: core.start(operation, blocks), convert, deferred=deferred, cancels=True)

    def resume(self) -> Run[None]:
        """Runs from the transcript and the queues as they stand."""
        return self._run({"type": "resume"}, Outcome.from_wire, running_loop() is None)

    def steer(
        self, text: str = "", *, images: Images | None = None, message_id: str | None = None
    ) -> types.Disposition:
        """Queues a message for the end of the current turn. An idle session holds it for the next run."""
        return self._queue("steer", text, images, message_id)

    def follow_up(
        self, text: str = "", *, images: Images | None = None, message_id: str | None = None
    ) -> types.Disposition:
        """Queues a message for when there is no other work. An idle session holds it for the next run."""
        return self._queue("follow_up", text, images, message_id)

    def _queue(self, kind: str, text: str, images: Images | None, message_id: str | None) -> types.Disposition:
        queued: dict[str, types.Disposition] = self._core.ask(kind, message=text, images=images, messageId=message_id)
        return queued["disposition"]

    def clear_queue(self) -> types.Cleared:
        """Empties both queues, and hands their messages back."""
        cleared: types.Cleared = self._core.ask("clear_queue")
        return cleared

    followUp = follow_up
    clearQueue = clear_queue

    def abort(self, queued: types.AbortMode | None = None) -> Pending[None]:
        """Stops the run. Queued messages continue in a new one, unless `queued` is "keep". It needs no await."""
        return self._core.pending("abort", queued=queued)

    def interrupt(self) -> types.Cleared:
        """Clears the queues and aborts, as one step."""
        cleared: types.Cleared = self._core.ask("interrupt")
        return cleared

    def edit_queued(self, message_id: str, text: str) -> None:
        self._core.ask("edit_queued", messageId=message_id, message=text)

    def move_queued(
        self, message_id: str, queue: types.QueueName | Literal["follow_up"], index: int | None = None
    ) -> None:
        """Without an index, the message goes last."""
        self._core.ask("move_queued", messageId=message_id, queue=_queue_name(queue), index=index)

    def withdraw_queued(self, message_id: str) -> str:
        """Takes one message back, and gives its text."""
        text: str = self._core.ask("withdraw_queued", messageId=message_id)["text"]
        return text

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
        notice = {"text": text, "deliverAs": _queue_name(deliver_as), "urgent": urgent, "customType": custom_type}
        if not trigger_turn:
            return str(self._core.ask("send_message", **notice))
        return str(self._core.start({"type": "send_message", "triggerTurn": True, **notice})["value"])

    def compact(self, instructions: str | None = None) -> Pending[types.CompactionResult]:
        """Summarizes the older part of an idle session's conversation. Only `abort` stops it."""
        operation = {"type": "compact", "customInstructions": instructions}
        return Pending(self._core.channel, lambda _: self._core.start(operation))

    def new_session(self) -> Pending[types.Cleared]:
        """Stops the run and begins an empty conversation. What was queued is handed back."""
        return self._core.pending("new_session")

    def settled(self) -> Pending[None]:
        """Ends when nothing more will happen by itself. Cancelling it only stops the wait."""
        return self._core.pending("settled", cancels=True)

    def close(self) -> Pending[types.Closed]:
        """Aborts, runs the `session_shutdown` handlers and releases everything. Twice is fine."""
        return self._core.pending("close")

    def request(self, command: types.Command | Mapping[str, Any]) -> Pending[types.Response]:
        """Serves one command of the protocol. A refusal is a response like any other."""
        core, operation = self._core, {"type": "request", "command": command}
        if isinstance(command, dict) and command.get("type") in ("prompt", "continue", "compact"):
            return Pending(core.channel, lambda _: core.start(operation))
        return core.pending("request", command=command)

    def set_steering_mode(self, mode: types.QueueMode) -> None:
        self._core.ask("set_steering_mode", mode=mode)

    def set_follow_up_mode(self, mode: types.QueueMode) -> None:
        self._core.ask("set_follow_up_mode", mode=mode)

    def set_thinking_level(self, level: types.ThinkingLevel) -> None:
        self._core.ask("set_thinking_level", level=level)

    def set_model(self, model: Model) -> types.ModelInfo:
        """Takes effect with the next request."""
        core = self._core
        spellings: dict[str, str] = {}
        operation = {"type": "use_model", "model": to_core(describe_model(model, core.origin), spellings)}
        info: types.ModelInfo = core.channel.call(core.target, operation, spellings)["value"]
        return info

    def add_tool(self, tool: Callable[..., Any]) -> None:
        """Offers the tool from the next request on."""
        self._core.ask("add_tool", tool=describe_tool(tool, self._core.origin))

    def subscribe(
        self, listener: Callable[[types.Event], object], *, wait: bool = False, snapshot: bool = False
    ) -> Unsubscribe:
        """Calls `listener` with every event, on the event loop. With `wait`, the run awaits it before it goes on."""
        return self._subscribe(Listener(listener, self._core.origin), type="subscribe", wait=wait, snapshot=snapshot)

    def events(self) -> EventStream:
        """Every event from this call on, for `async for`. It never holds up the run."""
        return EventStream(Handle(self._core.channel, self._core.ask("events")), self)

    @overload
    def on(
        self, name: Literal["input"], handler: Callable[[types.InputEvent], types.InputAction | None]
    ) -> Unsubscribe: ...
    @overload
    def on(
        self, name: Literal["tool_call"], handler: _typing.Handler[types.ToolCallEvent, types.ToolCallVerdict]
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
        kind = ResultHandler if name == "tool_result" else Handler
        return self._subscribe(kind(handler, self._core.origin, may_block=name != "input"), type="on", hook=name)

    def register_command(
        self, name: str, handler: Callable[[str], object], description: str | None = None
    ) -> Unsubscribe:
        """`/name text` then calls `handler(text)` at once, on the sender's thread. An async one becomes a task."""
        command = Callback(handler, self._core.origin)
        return self._subscribe(command, type="register_command", name=name, description=description)

    def _subscribe(self, callback: Callback, **operation: object) -> Unsubscribe:
        return self._core.channel.subscribe(self._core.target, operation, callback)

    @property
    def messages(self) -> list[types.Message]:
        """A copy of the transcript."""
        messages: list[types.Message] = self._core.ask("get_messages")["messages"]
        return messages

    @property
    def state(self) -> types.SessionState:
        state: types.SessionState = self._core.ask("get_state")
        return state

    @property
    def queue(self) -> types.QueueState:
        queue: types.QueueState = self._core.ask("get_queue")
        return queue

    @property
    def usage(self) -> types.Usage:
        """The sum over the whole conversation."""
        usage: types.Usage = self._core.ask("get_usage")
        return usage

    @property
    def stats(self) -> types.SessionStats:
        stats: types.SessionStats = self._core.ask("get_session_stats")
        return stats

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        wait_for_close(self.close())


def _input(
    text: str, streaming_behavior: str | None = None, images: Images | None = None, message_id: str | None = None
) -> dict[str, object]:
    when_busy = _queue_name(streaming_behavior)
    return {"message": text, "streamingBehavior": when_busy, "images": images, "messageId": message_id}


def _queue_name(name: str | None) -> str | None:
    return "followUp" if name == "follow_up" else name
