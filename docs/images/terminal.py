"""Draws terminal.svg from the screen of the real client. Run it with the Python of .venv."""

import html
import itertools
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import pyte

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parents[1] / "bindings-python" / "tests"))

from cli_terminal import ALT_ENTER, ENTER, Terminal  # noqa: E402

CELL_WIDTH, CELL_HEIGHT, MARGIN = 9, 21, 20
FONTS = "ui-monospace, Menlo, Consolas, 'DejaVu Sans Mono', monospace"
COLOURS = {
    "default": "#e4e8ee",
    "brightblack": "#8b95a3",
    "cyan": "#5ccfe6",
    "green": "#7bd88f",
    "brown": "#f2c661",
    "magenta": "#d7a1f9",
    "red": "#ff8383",
}


def draw_row(screen: pyte.Screen, row: int) -> Iterator[str]:
    """Each word is pinned to its cells, so that the picture holds in any font."""
    cells = [screen.buffer[row][column] for column in range(screen.columns)]
    x, y = MARGIN, MARGIN + row * CELL_HEIGHT
    for (colour, bold, _), run in itertools.groupby(cells, lambda cell: (cell.fg, cell.bold, cell.data == " ")):
        text = "".join(cell.data for cell in run)
        width = len(text) * CELL_WIDTH
        if text.startswith("─"):
            yield f'<path d="M{x} {y + 10.5}h{width}" stroke="#46505e"/>'
        elif text.strip():
            weight = ' font-weight="bold"' if bold else ""
            place = f'x="{x}" y="{y + 15}" textLength="{width}"'
            yield f'<text {place} fill="{COLOURS[colour]}"{weight}>{html.escape(text)}</text>'
        x += width


def draw(screen: pyte.Screen, rows: int) -> str:
    width, height = screen.columns * CELL_WIDTH + 2 * MARGIN, rows * CELL_HEIGHT + 2 * MARGIN
    x, y = MARGIN + screen.cursor.x * CELL_WIDTH, MARGIN + screen.cursor.y * CELL_HEIGHT
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}" '
        f'font-family="{FONTS}" font-size="15" role="img">',
        "<title>The midrun terminal client runs a tool while a steer and a follow-up wait</title>",
        f'<rect width="{width}" height="{height}" rx="10" fill="#171b22"/>',
        *filter(None, ("".join(draw_row(screen, row)) for row in range(rows))),
        f'<rect x="{x}" y="{y + 1}" width="{CELL_WIDTH}" height="18" fill="{COLOURS["default"]}"/>',
        "</svg>\n",
    ]
    return "\n".join(parts)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, Terminal("--demo", folder=folder, columns=84, rows=21) as terminal:
        terminal.see(below="ready")
        terminal.press("Fix the flaky checkout test", ENTER)
        terminal.see(above="3 matches")
        terminal.press("Leave the payment mocks alone", ENTER, "Then add a line to the changelog", ALT_ENTER)
        terminal.press("And check whether")
        terminal.see(above="17 of 40", editor="And check whether", below="changelog")
        (HERE / "terminal.svg").write_text(draw(terminal.screen, terminal.screen.lines), encoding="utf-8")


if __name__ == "__main__":
    main()
