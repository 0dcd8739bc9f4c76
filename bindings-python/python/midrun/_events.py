"""Reading a session's events."""

from __future__ import annotations

import asyncio
from typing import TYPE_CHECKING

from ._ends import End
from ._errors import from_wire

if TYPE_CHECKING:
    from collections.abc import Iterator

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
        self._batch: Iterator[Event] = iter(())
        # There once the core has no more, and will say when it has.
        self._readable: End | None = None

    def __aiter__(self) -> EventStream:
        return self

    async def __anext__(self) -> Event:
        while (event := next(self._batch, None)) is None:
            if self._handle is None:
                raise StopAsyncIteration
            if self._readable is None or self._readable.is_done:
                self._read(self._handle)
                continue
            self._handle.channel.ensure_dispatch(blocking=False)
            try:
                await self._readable.on_loop()
            except asyncio.CancelledError:
                # Otherwise a reader that polls with a timeout would pile up waits on an idle session.
                _wake_readers(self._handle)
                raise
        return event

    def _read(self, handle: Handle) -> None:
        # Before the read, because the word that there is more may come on another thread.
        readable = handle.channel.readers.setdefault(handle.target, End())
        (_, _, self._batch), then = handle.channel.bridge.read(handle.target)
        self._readable = readable if then == "wait" else None
        if then == "end":
            self._end()
        elif isinstance(then, dict):
            raise from_wire(then["error"])

    async def aclose(self) -> None:
        """Unsubscribes, and ends the iteration."""
        self._batch = iter(())
        self._end()

    def _end(self) -> None:
        handle, self._handle = self._handle, None
        _wake_readers(handle)

    def __del__(self) -> None:
        self._end()


def _wake_readers(handle: Handle | None) -> None:
    if handle and (readable := handle.channel.readers.pop(handle.target, None)):
        readable.set()
