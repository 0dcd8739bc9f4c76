"""Child agents."""

from __future__ import annotations

import weakref
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from ._callbacks import Listener
from ._channel import ROOT, Channel, Handle
from ._connection import Connection, SupervisorBase, join_shared
from ._errors import OptionsError
from ._functions import Call, Callback
from ._inputs import resolve_operation
from ._models import describe_model
from ._output import Output, wanted_output
from ._pending import Pending, wait_for_close
from ._session import Session
from ._tool_calls import describe_tools

if TYPE_CHECKING:
    from collections.abc import Callable

    from typing_extensions import Self, Unpack

    from . import types
    from ._agent_types import AgentType, Setup
    from ._typing import Model, Unsubscribe
    from .types import AgentRecord


class Supervisor(SupervisorBase):
    """Runs child agents of the given types. `setup(session, record)` gets each one before its first prompt."""

    def __init__(
        self,
        model: Model | None = None,
        *,
        agents: Mapping[str, AgentType],
        setup: Setup | None = None,
        **options: Unpack[types.SupervisorOptions],
    ) -> None:
        channel = Channel()
        self._records = _Records()
        described = _describe({"model": model, "setup": setup, "agents": agents, **options}, channel)
        if isinstance(agents, Mapping):
            described["agents"] = {
                name: self._records.describe_type(name, _describe(kind, channel)) for name, kind in agents.items()
            }
        self._core = Connection(channel, channel.call(ROOT, {"type": "open_supervisor"}, options=described)["value"])

    def spawn(
        self,
        type: str,
        task: str,
        *,
        max_turns: int | None = None,
        grace_turns: int | None = None,
        foreground: bool = False,
        output: Any = None,
        output_retries: int | None = None,
    ) -> Agent:
        """Starts an agent. A `foreground` one never waits for a slot, and stops if the wait for it is cancelled.

        `output` is a type or a JSON Schema, as for a prompt. The record's `output` is then the validated value.
        """
        join_shared(self._core.channel)
        options = {"maxTurns": max_turns, "graceTurns": grace_turns, "foreground": foreground}
        operation = {"type": "spawn", "agent": type, "task": task, "options": options}
        expected, described = _describe_output(output, output_retries)
        opened = self._core.call(operation | {"output": described}, starts_work=True)
        if expected:
            self._records.of_spawns[opened["id"]] = expected
        return Agent(self._core, self._records, opened, foreground)

    def agent(self, id: str) -> Agent:
        """A handle to an agent, also one that a model spawned."""
        return Agent(self._core, self._records, self._core.call({"type": "get_agent", "id": id}), False)

    @property
    def records(self) -> list[AgentRecord]:
        return [self._records.read(record) for record in self._core.call({"type": "get_records"})]

    def subscribe(self, listener: Callable[[types.SupervisorEvent], object]) -> Unsubscribe:
        """Calls `listener` with each change of any agent, on the event loop."""
        core = self._core
        return core.channel.subscribe(core.target, {"type": "subscribe"}, _AgentListener(listener, self._records))

    def close(self) -> Pending[types.SupervisorClosed]:
        """Stops and closes all children side by side. `unfinished` names those whose shutdown handlers hung."""
        return self._core.pending_call({"type": "close"})

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        wait_for_close(self.close())


