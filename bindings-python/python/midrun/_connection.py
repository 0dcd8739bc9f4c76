"""A session's way to the core, and the choice of the loop for its callbacks."""

from __future__ import annotations

import contextvars
from typing import TYPE_CHECKING, Any

from ._channel import ROOT, Handle
from ._loops import current_loop, own_loop, process, running_loop
from ._pending import Pending

if TYPE_CHECKING:
    from collections.abc import Mapping

    from ._channel import Channel, Json
    from .types import Operation


class Connection:
    """`handle` is there for a session that shares its channel."""

    __slots__ = ("channel", "handle", "target")

    def __init__(self, channel: Channel, target: int, handle: Handle | None = None) -> None:
        self.channel = channel
        self.target = target
        self.handle = handle

    def call(self, operation: Mapping[str, Any], *, starts_work: bool = False, **options: object) -> Any:
        """One of the bridge's own operations, which pass functions or name objects."""
        return self.channel.call(self.target, operation, starts_work=starts_work, **options)["value"]

    def ask(self, operation: Operation, *, starts_work: bool = False) -> Any:
        return self.call(operation, starts_work=starts_work)

    def pending(self, operation: Operation, *, cancels: bool = False) -> Pending[Any]:
        return self.pending_call(operation, cancels=cancels)

    def pending_call(self, operation: Mapping[str, Any], *, cancels: bool = False) -> Pending[Any]:
        return Pending(self.channel, lambda _: self.channel.call(self.target, operation), cancels=cancels)

    def start(self, operation: Operation, blocking: bool = False) -> Json:
        """A call that may start a run, whose callbacks then use the caller's loop."""
        idle = not self.channel.is_busy or not self.ask({"type": "get_state"})["isStreaming"]
        if idle:
            self._take_over(blocking)
        called = self.channel.call(self.target, operation, starts_work=True)
        # The run before it ended meanwhile, or is ending after an abort.
        if not idle and isinstance(called["value"], dict) and called["value"].get("disposition") == "started":
            self._take_over(blocking)
        return called

    def _take_over(self, blocking: bool) -> None:
        if self.handle is None:
            self.channel.move(own_loop() if blocking else current_loop())
        else:
            join_shared(self.channel, blocking)


class SupervisorBase:
    """All that a session needs of its `Supervisor`."""

    _core: Connection


def join_shared(channel: Channel, blocking: bool = False) -> None:
    """A shared channel serves many runs, so while it is busy it leaves only the package's loop, or a dead one."""
    home = channel.home
    if not channel.is_busy or home is None or not home.is_running:
        channel.move(own_loop() if blocking else current_loop())
    elif blocking:
        channel.ensure_dispatch(blocking=True)
    elif home is process.own and running_loop():
        channel.move(current_loop())


class SharingHandle(Handle):
    """A session that shares its channel with a supervisor or a fork. Once dropped, it still finishes its run."""

    __slots__ = ()

    def collected(self) -> None:
        channel, release = self.channel, {"type": "release", "target": self.target}
        # Outside any request, since the collector may run in the middle of one.
        called = contextvars.Context().run(channel.call, self.target, {"type": "settled"})
        channel.end_of(called["ticket"]).then(lambda: channel.call(ROOT, release))
