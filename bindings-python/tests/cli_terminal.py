"""The real client in a pseudo-terminal, and an emulator that shows what a user would see."""

import codecs
import contextlib
import fcntl
import os
import select
import signal
import struct
import subprocess
import sys
import termios
import time

import pyte

ENTER, ALT_ENTER, ESCAPE, ALT_UP, UP = "\r", "\x1b\r", "\x1b", "\x1b[1;3A", "\x1b[A"
CTRL_C, CTRL_D, CTRL_J, CTRL_N, CTRL_Q = "\x03", "\x04", "\n", "\x0e", "\x11"
ALT_A, ALT_R = "\x1ba", "\x1br"
PATIENCE_SECONDS = 30
# No key and no model of the developer's reaches the client.
INHERITED = {name: os.environ[name] for name in ("PATH", "PYTHONPATH", "LD_LIBRARY_PATH") if name in os.environ}


class Screen(pyte.Screen):
    """Keeps the rows that scroll off the top."""

    def __init__(self, columns, rows):
        super().__init__(columns, rows)
        self.scrollback = []

    def row(self, number):
        return "".join(self.buffer[number][column].data for column in range(self.columns)).rstrip()

    def index(self):
        if self.cursor.y == self.lines - 1:
            self.scrollback.append(self.row(0))
        super().index()


class Terminal:
    def __init__(self, *arguments, folder, columns=100, rows=30, env=()):
        self.screen = Screen(columns, rows)
        self.raw = ""
        self._stream = pyte.Stream(self.screen)
        self._decoder = codecs.getincrementaldecoder("utf-8")()
        self._master, slave = os.openpty()
        self._set_size(columns, rows)
        self.process = subprocess.Popen(
            [sys.executable, "-m", "midrun.cli", *map(str, arguments)],
            stdin=slave,
            stdout=slave,
            stderr=slave,
            cwd=folder,
            env={**INHERITED, "TERM": "xterm-256color", "PYTHONUTF8": "1", "XDG_CONFIG_HOME": str(folder), **dict(env)},
            start_new_session=True,
        )
        os.close(slave)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self._master)

    @property
    def text(self):
        """The scrollback and the screen."""
        return "\n".join([*self.screen.scrollback, *map(self.screen.row, range(self.screen.lines))]).rstrip()

    @property
    def parts(self):
        """What is above the editor, in it and below it, or None if it is not on the screen."""
        parts = f"{self.text}\n".split(f"\n{'─' * self.screen.columns}\n")
        return parts if len(parts) == 3 else None

    @property
    def above(self):
        return self.parts[0] if self.parts else ""

    @property
    def editor(self):
        return "\n".join(row[2:] for row in self.parts[1].split("\n")) if self.parts else None

    @property
    def below(self):
        return self.parts[2] if self.parts else ""

    def press(self, *keys):
        data = "".join(keys).encode()
        while data:
            data = data[os.write(self._master, data) :]

    def resize(self, columns, rows):
        self.screen.resize(rows, columns)
        self._set_size(columns, rows)
        self.process.send_signal(signal.SIGWINCH)

    def wait(self, condition):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not condition():
            assert self._read(deadline), f"the client ended:\n{self.text}"

    def see(self, *, above="", editor=None, below=""):
        """Waits for a whole frame that shows all of these."""
        self.wait(
            lambda: (
                not self.screen.cursor.hidden
                and self.parts
                and above in self.above
                and editor in (None, self.editor)
                and below in self.below
            )
        )

    def end(self):
        """Waits for the exit status."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while self._read(deadline):
            pass
        return self.process.wait()

    def _set_size(self, columns, rows):
        fcntl.ioctl(self._master, termios.TIOCSWINSZ, struct.pack("HHHH", rows, columns, 0, 0))

    def _read(self, deadline):
        left = deadline - time.monotonic()
        assert left > 0, f"still waiting, with:\n{self.text}"
        assert select.select([self._master], [], [], left)[0], f"still waiting, with:\n{self.text}"
        data = b""
        with contextlib.suppress(OSError):  # Linux reports a closed terminal as an error
            data = os.read(self._master, 1 << 16)
        text = self._decoder.decode(data)
        self.raw += text
        self._stream.feed(text)
        return bool(data)
