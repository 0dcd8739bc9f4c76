"""One bridge to the core: calls go in, and its outbox is dispatched on one event loop, its home."""

from __future__ import annotations

import contextlib
import contextvars
import inspect
import itertools
import threading
from typing import TYPE_CHECKING, Any

from . import _errors, _logs
from ._callbacks import Handler, Listener, start_unawaited
from ._ends import End
from ._functions import Callback, Origin, encode_passing, keep
from ._loops import CallbackLoop, current_loop, own_loop, process, report
from ._native import Bridge
from ._requests import Request, running, within
from ._spelling import to_core
from ._values import Encoded, encode, failure_message

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Mapping

    from ._spans import Span

ROOT = 0
Json = dict[str, Any]

_numbers = itertools.count(1)


class Channel:
    __slots__ = (
        "__weakref__",
        "bridge",
        "callbacks",
        "dispatcher",
        "home",
        "number",
        "origins",
        "readers",
        "spans",
        "waits",
    )

    def __init__(self) -> None:
        self.number = next(_numbers)
        self.bridge = Bridge(self.number)
        self.home: CallbackLoop | None = None
        # The thread that is in the middle of a batch.
        self.dispatcher: int | None = None
        self.callbacks: dict[int, Callback] = {}
        self.origins: dict[int, Origin] = {}
        self.waits: dict[int, End] = {}
        self.readers: dict[int, End] = {}
        self.spans: dict[int, Span] = {}
        process.channels[self.number] = self

    def call(self, target: int, operation: Mapping[str, Any], *, starts_work: bool = False, **options: object) -> Json:
        """Gives `value`, and perhaps a `ticket`. A `Callback` in the operation is kept until the core releases it.

        `options` are more fields of the operation, whose values are spelled in Python's way. Work that the operation
        starts runs in the caller's context, which is then given back as `origin`.
        """
        spellings: dict[str, str] = {}
        passed: list[Callback] = []
        raised: list[BaseException] = []

        def run(number: int, argument: Any) -> tuple[bool, Encoded]:
            try:
                return True, self._run_here(number, argument)
            except BaseException as error:
                raised.append(error)
                return False, encode(failure_message(error))

        _logs.follow_level()
        origin = Origin() if starts_work else None
        encoded = _encode_operation(
            {**operation, "origin": origin.number} if origin else operation, options, passed, spellings
        )
        if origin:
            self.origins[origin.number] = origin
        if passed:
            keep(passed, origin or Origin(), self.callbacks)
        called = self.bridge.call(target, encoded, within.get(), run)
        if called["busy"]:
            self._track_work()
        if "error" not in called:
            called["origin"] = origin
            return called
        for callback in passed:
            self._release(callback.number)
        if origin:
            self._release(origin.number)
        if raised and not isinstance(raised[0], Exception):
            raise raised.pop()
        raise _errors.from_wire(called["error"], spellings) from (raised.pop() if raised else None)

    def _release(self, number: int) -> None:
        if self.callbacks.pop(number, None) is None:
            self.origins.pop(number, None)

    def _run_here(self, number: int, argument: Any) -> Encoded:
        """A command or an input handler runs inside the call that brought its text."""
        callback = self.callbacks.get(number)
        if callback is None:
            return "null"
        value = callback.function(argument)
        if isinstance(callback, Handler) and inspect.iscoroutine(value):
            value.close()
            raise TypeError("it must not be async")
        start_unawaited(value, "a command")
        return callback.encode(value, None)

    def subscribe(self, target: int, operation: Json, callback: Callback) -> Callable[[], None]:
        """Gives the function that ends a listener, a handler or a command."""
        self.call(target, {**operation, "callback": callback})
        number, is_listener = callback.number, isinstance(callback, Listener)

        def unsubscribe() -> None:
            # A fork may still have a handler or a command, so those stay until the core releases them.
            if is_listener:
                self.callbacks.pop(number, None)
            self.call(ROOT, {"type": "unsubscribe", "callback": number})

        return unsubscribe

    def end_of(self, ticket: int) -> End:
        """The caller and the dispatcher both ask, in either order, and get the same one."""
        new = End()
        end = self.waits.setdefault(ticket, new)
        if end is not new:
            del self.waits[ticket]
        return end

    @property
    def is_busy(self) -> bool:
        return self.number in process.busy

    def _track_work(self) -> None:
        """Keeps the channel alive, and at home on some loop, for just as long as the core has more to say."""
        with process.lock:
            if not self.bridge.is_busy():
                process.busy.pop(self.number, None)
                return
            process.busy[self.number] = self
            if (self.home is None or self.home.closed) and not process.exiting:
                self.move(current_loop())

    def move(self, loop: CallbackLoop | None) -> None:
        with process.lock:
            if loop is self.home:
                return
            if self.home:
                self.home.channels.discard(self)
            if loop:
                loop.channels.add(self)
            self.home = loop
            self.bridge.route(loop.waker if loop else None)

    def leave(self, closed: CallbackLoop) -> None:
        with process.lock:
            if self.home is closed:
                self.move(own_loop() if self.is_busy else None)

    def ensure_dispatch(self, *, blocking: bool) -> None:
        """Before a wait: makes sure that some loop will dispatch meanwhile."""
        home = self.home
        if home and home.closed:
            self.call(ROOT, {"type": "cancel", "ticket": 0})  # raises in a forked child
        if process.exiting:
            # A daemon thread may go on waiting, since it is about to be frozen. The main thread would hang the exit.
            if threading.current_thread() is threading.main_thread():
                self.move(own_loop() if blocking else current_loop())
        elif home is None or not home.is_running or (blocking and home.is_here):
            self.move(own_loop() if blocking else current_loop())

    def can_block(self) -> bool:
        """False on a thread that the callbacks need, and that no other can stand in for."""
        on_own_loop = process.own is not None and process.own.is_here
        return not on_own_loop and self.dispatcher != threading.get_ident()

    def has_tasks_here(self) -> bool:
        return any(each.bridge is self.bridge and each.task and each.loop.is_here for each in list(running.values()))

    def dispatch(self, loop: CallbackLoop) -> None:
        """Handles one batch. A Ctrl-C in a callback is held back until then, so that nothing is lost."""
        interrupts: list[BaseException] = []
        self.dispatcher = threading.get_ident()
        try:
            for item in self.bridge.take():
                try:
                    if isinstance(item, dict):
                        self._handle(item, loop)
                        continue
                    listeners, origin, events = item
                    for number in listeners:
                        if listener := self.callbacks.get(number):
                            context = self.origins.get(origin or 0, listener.origin).context.copy()
                            context.run(self._deliver, events, listeners, interrupts)
                            break
                except BaseException as error:
                    interrupts.append(error)
        finally:
            self.dispatcher = None
            if not (self.bridge.finish() and self.number in process.busy):
                self._track_work()
        if interrupts:
            raise interrupts[0]

    def _handle(self, item: Json, loop: CallbackLoop) -> None:
        match item["kind"]:
            case "request":
                number, callback = item["request"], self.callbacks.get(item["callback"])
                if callback is None:
                    self.bridge.reply(number, True, "null")
                elif self.bridge.begin(number):
                    origin = self.origins.get(item.get("origin", 0), callback.origin)
                    Request(self.bridge, loop, callback, origin, item).start(self.spans.get(item.get("span", 0)))
            case "writable":
                if request := running.get(item["request"]):
                    request.wake()
            case "cancel":
                if request := running.get(item["request"]):
                    request.cancel()
            case "span":
                self._take_span_step(item)
            case "done":
                _logs.emit()
                self.end_of(item["ticket"]).set(item)
            case "readable":
                if reader := self.readers.pop(item["target"], None):
                    reader.set(item)
            case "release":
                for number in item["callbacks"]:
                    self._release(number)

    def _take_span_step(self, item: Json) -> None:
        number, step = item["span"], item["step"]
        try:
            if step["type"] == "forget":
                self.spans.pop(number, None)
            elif span := self.spans.get(number):
                span.take(step)
            elif step["type"] == "start" and process.recorder:
                origin = self.origins.get(item.get("origin", 0))
                context = origin.context.copy() if origin else contextvars.Context()
                self.spans[number] = context.run(process.recorder.start, step, self.spans.get(step["parent"]))
        except Exception as error:
            report("recording a span", error)

    def _deliver(self, events: Iterable[Json], listeners: list[int], interrupts: list[BaseException]) -> None:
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


def _encode_operation(
    operation: Mapping[str, Any], options: Json, passed: list[Callback], spellings: dict[str, str]
) -> Encoded:
    try:
        fields = {**operation, **{name: to_core(value, spellings) for name, value in options.items()}}
        return encode_passing(fields, passed)
    except (TypeError, ValueError, RecursionError) as error:
        if options:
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
