"""Makes other people's text safe for a terminal."""

import re

# Each character is replaced on its own, so a sequence that is split across deltas is as harmless as a whole one.
_VISIBLE: dict[int, str] = {
    **{code: chr(0x2400 + code) for code in range(0x20)},
    **dict.fromkeys(range(0x80, 0xA0), "\N{REPLACEMENT CHARACTER}"),
    0x7F: "\N{SYMBOL FOR DELETE}",
    ord("\n"): "\n",
    ord("\r"): "",
    ord("\t"): "    ",
}
_COLOUR = re.compile(r"\x1b\[[0-9;]{0,40}[mK]")


def printable(text: str) -> str:
    """The text with no control character but the line feed."""
    return text.translate(_VISIBLE)


def uncoloured(text: str) -> str:
    """Programs colour their output, and the codes would only be noise."""
    return _COLOUR.sub("", text)


def count(number: int, noun: str) -> str:
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"


def abbreviated(number: int) -> str:
    if number < 1000:
        return str(number)
    scaled, unit = (number / 1000, "k") if number < 999_950 else (number / 1_000_000, "M")
    return f"{scaled:.1f}".removesuffix(".0") + unit
