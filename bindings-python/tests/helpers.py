"""What the tests share."""

import asyncio
import contextlib
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import midrun
import pytest

ROOT = Path(__file__).resolve().parents[2]
PATIENCE = 30
HANG = {"text": "so far", "hang": True}


def call(name, /, **arguments):
    return {"tool_calls": [{"name": name, "arguments": arguments}]}


def scripted(*replies, **options):
    return midrun.Session(model=midrun.ScriptedModel(replies), **options)


def text_of(message):
    return "".join(block.get("text", "") for block in message["content"])


def texts(messages, role):
    return [text_of(message) for message in messages if message["role"] == role]


def next_event(source, kind):
    """A future of the next event of that type."""
    found = asyncio.get_running_loop().create_future()

    def look(event):
        if event["type"] == kind:
            stop()
            found.get_loop().call_soon_threadsafe(found.set_result, event)

    stop = source.subscribe(look)
    return found


@contextlib.contextmanager
def fails(code, match=None):
    with pytest.raises(midrun.MidrunError, match=match) as caught:
        yield caught
    assert caught.value.code == code


def run_python(*arguments, **variables):
    """Gives the output of a program that ends with status 0 and nothing on stderr."""
    environment = {name: value for name, value in os.environ.items() if name != "MIDRUN_MODEL"} | variables
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, timeout=60, env=environment)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def run_program(source):
    return run_python("-c", "import asyncio, os, sys, threading, midrun\n" + textwrap.dedent(source))
