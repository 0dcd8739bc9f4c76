"""Something that ends once, on any thread. A `concurrent.futures.Future` would build a condition each time."""

from __future__ import annotations

import asyncio
import contextlib
import threading
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from collections.abc import Callable


class End:
    __slots__ = ("_callbacks", "is_done", "value")

    def __init__(self) -> None:
        self._callbacks: list[Callable[[], object]] = []
        self.is_done = False
        self.value: Any = None

    def set(self, value: object = None) -> None:
        self.value, self.is_done = value, True
        self._call_back()

    def then(self, callback: Callable[[], object]) -> None:
        self._callbacks.append(callback)
        if self.is_done:
            self._call_back()

    def _call_back(self) -> None:
        while self._callbacks:
            try:
                callback = self._callbacks.pop(0)
            except IndexError:  # another thread took the last one
                return
            callback()

    def wait(self, timeout: float | None = None) -> bool:
        """Blocks, and says whether it has ended."""
        gate = threading.Lock()
        gate.acquire()
        self.then(gate.release)
        if not gate.acquire(timeout=-1 if timeout is None else min(max(0, timeout), threading.TIMEOUT_MAX)):
            with contextlib.suppress(ValueError):
                self._callbacks.remove(gate.release)
        return self.is_done

    def on_loop(self) -> asyncio.Future[None]:
        """Cancelling it leaves the end alone. It minds no loop that has closed."""
        loop = asyncio.get_running_loop()
        done: asyncio.Future[None] = loop.create_future()

        def finish() -> None:
            if asyncio._get_running_loop() is not loop:
                with contextlib.suppress(RuntimeError):
                    loop.call_soon_threadsafe(finish)
            elif not done.done():
                done.set_result(None)

        self.then(finish)
        return done
