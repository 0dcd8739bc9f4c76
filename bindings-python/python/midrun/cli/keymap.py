"""Which keys do what: the defaults, and the user's file over them."""

import difflib
import os
import platform
import sys
from pathlib import Path

from .files import FileError, read_object
from .keys import Key, Presses

# The name of each action, its default keys and its meaning.
ACTIONS = {
    "tui.input.submit": ("enter", "Send; steer while the agent works"),
    "app.message.now": ("ctrl+n ctrl+enter", "Steer now, without waiting for the reply or the tools"),
    "app.message.followUp": ("alt+enter ctrl+q", "Queue a follow-up"),
    "app.message.dequeue": ("alt+up alt+q", "Take back what is queued"),
    "app.interrupt": ("escape", "Stop, and take back what is queued"),
    "app.call.approve": ("alt+a", "Approve the first call that waits"),
    "app.call.deny": ("alt+r", "Refuse it"),
    "tui.input.newLine": ("ctrl+j shift+enter", "New line"),
    "tui.input.tab": ("tab", "Complete a command"),
    "app.clear": ("ctrl+c", "Stop, or clear; again to exit"),
    "app.exit": ("ctrl+d", "Exit, if the editor is empty"),
    "app.suspend": ("ctrl+z", "Suspend"),
    "tui.editor.cursorUp": ("up", "Up, or an older message"),
    "tui.editor.cursorDown": ("down", "Down, or a newer message"),
    "tui.editor.historyPrevious": ("", "An older message"),
    "tui.editor.historyNext": ("", "A newer message"),
    "tui.editor.cursorLeft": ("left ctrl+b", "Left"),
    "tui.editor.cursorRight": ("right ctrl+f", "Right"),
    "tui.editor.cursorWordLeft": ("alt+left ctrl+left alt+b", "A word left"),
    "tui.editor.cursorWordRight": ("alt+right ctrl+right alt+f", "A word right"),
    "tui.editor.cursorLineStart": ("home ctrl+a", "To the line's start"),
    "tui.editor.cursorLineEnd": ("end ctrl+e", "To the line's end"),
    "tui.editor.deleteCharBackward": ("backspace", "Delete left"),
    "tui.editor.deleteCharForward": ("delete ctrl+d", "Delete right"),
    "tui.editor.deleteWordBackward": ("ctrl+w alt+backspace", "Cut a word left"),
    "tui.editor.deleteWordForward": ("alt+d alt+delete", "Cut a word right"),
    "tui.editor.deleteToLineStart": ("ctrl+u", "Cut to the line's start"),
    "tui.editor.deleteToLineEnd": ("ctrl+k", "Cut to the line's end"),
    "tui.editor.yank": ("ctrl+y", "Paste what was cut"),
    "tui.editor.yankPop": ("alt+y", "Swap it for an older cut"),
    "tui.editor.undo": ("ctrl+-", "Undo"),
}
# It acts only in an empty editor, so it can share a key with another action.
EXIT = "app.exit"


class Keymap:
    def __init__(self, path: Path | None = None) -> None:
        self.keys = {action: [Key.parse(key) for key in keys.split()] for action, (keys, _) in ACTIONS.items()}
        self.warnings: list[str] = []
        if sys.platform == "win32" or "microsoft" in platform.release().lower():
            # Windows Terminal keeps Alt+Enter and Alt+Up for itself, so the other key is the one to show.
            self.keys["app.message.followUp"].reverse()
            self.keys["app.message.dequeue"].reverse()
        if path:
            self._rebind(self._read(path), path)

    def hint(self, action: str, meaning: str) -> str:
        """Nothing, if the action has no key."""
        return f"{self.keys[action][0]} {meaning}" if self.keys[action] else ""

    def _read(self, path: Path) -> dict[str, list[Key]]:
        chosen, foreign = {}, []
        for action, value in read_object(path).items():
            if action in ACTIONS:
                written = value if isinstance(value, list) else [value]
                if not all(isinstance(key, str) for key in written):
                    raise FileError(path, f"{action}: expected a key or a list of keys")
                try:
                    chosen[action] = [Key.parse(key) for key in written]
                except ValueError as error:
                    raise FileError(path, f"{action}: {error}") from error
            elif similar := difflib.get_close_matches(action, ACTIONS, 1, 0.9):
                raise FileError(path, f"unknown action {action!r}; did you mean {similar[0]!r}?")
            elif action.startswith(("app.", "tui.")):
                foreign.append(action)  # Pi has more actions, and its file should work here
            elif action != "$schema":
                raise FileError(path, f"unknown action {action!r}")
        if foreign:
            self.warnings.append(f"{path}: ignored, as midrun has no such action: {', '.join(foreign)}")
        return chosen

    def _rebind(self, chosen: dict[str, list[Key]], path: Path) -> None:
        """A chosen key leaves the action that has it by default."""
        owners: dict[Presses, str] = {}
        for action, keys in chosen.items():
            for key in keys if action != EXIT else ():
                if (owner := owners.setdefault(key.presses(), action)) != action:
                    raise FileError(path, f"{key} is bound to both {owner} and {action}")
        for action, keys in self.keys.items():
            self.keys[action] = chosen.get(action, [key for key in keys if key.presses() not in owners])


def default_path() -> Path | None:
    """The user's keybindings file, if there is one."""
    folder = os.environ.get("APPDATA" if sys.platform == "win32" else "XDG_CONFIG_HOME") or "~/.config"
    path = Path(os.path.expanduser(folder), "midrun", "keybindings.json")
    return path if os.path.exists(path) else None
