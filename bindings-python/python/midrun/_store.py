"""Sessions by id, which any process can steer."""

from __future__ import annotations

import contextvars
import inspect
import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from ._channel import ROOT, Channel, Handle
from ._connection import join_shared
from ._errors import MidrunError, OptionsError
from ._functions import Callback
from ._handle import SessionHandle
from ._inputs import as_is
from ._loops import process, report, running_loop
from ._pending import Pending, wait_for_close
from ._session import Session

if TYPE_CHECKING:
    from collections.abc import Awaitable, Callable

    from typing_extensions import Self, Unpack

    from . import types
    from ._channel import Json
    from ._functions import Call

    Options = Mapping[str, Any]
    MakeOptions = Callable[[str, dict[str, Any]], Options | Awaitable[Options]]
    Setup = Callable[[Session, str], object]


class SessionStore:
    """Holds sessions by id, in a folder or in Postgres. With `session` this process is a worker, and else a client.

    `session` gives the arguments of a `Session`: as a dict, or as a function of the id and the metadata.
    `setup(session, id)` gets each `Session` that this worker opens. Both may be async, and run on the event loop.

    On a running event loop the store opens at once. Elsewhere, as at the top of a module, at its first use.
    """

    def __init__(
        self,
        location: str | os.PathLike[str],
        *,
        session: Options | MakeOptions | None = None,
        setup: Setup | None = None,
        **options: Unpack[types.StoreOptions],
    ) -> None:
        if not isinstance(location, str | os.PathLike):
            raise OptionsError(
                f"a store's location is a folder or a URL, not {type(location).__name__}", "invalid_options"
            )
        if not (session is None or callable(session) or isinstance(session, Mapping)):
            raise OptionsError("session must be a dict of options, or a function that gives one", "invalid_options")
        if setup is not None and (session is None or not callable(setup)):
            raise OptionsError("setup must be a function, and needs session", "invalid_options")
        self._operation: Json = {"type": "open_store", "location": os.fspath(location)}
        if session is not None:
            worker = _Worker(session, setup)
            self._operation |= {"open": _Opener(worker.open), "close": Callback(worker.close)}
        self._options = options
        self._handle: Handle | None = None
        if running_loop():
            self._open()

    def get(self, id: str, metadata: Mapping[str, Any] | None = None) -> SessionHandle:
        """Does no I/O. The first write creates the session with this metadata; one that differs in a key is refused."""
        return SessionHandle(self, id, metadata)

    def list(
        self,
        metadata: Mapping[str, Any] | None = None,
        *,
        limit: int | None = None,
        after: str | types.StoredSession | None = None,
    ) -> Pending[list[types.StoredSession]]:
        """The sessions that have this metadata, the last changed first. `after` is the last entry so far."""
        return self._ask({"type": "list", "metadata": metadata, "limit": limit, "after": after})

    def delete(self, id: str, metadata: Mapping[str, Any] | None = None) -> Pending[bool]:
        """Stops a session and removes it. False if there was none."""
        return self.get(id, metadata).delete()

    def ready(self) -> Pending[None]:
        """Connects, and makes the tables if there are none. Calls do so by themselves."""
        return self._ask({"type": "ready"})

    def close(self) -> Pending[None]:
        """Hands over: running calls get `drain_ms` to end, and other workers go on with the sessions. Twice is fine."""
        return self._ask({"type": "close"})

    def _open(self) -> Handle:
        with process.lock:
            if self._handle is None:
                channel = Channel()
                # No caller's context variables reach a session.
                opened = contextvars.Context().run(channel.call, ROOT, self._operation, options=self._options)
                self._handle = Handle(channel, opened["value"])
                join_shared(channel)
                if "open" in self._operation:
                    # A worker works until it is closed, even if the program keeps no reference to it.
                    closed = channel.end_of(channel.call(opened["value"], {"type": "closed"})["ticket"])
                    closed.then(lambda: self)
            return self._handle

    def _ask(self, operation: Json, convert: Callable[[Any], Any] = as_is) -> Pending[Any]:
        handle = self._open()
        join_shared(handle.channel)
        return Pending(handle.channel, lambda _: handle.channel.call(handle.target, operation), convert, cancels=True)

    async def __aenter__(self) -> Self:
        try:
            await self.ready()
        except BaseException:
            if self._handle:
                await self.close()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def __enter__(self) -> Self:
        try:
            self.ready().wait()
        except BaseException:
            if self._handle:
                wait_for_close(self.close())
            raise
        return self

    def __exit__(self, *_: object) -> None:
        wait_for_close(self.close())


class _Opener(Callback):
    __slots__ = ()

    def failed(self, error: BaseException, message: str, call: Call) -> None:
        """The caller may be in another process, so the traceback is shown here."""
        if not isinstance(error, MidrunError):
            report("a store's session or setup function", error)


class _Worker:
    """Makes each `Session` that the core asks for, and keeps it until the core has closed it."""

    def __init__(self, options: Options | MakeOptions, setup: Setup | None) -> None:
        self._options = options
        self._setup = setup
        self._sessions: dict[int, Session] = {}

    async def open(self, asked: Json) -> None:
        options = (
            await _value(self._options(asked["id"], asked["metadata"])) if callable(self._options) else self._options
        )
        if not isinstance(options, Mapping):
            raise TypeError(f"session must give a dict of options, not {type(options).__name__}")
        session = self._sessions[asked["opening"]] = Session._stored(asked["opening"], options)
        if self._setup:
            await _value(self._setup(session, asked["id"]))

    def close(self, asked: Json) -> None:
        self._sessions.pop(asked["opening"], None)


async def _value(returned: Any) -> Any:
    return await returned if inspect.isawaitable(returned) else returned
