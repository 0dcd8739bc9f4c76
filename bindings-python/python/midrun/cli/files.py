"""The files that the command line names."""

import importlib.machinery
import importlib.util
import inspect
import json
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from .. import Supervisor, Tool


class FileError(Exception):
    def __init__(self, path: Path, cause: str) -> None:
        super().__init__(f"{path}: {cause}")


def read_object(path: Path) -> dict[str, Any]:
    try:
        value = json.loads(path.read_bytes())
    except OSError as error:
        raise FileError(path, error.strerror or str(error)) from error
    except (ValueError, RecursionError) as error:
        raise FileError(path, f"not valid JSON: {error}") from error
    if not isinstance(value, dict):
        raise FileError(path, "expected a JSON object")
    return value


def read_mcp_servers(path: Path) -> dict[str, Any]:
    servers = read_object(path).get("mcpServers")
    if not isinstance(servers, dict):
        raise FileError(path, 'expected {"mcpServers": {NAME: SERVER, ...}}')
    return servers


class ToolsFile(NamedTuple):
    tools: list[Callable[..., Any]]
    supervisor: Supervisor | None


def load_tools(path: Path) -> ToolsFile:
    names = _run(path)
    supervisor = names.get("supervisor")
    loaded = ToolsFile(_tools_among(names), supervisor if isinstance(supervisor, Supervisor) else None)
    if not (loaded.tools or loaded.supervisor or names.get("tools") in ([], ())):
        raise FileError(path, "it defines no public function and no list named `tools`")
    return loaded


def _tools_among(names: dict[str, Any]) -> list[Callable[..., Any]]:
    """The list `tools`, or else the public `midrun.Tool`s and the public functions that the file defines."""
    if isinstance(listed := names.get("tools"), list | tuple):
        return list(listed)
    found = [
        value
        for name, value in names.items()
        if not name.startswith("_")
        and (isinstance(value, Tool) or (inspect.isfunction(value) and value.__module__ == names["__name__"]))
    ]
    wrapped = [value.function for value in found if isinstance(value, Tool)]
    return [value for value in dict.fromkeys(found) if value not in wrapped]


def _run(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise FileError(path, "no such file")
    # Its own name could shadow a module that is in use.
    name, source = f"midrun_tools_{len(sys.modules)}", path.resolve()
    loader = importlib.machinery.SourceFileLoader(name, str(source))
    module = importlib.util.module_from_spec(importlib.machinery.ModuleSpec(name, loader))
    module.__file__ = str(source)
    sys.modules[name] = module
    sys.path.append(str(source.parent))
    try:
        loader.exec_module(module)
    except Exception as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(source)]
        where = f"line {lines[-1]}: " if lines else ""
        raise FileError(path, f"{where}{type(error).__name__}: {error}") from error
    return vars(module)
