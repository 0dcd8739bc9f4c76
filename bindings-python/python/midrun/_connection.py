"""A session's way to the core, and the choice of the loop and the context for its callbacks."""

from __future__ import annotations

import contextvars
from typing import TYPE_CHECKING, Any

from ._channel import ROOT, Handle
from ._hosts import current_host, own_host, process, running_loop
from ._pending import Pending

if TYPE_CHECKING:
    from ._callbacks import Origin
    from ._channel import Channel, Json


class Connection:
    """`handle` is there for a session that lives on a supervisor's channel."""

    __slots__ = ("channel", "handle", "origin", "target")

    def __init__(self, channel: Channel, target: int, origin: Origin, handle: Handle | None = None) -> None:
        self.channel = channel
        self.target = target
        self.origin = origin
        self.handle = handle

    def ask(self, kind: str, **fields: object) -> Any:
        return self.channel.call(self.target, {"type": kind, **fields})["value"]

    def pending(self, kind: str, *, cancels: bool = False, **fields: object) -> Pending[Any]:
        operation = {"type": kind, **fields}
        return Pending(self.channel, lambda _: self.channel.call(self.target, operation), cancels=cancels)

    def start(self, operation: Json, blocking: bool = False) -> Json:
        """A call that may start a run, whose callbacks then use the caller's loop and context."""
        idle = not self.channel.is_busy or not self.ask("get_state")["isStreaming"]
        if idle:
            self._take_over(blocking)
        called = self.channel.call(self.target, operation)
        # The run before it ended meanwhile, or is ending after an abort.
        if not idle and isinstance(called["value"], dict) and called["value"].get("disposition") == "started":
            self._take_over(blocking)
        return called

    def _take_over(self, blocking: bool) -> None:
        self.origin.context = contextvars.copy_context()
        if self.handle is None:
            self.channel.move(own_host() if blocking else current_host())
        else:
            join_shared(self.channel, blocking)


def join_shared(channel: Channel, blocking: bool = False) -> None:
    """A supervisor's channel serves many runs, so while it is busy it leaves only the package's loop, or a dead one."""
    home = channel.home
    if not channel.is_busy or home is None or not home.is_running:
        channel.move(own_host() if blocking else current_host())
    elif blocking:
        channel.attend(blocking=True)
    elif home is process.own and running_loop():
        channel.move(current_host())


class ParentHandle(Handle):
    """A session that was given a supervisor. Like any other, it finishes its run though the program has dropped it."""

    __slots__ = ()

    def collected(self) -> None:
        channel, release = self.channel, {"type": "release", "target": self.target}
        # Outside any request, since the collector may run in the middle of one.
        called = contextvars.Context().run(channel.call, self.target, {"type": "settled"})
        channel.end_of(called["ticket"]).add_done_callback(lambda _: channel.call(ROOT, release))
