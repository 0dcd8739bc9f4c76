"""One bridge to the core: calls go in, and its outbox is dispatched on one event loop, its home."""

from __future__ import annotations

import contextlib
import inspect
import itertools
import json
import threading
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any

from . import _errors
from ._callbacks import Callback, Handler, start_unawaited
from ._hosts import Host, current_host, own_host, process, report
from ._native import Bridge
from ._requests import Request, within
from ._values import decode, encode_failure, simplify

if TYPE_CHECKING:
    from collections.abc import Callable, Mapping

ROOT = 0
Json = dict[str, Any]

_numbers = itertools.count(1)


class Channel:
    __slots__ = ("__weakref__", "bridge", "callbacks", "dispatcher", "home", "number", "readers", "requests", "waits")

    def __init__(self) -> None:
        self.number = next(_numbers)
        self.bridge = Bridge(self.number)
        self.home: Host | None = None
        # The thread that is in the middle of a batch.
        self.dispatcher: int | None = None
        self.callbacks: dict[int, Callback] = {}
        self.requests: dict[int, Request] = {}
        self.waits: dict[int, Future[Json]] = {}
        self.readers: dict[int, Future[Json]] = {}
        process.channels[self.number] = self

    def call(self, target: int, operation: Json, spellings: Mapping[str, str] | None = None) -> Json:
        """Gives `value`, and perhaps a `ticket`. A `Callback` in the operation is kept until the core releases it.

        An operation that carries options has `spellings`.
        """
        passed: list[Callback] = []
        raised: list[BaseException] = []

        def run(number: int, argument: str) -> tuple[bool, str]:
            try:
                return True, self._run_here(number, decode(argument))
            except BaseException as error:
                raised.append(error)
                return False, encode_failure(error)

        text = _encode_operation(operation, passed, spellings is not None)
        self.callbacks.update((callback.number, callback) for callback in passed)
        called: Json = decode(self.bridge.call(target, text, within.get(), run))
        if called["busy"]:
            self._note_work()
        if "error" not in called:
            return called
        for callback in passed:
            self.callbacks.pop(callback.number, None)
        if raised and not isinstance(raised[0], Exception):
            raise raised.pop()
        raise _errors.from_wire(called["error"], spellings) from (raised.pop() if raised else None)

    def _run_here(self, number: int, argument: Any) -> str:
        """A command or an input handler runs inside the call that brought its text."""
        callback = self.callbacks.get(number)
        if callback is None:
            return "null"
        value = callback.function(argument)
        if isinstance(callback, Handler) and inspect.iscoroutine(value):
            value.close()
            raise TypeError("it must not be async")
        start_unawaited(value, "a command")
        return callback.encode(value)

    def subscribe(self, target: int, operation: Json, callback: Callback) -> Callable[[], None]:
        """Gives the function that ends a listener, a handler or a command."""
        self.call(target, {**operation, "callback": callback})
        number = callback.number

        def unsubscribe() -> None:
            if self.callbacks.pop(number, None):
                self.call(ROOT, {"type": "unsubscribe", "callback": number})

        return unsubscribe

    def end_of(self, ticket: int) -> Future[Json]:
        """The caller and the dispatcher both ask, in either order, and get the same future."""
        new: Future[Json] = Future()
        end = self.waits.setdefault(ticket, new)
        if end is not new:
            del self.waits[ticket]
        return end

    @property
    def is_busy(self) -> bool:
        return self.number in process.busy

    def _note_work(self) -> None:
        """Keeps the channel alive, and at home on some loop, for just as long as the core has more to say."""
        with process.lock:
            if not self.bridge.is_busy():
                process.busy.pop(self.number, None)
                return
            process.busy[self.number] = self
            if (self.home is None or self.home.closed) and not process.exiting:
                self.move(current_host())

    def move(self, host: Host | None) -> None:
        with process.lock:
            if host is self.home:
                return
            if self.home:
                self.home.channels.discard(self)
            if host:
                host.channels.add(self)
            self.home = host
            self.bridge.route(host.waker if host else None)

    def leave(self, closed: Host) -> None:
        with process.lock:
            if self.home is closed:
                self.move(own_host() if self.is_busy else None)

    def attend(self, *, blocking: bool) -> None:
        """Before a wait: makes sure that some loop will dispatch meanwhile."""
        home = self.home
        if home and home.closed:
            self.call(ROOT, {"type": "cancel", "ticket": 0})  # raises in a forked child
        if process.exiting:
            # A daemon thread may go on waiting, since it is about to be frozen. The main thread would hang the exit.
            if threading.current_thread() is threading.main_thread():
                self.move(own_host() if blocking else current_host())
        elif home is None or not home.is_running or (blocking and home.is_here):
            self.move(own_host() if blocking else current_host())

    def can_block(self) -> bool:
        """False on a thread that the callbacks need, and that no other can stand in for."""
        on_own_loop = process.own is not None and process.own.is_here
        return not on_own_loop and self.dispatcher != threading.get_ident()

    def has_tasks_here(self) -> bool:
        return any(request.task and request.host.is_here for request in list(self.requests.values()))

    def dispatch(self, host: Host) -> None:
        """Handles one batch. A Ctrl-C in a callback is held back until then, so that nothing is lost."""
        interrupts: list[BaseException] = []
        self.dispatcher = threading.get_ident()
        try:
            for item in decode(self.bridge.take()):
                try:
                    self._handle(item, host, interrupts)
                except BaseException as error:
                    interrupts.append(error)
        finally:
            self.dispatcher = None
            if not (self.bridge.finish() and self.number in process.busy):
                self._note_work()
        if interrupts:
            raise interrupts[0]

    def _handle(self, item: Json, host: Host, interrupts: list[BaseException]) -> None:
        match item["kind"]:
            case "events":
                for number in item["listeners"]:
                    if listener := self.callbacks.get(number):
                        listener.origin.context.copy().run(self._deliver, item["events"], item["listeners"], interrupts)
                        break
            case "request":
                number, callback = item["request"], self.callbacks.get(item["callback"])
                if callback is None:
                    self.bridge.reply(number, True, "null")
                elif self.bridge.begin(number):
                    Request(self, host, callback, number, item.get("toolCallId", "")).start(item["input"])
            case "cancel":
                if request := self.requests.get(item["request"]):
                    request.cancel()
            case "done":
                self.end_of(item["ticket"]).set_result(item)
            case "readable":
                if reader := self.readers.pop(item["target"], None):
                    reader.set_result(item)
            case "release":
                self.callbacks.pop(item["callback"], None)

    def _deliver(self, events: list[Json], listeners: list[int], interrupts: list[BaseException]) -> None:
        find = self.callbacks.get
        for event in events:
            for number in listeners:
                try:
                    # Looked up each time, because an earlier listener may have ended this one.
                    if (listener := find(number)) and (value := listener.function(event)) is not None:
                        start_unawaited(value, "a listener")
                except (KeyboardInterrupt, SystemExit) as error:
                    interrupts.append(error)
                except BaseException as error:
                    report("a listener", error)


def _encode_operation(operation: Json, passed: list[Callback], has_options: bool) -> str:
    def number_or_simplify(value: object) -> Any:
        if not isinstance(value, Callback):
            return simplify(value)
        passed.append(value)
        return value.number

    try:
        return json.dumps(operation, default=number_or_simplify, allow_nan=False)
    except (TypeError, ValueError, RecursionError) as error:
        if has_options:
            raise _errors.OptionsError(f"an option is not plain data: {error}", "invalid_options") from error
        raise _errors.InputError(f"an argument is not plain data: {error}", "invalid_input") from error


class Handle:
    """A target on a channel that outlives it. The core is told when Python collects the handle."""

    __slots__ = ("channel", "target")

    def __init__(self, channel: Channel, target: int) -> None:
        self.channel = channel
        self.target = target

    def release(self) -> None:
        self.channel.call(ROOT, {"type": "release", "target": self.target})

    def __del__(self) -> None:
        # A channel that is being collected too has left the table, and releases everything itself.
        if process and not process.exiting and self.channel.number in process.channels:
            with contextlib.suppress(_errors.MidrunError):
                self.collected()

    def collected(self) -> None:
        self.release()
