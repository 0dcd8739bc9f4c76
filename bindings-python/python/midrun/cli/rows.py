"""Fits text to the terminal's width. Whatever is shown passes through here, and so through `printable`."""

from prompt_toolkit.utils import get_cwidth

from .text import printable

Row = list[tuple[str, str]]
"""One row of the screen, as pairs of a style and a text."""

PROMPT = "\N{HEAVY RIGHT-POINTING ANGLE QUOTATION MARK ORNAMENT} "

# Combining marks have no width, so a row is bounded in characters too.
_CHARACTERS_PER_CELL = 4
_LISTED = 5


def wrap(text: str, width: int) -> list[str]:
    """Breaks text into rows, at spaces where it can. Wrapping the last row with more text continues the job."""
    rows = []
    for line in printable(text).split("\n"):
        start = 0
        while (end := _fit(line, start, width)) < len(line):
            space = line.rfind(" ", start, end + 1)
            if space > start and line[start:space].strip():
                rows.append(line[start:space])
                start = space + 1
            else:
                rows.append(line[start:end])
                start = end
        rows.append(line[start:])
    return rows


def clip(row: Row, width: int) -> Row:
    """As much as fits on one row."""
    clipped = []
    for style, text in row:
        line = printable(text[: (width + 1) * _CHARACTERS_PER_CELL]).replace("\n", " ↵ ")
        if _fit(line, 0, width - 1) < len(line):
            clipped.append((style, line[: _fit(line, 0, width - 1)] + "…" if width > 1 else "…"))
            break
        clipped.append((style, line))
        width -= sum(map(get_cwidth, line))
    return clipped


def few(rows: list[Row]) -> list[Row]:
    """A list that stays beside the editor must be short."""
    if len(rows) <= _LISTED:
        return rows
    return [*rows[: _LISTED - 1], [("class:dim", f"  … {len(rows) - _LISTED + 1} more")]]


def _fit(line: str, start: int, width: int) -> int:
    """Where a row that begins at `start` ends. It takes at least one character."""
    width = max(width, 1)
    if line[start : start + width + 1].isascii():
        return min(start + width, len(line))
    limit = min(len(line), start + width * _CHARACTERS_PER_CELL)
    for end in range(start, limit):
        width -= get_cwidth(line[end])
        if width < 0:
            return max(end, start + 1)
    return limit
