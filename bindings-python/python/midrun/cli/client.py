"""What the keys do to the session, and what the screen shows of it."""

from __future__ import annotations

import asyncio
import contextlib
import signal
import sys
from typing import TYPE_CHECKING, Any

from prompt_toolkit.buffer import Buffer
from prompt_toolkit.document import Document

from .. import MidrunError
from . import commands
from .activity import SPINNER_SECONDS, Activity
from .approvals import Approvals
from .bindings import bind
from .revision import Revision
from .screen import Screen
from .text import count, printable, uncoloured
from .transcript import Transcript, text_of

if TYPE_CHECKING:
    from collections.abc import Awaitable, Iterator

    from prompt_toolkit.input import Input
    from prompt_toolkit.output import Output

    from .. import Pending, Session
    from ..types import Cleared, Event, StreamingBehavior
    from .keymap import Keymap
    from .rows import Row


class Client:
    """Keys and events both arrive on the event loop. The session alone decides whether a message starts a run."""

    def __init__(self, session: Session, keymap: Keymap, keyboard: Input, output: Output) -> None:
        self.session: Session = session
        self.keymap = keymap
        self.editor = Buffer(multiline=True, on_text_changed=lambda _: self._offer_exit(False))
        # The last column stays empty: terminals disagree on when a full row wraps.
        self.transcript = Transcript(lambda: output.get_size().columns - 1)
        self.approvals = Approvals(session, self.transcript)
        self._activity = Activity(session)
        self._revision: Revision | None = None
        self._screen = Screen(keyboard, output, self.editor, bind(self), self.transcript.take, self._above, self._below)
        self._watched: set[asyncio.Task[None]] = set()
        self._exit_offered = False

    async def run(self) -> None:
        if sys.platform != "win32":
            for number in (signal.SIGTERM, signal.SIGHUP):
                asyncio.get_running_loop().add_signal_handler(number, self.exit)
        self.session.subscribe(self._show, snapshot=True)
        spinning = asyncio.create_task(self._spin())
        try:
            with contextlib.suppress(EOFError):
                await self._screen.run_async(set_exception_handler=False)
        finally:
            spinning.cancel()
            file = self.session.state.get("sessionFile")  # a closed session has none
            try:
                await self.session.close()
                await asyncio.gather(*self._watched)
            finally:
                self._say_goodbye(file)

    def send(self, when_busy: StreamingBehavior) -> None:
        text = self.editor.text
        if not text.strip():
            return
        revision = self._revision
        try:
            if called := commands.find(text):
                command, argument = called
                command.run(self, argument)
                self._activity.refresh()
            else:
                run = self.session.prompt(text, streaming_behavior=when_busy, **self._rewind())
                if run.disposition != "handled":  # reading it raises a refusal
                    self.watch(run)
        except MidrunError as refusal:
            self.transcript.error(str(refusal))
        else:
            begun = self._revision if self._revision is not revision else None
            self.editor.reset(Document(begun.text if begun else ""), append_to_history=True)
            self._offer_exit(False)

    def revise(self, steps_back: str) -> None:
        self._revision = Revision.of(self.session, steps_back)

    def _rewind(self) -> dict[str, Any]:
        """Takes out the message that is being edited, if any, and gives what was attached to it."""
        if self._revision is None:
            return {}
        old, self._revision = self.session.rewind(self._revision.message_id), None
        return {"images": old.images, "documents": old.documents}

    def hurry(self) -> None:
        """Has the queued steers, or else the first follow-up, enter now."""
        queue = self.session.queue
        with self._showing_refusal():
            for message_id in queue["steeringIds"][-1:] or queue["followUpIds"][:1]:
                self.session.move_queued(message_id, "now")

    def decide(self, approve: bool) -> None:
        with self._showing_refusal():
            self.watch(self.approvals.answer("approval", approve=approve))

    def stop_detached(self) -> None:
        if not self._activity.detached:
            raise MidrunError("no call runs in the background", "invalid_input")
        self.session.stop_call(self._activity.detached[-1])

    @contextlib.contextmanager
    def _showing_refusal(self) -> Iterator[None]:
        try:
            yield
        except MidrunError as refusal:
            self.transcript.error(str(refusal))

    def start(self, work: Pending[Any]) -> None:
        """Raises if the session refused the work. A later failure is shown."""
        if work.done():
            work.wait()
        self.watch(work)

    def watch(self, work: Awaitable[object]) -> None:
        """Shows a failure of the work. Not every one leaves a failed reply."""

        async def report() -> None:
            try:
                await work
            except MidrunError as failure:
                if failure.code not in ("aborted", "closed"):
                    self.transcript.failure(str(failure))
            self._activity.refresh()
            self._screen.invalidate()

        task = asyncio.create_task(report())
        self._watched.add(task)
        task.add_done_callback(self._watched.discard)

    def interrupt(self) -> None:
        if self._revision:
            self._revision = None
            self.editor.reset(append_to_history=True)
            return
        try:
            self.hand_back(self.session.interrupt())
        except MidrunError as refusal:
            # The session file could not record the removal. The run must stop all the same.
            self.transcript.error(str(refusal))
            self.session.abort("keep")
        if self._activity.is_busy:
            self._activity.phase = "stopping"

    def dequeue(self) -> None:
        with self._showing_refusal():
            self.hand_back(self.session.clear_queue())

    def hand_back(self, cleared: Cleared) -> None:
        """Puts the messages in the editor, ahead of the draft."""
        if texts := [text for text in (*cleared["steering"], *cleared["followUp"]) if text]:
            draft = self.editor.document
            ahead = "\n\n".join(texts) + ("\n\n" if draft.text else "")
            self.editor.document = Document(ahead + draft.text, len(ahead) + draft.cursor_position)
        if attached := len(cleared.get("images", [])) + len(cleared.get("documents", [])):
            self.transcript.say(f"The editor holds only text: dropped {count(attached, 'attachment')}", "class:warning")

    def clear(self) -> None:
        if self._revision or (self._activity.is_busy and self._activity.phase != "stopping"):
            self.interrupt()
        elif self._exit_offered:
            self.exit()
        else:
            self.editor.reset(append_to_history=True)
            self._offer_exit(True)

    def exit(self) -> None:
        if self._screen.future and not self._screen.is_done:
            self._screen.exit()

    def show_printed(self, line: str) -> None:
        """A line that a tool wrote to the standard output or error."""
        self.transcript.say(uncoloured(line), mark="│ ")
        self._screen.invalidate()

    def _offer_exit(self, offered: bool) -> None:
        self._exit_offered = offered

    def _show(self, event: Event) -> None:
        if event["type"] == "snapshot":
            for message in event["messages"]:
                if message["role"] == "user":
                    self.editor.history.append_string(text_of(message["content"]))
            self.editor.reset(self.editor.document)  # makes it read the history again
        self.transcript.show(event)
        self._activity.show(event)
        self.approvals.show(event)
        self._screen.invalidate()

    async def _spin(self) -> None:
        while True:
            await asyncio.sleep(SPINNER_SECONDS)
            if self._activity.phase:
                self._screen.invalidate()

    def _above(self) -> list[Row]:
        tools = [*self._activity.tools(), *self.approvals.rows()]
        return [*self.transcript.tail(), *([[], *tools] if tools else []), []]

    def _below(self) -> list[Row]:
        hints = " · ".join(filter(None, self._hints()))
        return [*self._activity.pending(), *self._activity.status(), [("class:dim", hints)]]

    def _hints(self) -> list[str]:
        hint = self.keymap.hint
        take_back = hint("app.message.dequeue", "take back") if self._activity.has_queue else ""
        if self._exit_offered:
            return [hint("app.clear", "again to exit")]
        if names := commands.matching(self.editor.text):
            return [f"/{name}" for name in names]
        if revision := self._revision:
            replace = f"replace that message and drop the {revision.later} after it"
            return [hint("tui.input.submit", replace), hint("app.interrupt", "cancel")]
        stop = hint("app.interrupt", "stop")
        if self.approvals.first("approval"):
            approve, deny = hint("app.call.approve", "or /approve"), hint("app.call.deny", "or /deny")
            return [approve or "/approve", deny or "/deny", stop, "a message refuses all"]
        if self.approvals.first("result"):
            return ["/answer text", stop, "a message refuses all"]
        if self._activity.phase:
            steer, follow_up = hint("tui.input.submit", "steer"), hint("app.message.followUp", "follow-up")
            return [steer, hint("app.message.now", "now"), follow_up, stop, take_back]
        if self._activity.has_queue:
            return ["/continue sends what is queued", take_back]
        return [
            hint("tui.input.submit", "send"),
            hint("tui.input.newLine", "new line"),
            "/continue" if self._activity.unfinished else "",
            "/help",
            hint("app.exit", "exit"),
        ]

    def _say_goodbye(self, file: str | None) -> None:
        """Prints whatever would otherwise be lost, unwrapped so that it can be copied."""
        queue = self.session.queue
        unsent = [*queue["steering"], *queue["followUp"]]
        if file:
            waiting = f", with {count(len(unsent), 'message')} still queued" if unsent else ""
            self.transcript.say(f"Saved in {file}{waiting}")
            unsent = []
        if self.editor.text.strip():
            unsent.append(self.editor.text)
        if unsent:
            self.transcript.say("Not sent:", "class:warning")
        with contextlib.suppress(OSError):  # the terminal may be gone
            self._screen.print([*self.transcript.take(), *([("", printable(text))] for text in unsent)])
