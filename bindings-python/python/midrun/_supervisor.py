"""Child agents."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from ._callbacks import Callback, Listener, Origin
from ._channel import ROOT, Channel, Handle
from ._connection import Connection, join_shared
from ._errors import OptionsError
from ._models import describe_model
from ._pending import Pending, wait_for_close
from ._results import AgentRecord
from ._session import Session
from ._spelling import to_core
from ._tools import describe_tools

if TYPE_CHECKING:
    from collections.abc import Callable

    from typing_extensions import Self, Unpack

    from . import types
    from ._requests import Request
    from ._typing import AgentType, Model, Setup, Unsubscribe


class Supervisor:
    """Runs child agents of the given types. `setup(session, record)` gets each one before its first prompt."""

    def __init__(
        self,
        model: Model | None = None,
        *,
        agents: Mapping[str, AgentType],
        setup: Setup | None = None,
        **options: Unpack[types.SupervisorOptions],
    ) -> None:
        channel, origin = Channel(), Origin()
        described = _describe({"model": model, "setup": setup, "agents": agents, **options}, origin)
        if isinstance(agents, Mapping):
            described["agents"] = {name: _describe(kind, origin) for name, kind in agents.items()}
        spellings: dict[str, str] = {}
        operation = {"type": "open_supervisor", "options": to_core(described, spellings)}
        self._core = Connection(channel, channel.call(ROOT, operation, spellings)["value"], origin)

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
        return Agent(self._core, self._core.ask("spawn", agent=type, task=task, options=options), foreground)

    def agent(self, id: str) -> Agent:
        """A handle to an agent, also one that a model spawned."""
        return Agent(self._core, self._core.ask("get_agent", id=id), False)

    @property
    def records(self) -> list[AgentRecord]:
        return [AgentRecord.from_wire(record) for record in self._core.ask("get_records")]

    def subscribe(self, listener: Callable[[types.SupervisorEvent], object]) -> Unsubscribe:
        """Calls `listener` with each change of any agent, on the event loop."""
        core = self._core
        return core.channel.subscribe(core.target, {"type": "subscribe"}, Listener(listener, core.origin))

    def close(self) -> Pending[types.SupervisorClosed]:
        """Stops and closes all children side by side. `unfinished` names those whose shutdown handlers hung."""
        return self._core.pending("close")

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
        self._core = Connection(channel, target, supervisor.origin, Handle(channel, target))
        self._foreground = foreground
        self.id: str = opened["id"]

    def steer(self, text: str) -> None:
        """Works also before the agent has started. One that never arrives is listed in `record.undelivered`."""
        self._core.ask("steer", message=text)

    def abort(self) -> None:
        """Stops the agent, whether it is queued, starting or running."""
        self._core.ask("abort")

    def resume(self, prompt: str, *, foreground: bool = False) -> None:
        """Gives an agent that has ended a new prompt in the same conversation."""
        join_shared(self._core.channel)
        self._core.ask("resume", message=prompt, foreground=foreground)
        self._foreground = foreground

    @property
    def record(self) -> AgentRecord:
        """The record as it stands. Looking does not count as reading the result."""
        return AgentRecord.from_wire(self._core.ask("get_record"))

    def result(self) -> Pending[AgentRecord]:
        """Waits for the end. Cancelling the wait leaves a background agent running, and its result unread."""
        core = self._core
        return Pending(
            core.channel,
            lambda _: core.channel.call(core.target, {"type": "result"}),
            AgentRecord.from_wire,
            cancels=True,
            on_cancel=self.abort if self._foreground else None,
        )

    def __repr__(self) -> str:
        return f"<Agent {self.id}>"


class _SetupCallback(Callback):
    __slots__ = ()

    def call(self, argument: Any, request: Request) -> Any:
        session = Session._of_child(request.channel, argument["target"])
        return self.function(session, AgentRecord.from_wire(argument["record"]))


def _describe(options: Any, origin: Origin) -> Any:
    """A supervisor's options or an agent type's, with their functions as the bridge reads them."""
    if not isinstance(options, Mapping):
        return options
    described = {**options, "model": describe_model(options.get("model"), origin)}
    if "tools" in options:
        described["tools"] = describe_tools(options["tools"], origin)
    if (setup := options.get("setup")) is not None:
        if not callable(setup):
            raise OptionsError("setup must be a function", "invalid_options")
        described["setup"] = _SetupCallback(setup, origin)
    return described
