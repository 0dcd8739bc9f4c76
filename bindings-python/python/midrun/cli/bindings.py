"""Joins the keys in force to what they do."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Protocol

from prompt_toolkit.filters import Condition
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.key_binding.bindings.named_commands import get_by_name
from prompt_toolkit.keys import Keys

from .commands import matching
from .keymap import EXIT

if TYPE_CHECKING:
    from prompt_toolkit.buffer import Buffer

    from ..types import StreamingBehavior
    from .keymap import Keymap


class Client(Protocol):
    """What the keys need of the client."""

    editor: Buffer
    keymap: Keymap

    def send(self, when_busy: StreamingBehavior) -> None: ...
    def hurry(self) -> None: ...
    def decide(self, approve: bool) -> None: ...
    def dequeue(self) -> None: ...
    def interrupt(self) -> None: ...
    def clear(self) -> None: ...
    def exit(self) -> None: ...


Handler = Callable[[KeyPressEvent], object]

_READLINE = {
    "historyPrevious": "previous-history",
    "historyNext": "next-history",
    "cursorWordLeft": "backward-word",
    "cursorWordRight": "forward-word",
    "cursorLineStart": "beginning-of-line",
    "cursorLineEnd": "end-of-line",
    "deleteCharBackward": "backward-delete-char",
    "deleteCharForward": "delete-char",
    "deleteWordBackward": "unix-word-rubout",
    "deleteWordForward": "kill-word",
    "deleteToLineStart": "unix-line-discard",
    "deleteToLineEnd": "kill-line",
    "yank": "yank",
    "yankPop": "yank-pop",
    "undo": "undo",
}


def bind(client: Client) -> KeyBindings:
    editor = client.editor

    def move(step: int) -> None:
        editor.cursor_position += step

    def complete(_: KeyPressEvent) -> None:
        if names := [f"/{name} " for name in matching(editor.text)]:
            editor.cursor_position = len(editor.text)
            editor.insert_text(os.path.commonprefix(names)[len(editor.text) :])  # noqa: RUF071 - these are no paths
        elif editor.text:
            editor.insert_text("\t")

    handlers: dict[str, Handler] = {
        **{f"tui.editor.{action}": get_by_name(name).handler for action, name in _READLINE.items()},
        "tui.editor.cursorUp": lambda _: editor.auto_up(),
        "tui.editor.cursorDown": lambda _: editor.auto_down(),
        "tui.editor.cursorLeft": lambda _: move(-1),
        "tui.editor.cursorRight": lambda _: move(1),
        "tui.input.newLine": lambda _: editor.insert_text("\n"),
        "tui.input.tab": complete,
        "tui.input.submit": lambda _: client.send("steer"),
        "app.message.now": lambda _: client.send("now") if editor.text.strip() else client.hurry(),
        "app.call.approve": lambda _: client.decide(True),
        "app.call.deny": lambda _: client.decide(False),
        "app.message.followUp": lambda _: client.send("followUp"),
        "app.message.dequeue": lambda _: client.dequeue(),
        "app.interrupt": lambda _: client.interrupt(),
        "app.clear": lambda _: client.clear(),
        "app.suspend": lambda event: event.app.suspend_to_background(),
    }
    bindings = KeyBindings()
    bindings.add(Keys.Any, save_before=lambda event: not event.is_repeat)(_type)
    bindings.add(Keys.BracketedPaste)(_paste)
    bindings.add(Keys.Escape, Keys.Any)(_unbound_alt)
    bindings.add(Keys.SIGINT)(lambda _: client.clear())
    for action, handler in handlers.items():
        for key in client.keymap.keys[action]:
            bindings.add(*key.presses(), save_before=_never if action == "tui.editor.undo" else _always)(handler)
    # Last, because the last binding that applies wins.
    for key in client.keymap.keys[EXIT]:
        bindings.add(*key.presses(), filter=Condition(lambda: not editor.text))(lambda _: client.exit())
    return bindings


def _always(_: KeyPressEvent) -> bool:
    return True


def _never(_: KeyPressEvent) -> bool:
    return False


def _type(event: KeyPressEvent) -> None:
    if event.key_sequence[0].key == event.data:
        event.current_buffer.insert_text(event.data)


def _paste(event: KeyPressEvent) -> None:
    event.current_buffer.insert_text(event.data.replace("\r\n", "\n").replace("\r", "\n"))


def _unbound_alt(event: KeyPressEvent) -> None:
    """Alt with a key arrives as Escape and that key. It must not stop the run, and text must not be lost."""
    press = event.key_sequence[-1]
    if press.key in (press.data, Keys.BracketedPaste, Keys.Escape):
        event.key_processor.feed(press, first=True)
