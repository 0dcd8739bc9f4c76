"""The terminal: finished rows go to its scrollback, and a few live rows with the editor stay below them."""

from __future__ import annotations

from typing import TYPE_CHECKING

from prompt_toolkit.application import Application
from prompt_toolkit.filters import Condition
from prompt_toolkit.key_binding import KeyBindings
from prompt_toolkit.layout import (
    BufferControl,
    ConditionalContainer,
    Dimension,
    FormattedTextControl,
    HSplit,
    Layout,
    VerticalAlign,
    Window,
)
from prompt_toolkit.layout.processors import Processor, TabsProcessor, Transformation, TransformationInput
from prompt_toolkit.renderer import print_formatted_text
from prompt_toolkit.styles import Style

from .rows import PROMPT, Row, clip

if TYPE_CHECKING:
    from collections.abc import Callable

    from prompt_toolkit.buffer import Buffer
    from prompt_toolkit.formatted_text import StyleAndTextTuples
    from prompt_toolkit.input import Input
    from prompt_toolkit.output import Output

    Rows = Callable[[], list[Row]]

# The terminal's own palette, so that it suits light and dark themes.
_STYLE = Style.from_dict(
    {
        "accent": "ansicyan",
        "dim": "ansibrightblack",
        "thinking": "ansibrightblack italic",
        "success": "ansigreen",
        "warning": "ansiyellow",
        "error": "ansired",
        "steer": "ansiyellow",
        "follow-up": "ansimagenta",
    }
)
_FRAME_SECONDS = 1 / 30
# How long the rest of an Alt combination or an arrow key may take to follow its Escape.
_ESCAPE_SECONDS = 0.05
_NEAR_CHARACTERS = 2000


class Screen(Application[None]):
    def __init__(
        self,
        keyboard: Input,
        output: Output,
        editor: Buffer,
        keys: KeyBindings,
        finished: Rows,
        above: Rows,
        below: Rows,
    ) -> None:
        self._finished = finished
        writing = Window(
            BufferControl(editor, input_processors=[_NearCursor(), TabsProcessor(char1=" ", char2=" ")]),
            height=lambda: Dimension(min=1, max=max(1, output.get_size().rows // 3)),
            dont_extend_height=True,
            wrap_lines=True,
            get_line_prefix=lambda line, wraps: [("class:accent", "  " if line or wraps else PROMPT)],
        )
        parts = [self._live(above), _rule(), writing, _rule(), self._live(below)]
        super().__init__(
            Layout(HSplit(parts, align=VerticalAlign.TOP), writing),
            style=_STYLE,
            include_default_pygments_style=False,
            key_bindings=keys,
            erase_when_done=True,
            min_redraw_interval=_FRAME_SECONDS,
            before_render=lambda _: self._scroll(),
            input=keyboard,
            output=output,
        )
        self.ttimeoutlen, self.timeoutlen = _ESCAPE_SECONDS, 0
        # Without prompt_toolkit's own, the keys that /hotkeys lists are all the keys there are.
        self._default_bindings = KeyBindings()

    def print(self, rows: list[Row]) -> None:
        """For when the live rows are not on the screen."""
        print_formatted_text(self.output, _joined([*rows, []]), _STYLE, color_depth=self.color_depth)

    def _scroll(self) -> None:
        if not (rows := self._finished()):
            return
        # The erasure goes out in one write with the next frame, or it would flicker. And bracketed paste stays on,
        # or a paste at this moment would be taken for keys and sent line by line.
        muted = ("flush", "disable_bracketed_paste")
        vars(self.output).update(dict.fromkeys(muted, lambda: None))
        try:
            self.renderer.erase()
            self.print(rows)
        finally:
            for name in muted:
                delattr(self.output, name)
        if self.is_done:
            self.output.disable_bracketed_paste()

    def _live(self, rows: Rows) -> ConditionalContainer:
        def text() -> StyleAndTextTuples:
            width = self.output.get_size().columns
            return _joined([clip(row, width) for row in rows()])

        window = Window(FormattedTextControl(text), dont_extend_height=True)
        return ConditionalContainer(window, Condition(lambda: bool(rows())))


class _NearCursor(Processor):
    """Lays out only a part of a very long line, such as pasted JSON. All of it would slow every frame."""

    def apply_transformation(self, given: TransformationInput) -> Transformation:
        document = given.document
        line = document.lines[given.lineno]
        if len(line) <= 3 * _NEAR_CHARACTERS:
            return Transformation(given.fragments)
        column = document.cursor_position_col if given.lineno == document.cursor_position_row else 0
        # In steps, so that the rows stay put while the cursor moves.
        start = max(0, column // _NEAR_CHARACTERS - 1) * _NEAR_CHARACTERS
        end = start + 3 * _NEAR_CHARACTERS
        shown = line[start:end] + ("…" if end < len(line) else "")
        return Transformation(
            [("", shown)], lambda index: min(max(index - start, 0), len(shown)), lambda index: index + start
        )


def _rule() -> Window:
    return Window(char="─", height=Dimension(max=1, preferred=1), style="class:dim")


def _joined(rows: list[Row]) -> StyleAndTextTuples:
    return [fragment for number, row in enumerate(rows) for fragment in (("", "\n" if number else ""), *row)]
