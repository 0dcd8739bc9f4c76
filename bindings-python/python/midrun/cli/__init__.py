"""The terminal client. Only `main` is public."""

import argparse
import importlib.util
import sys
from pathlib import Path

from .. import MidrunError, __version__
from .files import FileError
from .text import printable


def main() -> int:
    """Runs the `midrun` command, and gives its exit status."""
    arguments = _parser().parse_args()
    if importlib.util.find_spec("prompt_toolkit") is None:
        return _refuse("the terminal client needs the cli extra: pip install 'midrun[cli]'")
    from .launch import NoTerminalError, launch

    try:
        launch(arguments)
    except (FileError, MidrunError, NoTerminalError) as error:
        return _refuse(str(error))
    except KeyboardInterrupt:
        return 130
    return 0


def _refuse(reason: str) -> int:
    print(f"midrun: {printable(reason)}", file=sys.stderr)
    return 1


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="midrun",
        description="Talk to an agent while it works.",
        epilog="Inside, /help lists the commands and /hotkeys the keys.",
    )
    model = parser.add_mutually_exclusive_group()
    model.add_argument("--model", help="provider/id, or an endpoint as JSON (default: $MIDRUN_MODEL)")
    model.add_argument("--demo", action="store_true", help="try it with a scripted model, which needs no key")
    parser.add_argument(
        "--tools",
        type=Path,
        action="append",
        default=[],
        metavar="FILE.py",
        help="offer the file's public functions, or its list `tools`; may be repeated",
    )
    parser.add_argument("--mcp", type=Path, metavar="FILE", help='offer the tools of {"mcpServers": {...}}')
    parser.add_argument(
        "--ask",
        action="append",
        metavar="NAME",
        help="ask before each call of this tool; * stands for any text; may be repeated",
    )
    parser.add_argument("--session", type=Path, metavar="FILE", help="keep the conversation here, or continue it")
    parser.add_argument("--system-prompt", metavar="TEXT", help="the model's instructions")
    parser.add_argument(
        "--keybindings", type=Path, metavar="FILE", help="rebind keys (default: midrun/keybindings.json in your config)"
    )
    parser.add_argument("--version", action="version", version=f"midrun {__version__}")
    return parser
