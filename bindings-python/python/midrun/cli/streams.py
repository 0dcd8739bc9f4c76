"""Keeps the terminal for the client. What tools and their child processes print is shown as text, like all else."""

import asyncio
import contextlib
import os
import sys
import threading
from collections.abc import Callable, Iterator
from typing import TextIO


@contextlib.contextmanager
def private_terminal() -> Iterator[tuple[TextIO, TextIO, int]]:
    """Gives the terminal's input and output, and a pipe that has taken the place of the standard output and error."""
    keyboard, display = sys.stdin, sys.stdout
    reader, writer = os.pipe()
    with contextlib.ExitStack() as stack:
        pipe = stack.enter_context(open(writer, "w", buffering=1, encoding="utf-8", errors="backslashreplace"))
        # A Windows console is reached through the standard handles, so those must stay.
        if sys.platform != "win32":
            nothing = stack.enter_context(open(os.devnull))
            keyboard = stack.enter_context(_replaced(sys.stdin, nothing))
            display = stack.enter_context(_replaced(sys.stdout, pipe))
            stack.enter_context(_replaced(sys.stderr, pipe))
        stack.enter_context(contextlib.redirect_stdout(pipe))
        stack.enter_context(contextlib.redirect_stderr(pipe))
        yield keyboard, display, reader


def forward_lines(reader: int, show: Callable[[str], object]) -> None:
    """Calls `show` on the event loop. It reads on a thread, as a tool on the loop may print more than a pipe holds."""
    loop = asyncio.get_running_loop()

    def read() -> None:
        with open(reader, encoding="utf-8", errors="replace") as lines:
            for line in lines:
                with contextlib.suppress(RuntimeError):  # the loop has closed
                    loop.call_soon_threadsafe(show, line.rstrip("\n"))

    threading.Thread(target=read, name="midrun-printed", daemon=True).start()


@contextlib.contextmanager
def _replaced(stream: TextIO, replacement: TextIO) -> Iterator[TextIO]:
    stream.flush()
    number = stream.fileno()
    with open(os.dup(number), "r" if stream.readable() else "w", encoding=stream.encoding) as original:
        os.dup2(replacement.fileno(), number)
        try:
            yield original
        finally:
            stream.flush()
            os.dup2(original.fileno(), number)
