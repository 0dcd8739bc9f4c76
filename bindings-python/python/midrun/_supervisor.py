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
from ._models import describe_model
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
        described = _describe({"model": model, "setup": setup, "agents": agents, **options}, channel)
        if isinstance(agents, Mapping):
            described["agents"] = {name: _describe(kind, channel) for name, kind in agents.items()}
        self._core = Connection(channel, channel.call(ROOT, {"type": "open_supervisor"}, options=described)["value"])

    def spawn(
        self,
        type: str,
        task: str,
        *,
        max_turns: int | None = None,
        grace_turns: int | None = None,
        foreground: bool = False,
    ) -> Agent:
        """Starts an agent. A `foreground` one never waits for a slot, and stops if the wait for it is cancelled."""
        join_shared(self._core.channel)
        options = {"maxTurns": max_turns, "graceTurns": grace_turns, "foreground": foreground}
        operation = {"type": "spawn", "agent": type, "task": task, "options": options}
        return Agent(self._core, self._core.call(operation, starts_work=True), foreground)

    def agent(self, id: str) -> Agent:
        """A handle to an agent, also one that a model spawned."""
        return Agent(self._core, self._core.call({"type": "get_agent", "id": id}), False)

    @property
    def records(self) -> list[AgentRecord]:
        return [_record(record) for record in self._core.call({"type": "get_records"})]

    def subscribe(self, listener: Callable[[types.SupervisorEvent], object]) -> Unsubscribe:
        """Calls `listener` with each change of any agent, on the event loop."""
        core = self._core
        return core.channel.subscribe(core.target, {"type": "subscribe"}, _AgentListener(listener))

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

    def __init__(self, supervisor: Connection, opened: dict[str, Any], foreground: bool) -> None:
        channel, target = supervisor.channel, opened["target"]
        self._core = Connection(channel, target, Handle(channel, target))
        self._foreground = foreground
        self.id: str = opened["id"]

    def steer(self, text: str) -> None:
        """Works also before the agent has started. One that never arrives is listed in `record.undelivered`."""
        self._core.call({"type": "steer", "message": text})

    def abort(self) -> None:
        """Stops the agent, whether it is queued, starting or running."""
        self._core.call({"type": "abort"})

    def resume(self, prompt: str, *, foreground: bool = False) -> None:
        """Gives an agent that has ended a new prompt in the same conversation."""
        join_shared(self._core.channel)
        self._core.call({"type": "resume", "message": prompt, "foreground": foreground}, starts_work=True)
        self._foreground = foreground

    @property
    def record(self) -> AgentRecord:
        """The record as it stands. Looking does not count as reading the result."""
        return _record(self._core.call({"type": "get_record"}))

    def result(self) -> Pending[AgentRecord]:
        """Waits for the end. Cancelling the wait leaves a background agent running, and its result unread."""
        core = self._core
        return Pending(
            core.channel,
            lambda _: core.channel.call(core.target, {"type": "result"}),
            _record,
            cancels=True,
            on_cancel=self.abort if self._foreground else None,
        )

    def __repr__(self) -> str:
        return f"<Agent {self.id}>"


class _AgentListener(Listener):
    __slots__ = ()

    def __init__(self, listener: Callable[[types.SupervisorEvent], object]) -> None:
        super().__init__(listener)
        self.function = lambda event: listener(event | {"record": _record(event["record"])})


class _SetupCallback(Callback):
    __slots__ = ("channel",)

    def __init__(self, function: Setup, channel: Channel) -> None:
        super().__init__(function)
        self.channel = weakref.ref(channel)

    def call(self, argument: Any, call: Call) -> Any:
        channel = self.channel()
        assert channel, "it is the channel that calls"
        return self.function(Session._of(Handle(channel, argument["target"])), _record(argument["record"]))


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