class Agent:
    """A handle to one child, from `Supervisor.spawn`. The agent is kept at least as long as its handle."""

    def __init__(self, supervisor: Connection, records: _Records, opened: dict[str, Any], foreground: bool) -> None:
        channel, target = supervisor.channel, opened["target"]
        self._core = Connection(channel, target, Handle(channel, target))
        self._records = records
        self._foreground = foreground
        self.id: str = opened["id"]

    def steer(self, text: str, *, now: bool = False) -> None:
        """Works also before the agent has started. One that never arrives is listed in `record.undelivered`.

        With `now`, the agent's current turn ends for it.
        """
        join_shared(self._core.channel)
        self._core.call({"type": "steer", "message": text, "now": now}, starts_work=True)

    @property
    def pending_calls(self) -> list[types.PendingCall]:
        """Its calls that wait for an answer, and those of its descendants."""
        return self.record.pending_calls

    def resolve_call(
        self, tool_call_id: str, answer: types.CallAnswer | None = None, /, **fields: Unpack[types.CallAnswer]
    ) -> Pending[AgentRecord]:
        """Answers one of `pending_calls`, at the call, and gives the record once the agent has ended or waits again."""
        core = self._core
        join_shared(core.channel)
        called = core.channel.call(core.target, resolve_operation(tool_call_id, answer, fields), starts_work=True)
        return Pending(core.channel, lambda _: called, self._records.read)

    def abort(self) -> None:
        """Stops the agent, whether it is queued, starting, running or waiting."""
        self._core.call({"type": "abort"})

    def resume(self, prompt: str, *, foreground: bool = False) -> None:
        """Gives an agent that has ended a new prompt in the same conversation."""
        join_shared(self._core.channel)
        self._core.call({"type": "resume", "message": prompt, "foreground": foreground}, starts_work=True)
        self._foreground = foreground

    @property
    def record(self) -> AgentRecord:
        """The record as it stands. Looking does not count as reading the result."""
        return self._records.read(self._core.call({"type": "get_record"}))

    def result(self) -> Pending[AgentRecord]:
        """Waits for the end. Cancelling the wait leaves a background agent running, and its result unread."""
        core = self._core
        return Pending(
            core.channel,
            lambda _: core.channel.call(core.target, {"type": "result"}, starts_work=True),
            self._records.read,
            cancels=True,
            on_cancel=self.abort if self._foreground else None,
        )

    def __repr__(self) -> str:
        return f"<Agent {self.id}>"


class _AgentListener(Listener):
    __slots__ = ()

    def __init__(self, listener: Callable[[types.SupervisorEvent], object], records: _Records) -> None:
        super().__init__(listener)
        self.function = lambda event: listener(event | {"record": records.read(event["record"])})


class _SetupCallback(Callback):
    __slots__ = ("channel",)

    def __init__(self, function: Setup, channel: Channel) -> None:
        super().__init__(function)
        self.channel = weakref.ref(channel)

    def call(self, argument: Any, call: Call) -> Any:
        channel = self.channel()
        assert channel, "it is the channel that calls"
        return self.function(Session._of(Handle(channel, argument["target"])), _record(argument["record"]))


class _Records:
    """Gives each record's `output` the type that its agent was asked for."""

    def __init__(self) -> None:
        self._of_types: dict[str, Output] = {}
        # The core holds each one's check for as long as it keeps the agent.
        self.of_spawns: weakref.WeakValueDictionary[str, Output] = weakref.WeakValueDictionary()

    def describe_type(self, name: str, kind: Any) -> Any:
        if isinstance(kind, dict):
            expected, kind["output"] = _describe_output(kind.get("output"), kind.pop("output_retries", None))
            if expected:
                self._of_types[name] = expected
        return kind

    def read(self, fields: Mapping[str, Any]) -> AgentRecord:
        record = _record(fields)
        expected = self.of_spawns.get(record.id) or self._of_types.get(record.type)
        if expected and record.output is not None:
            record["output"] = expected.value_of(record.output)
        return record


def _describe_output(kind: Any, retries: int | None) -> tuple[Output | None, Any]:
    expected = wanted_output(kind, retries)
    return expected, expected.describe(retries) if expected else None


def _record(fields: Mapping[str, Any]) -> AgentRecord:
    from .types import AgentRecord

    return AgentRecord(fields)


def _describe(options: Any, channel: Channel) -> Any:
    """A supervisor's options or an agent type's, with their functions as the bridge reads them."""
    if not isinstance(options, Mapping):
        return options
    described = {**options, "model": describe_model(options.get("model"))}
    if "tools" in options:
        described["tools"] = describe_tools(options["tools"])
    if (setup := options.get("setup")) is not None:
        if not callable(setup):
            raise OptionsError("setup must be a function", "invalid_options")
        described["setup"] = _SetupCallback(setup, channel)
    return described
