"""Reads a key such as `ctrl+shift+x`, and finds what a terminal sends for it."""

import string
from dataclasses import dataclass
from typing import cast

from prompt_toolkit.input.ansi_escape_sequences import ANSI_SEQUENCES
from prompt_toolkit.keys import Keys

Presses = tuple[Keys | str, ...]

# The bits of the modifier parameter in xterm's and kitty's sequences.
_MODIFIERS = {"ctrl": 4, "alt": 2, "shift": 1, "super": 8}
_ALIASES = {"esc": "escape", "return": "enter"}
_CHARACTERS = {"escape": "\x1b", "enter": "\r", "tab": "\t", "space": " ", "backspace": "\x7f"}
_CHARACTERS |= {character: character for character in string.ascii_lowercase + string.digits + string.punctuation}
_WITH_CTRL = {letter: chr(ord(letter) & 0x1F) for letter in string.ascii_lowercase + "[\\]^_"} | {
    "-": "\x1f",
    " ": "\0",
}
_WITH_SHIFT = {letter: letter.upper() for letter in string.ascii_lowercase} | {"\t": "\x1b[Z"}
_LETTERED = {"up": "A", "down": "B", "right": "C", "left": "D", "clear": "E", "end": "F", "home": "H"}
_LETTERED |= {"f1": "P", "f2": "Q", "f3": "R", "f4": "S"}
_NUMBERED = {"insert": 2, "delete": 3, "pageup": 5, "pagedown": 6}
_NUMBERED |= {"f5": 15, "f6": 17, "f7": 18, "f8": 19, "f9": 20, "f10": 21, "f11": 23, "f12": 24}
_PRIVATE_USE = 0x100000


@dataclass(frozen=True)
class Key:
    modifiers: frozenset[str]
    name: str

    @classmethod
    def parse(cls, written: str) -> "Key":
        """Raises `ValueError` with the cause."""
        # The last character is never a separator, so that `ctrl++` works.
        *modifiers, name = written[:-1].lower().split("+")
        name += written[-1:].lower()
        name = _ALIASES.get(name, name)
        for modifier in modifiers:
            if modifier not in _MODIFIERS:
                raise ValueError(f"{modifier!r} in {written!r} is none of ctrl, alt, shift and super")
        if not any(name in names for names in (_CHARACTERS, _LETTERED, _NUMBERED)):
            raise ValueError(f"{written!r} names no key")
        return cls(frozenset(modifiers), name)

    def __str__(self) -> str:
        parts = [*(modifier for modifier in _MODIFIERS if modifier in self.modifiers), self.name]
        return "+".join(part.capitalize() for part in parts).replace("Pageu", "PageU").replace("Paged", "PageD")

    def presses(self) -> Presses:
        """The key as prompt_toolkit reports it. One that it lacks is added to its table."""
        parameter = 1 + sum(_MODIFIERS[modifier] for modifier in self.modifiers)
        if letter := _LETTERED.get(self.name):
            plain = f"\x1bO{letter}" if letter in "PQRS" else f"\x1b[{letter}"
            return _known(f"\x1b[1;{parameter}{letter}" if self.modifiers else plain)
        if number := _NUMBERED.get(self.name):
            return _known(f"\x1b[{number};{parameter}~" if self.modifiers else f"\x1b[{number}~")
        character, others = _CHARACTERS[self.name], self.modifiers - {"alt"}
        table = _WITH_CTRL if others == {"ctrl"} else _WITH_SHIFT if others == {"shift"} else {}
        if sent := table.get(character) if others else character:
            presses = _known(sent) if sent in ANSI_SEQUENCES else (sent,)
            return (Keys.Escape, *presses) if "alt" in self.modifiers else presses
        kitty, xterm = f"\x1b[{ord(character)};{parameter}u", f"\x1b[27;{parameter};{ord(character)}~"
        presses = _known(kitty)
        ANSI_SEQUENCES[xterm] = ANSI_SEQUENCES[kitty]
        return presses


def _known(sequence: str) -> Presses:
    # A key is a member of a closed enum or else one character, so a new key borrows a character that nobody types.
    presses = ANSI_SEQUENCES.setdefault(sequence, cast(Keys, chr(_PRIVATE_USE + len(ANSI_SEQUENCES))))
    return presses if isinstance(presses, tuple) else (presses,)
