"""Reading a session's events."""

from __future__ import annotations

import asyncio
from collections import deque
from typing import TYPE_CHECKING

from ._ends import End

if TYPE_CHECKING:
    from ._channel import Handle
    from .types import Event


def text_delta(event: Event) -> str:
    """The piece of the reply's text that an event carries, or "" for any other event."""
    if event["type"] == "message_update":
        update = event["assistantMessageEvent"]
        if update["type"] == "text_delta":
            return update["delta"]
    return ""


class EventStream:
    """Every event since `session.events()`, until the session closes. Dropping the stream unsubscribes."""

    def __init__(self, handle: Handle, session: object) -> None:
        self._handle: Handle | None = handle
        self._session = session
        self._buffer: deque[Event] = deque()

    def __aiter__(self) -> EventStream:
        return self

    async def __anext__(self) -> Event:
        while not self._buffer:
            if self._handle is None:
                raise StopAsyncIteration
            await self._fill(self._handle)
        return self._buffer.popleft()

    async def _fill(self, handle: Handle) -> None:
        channel, target = handle.channel, handle.target
        # Before the read, because the word that there is more may come on another thread.
        readable = channel.readers.setdefault(target, End())
        events = channel.call(target, {"type": "read"})["value"]
        if events is None:
            await self.aclose()
        elif events:
            self._buffer.extend(events)
        else:
            channel.ensure_dispatch(blocking=False)
            try:
                await readable.on_loop()
            except asyncio.CancelledError:
                # Otherwise a reader that polls with a timeout would pile up waits on an idle session.
                _wake_readers(handle)
                raise

    async def aclose(self) -> None:
        """Unsubscribes, and ends the iteration."""
        self._buffer.clear()
        self._end()

    def _end(self) -> None:
        handle, self._handle = self._handle, None
        if handle:
            _wake_readers(handle)

    def __del__(self) -> None:
        self._end()


def _wake_readers(handle: Handle) -> None:
    if readable := handle.channel.readers.pop(handle.target, None):
        readable.set()
