"""The core's errors as exceptions."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ._results import Outcome
from ._spelling import respell

if TYPE_CHECKING:
    from collections.abc import Mapping

    from .types import ErrorCode, ErrorInfo


class MidrunError(Exception):
    """Every failure of midrun. `code` is stable, and `outcome` is what a failed prompt had achieved."""

    request_id: str | None = None
    """Set when the fate of a call on a stored session is unknown. Repeating the call with this id gets its answer."""

    def __init__(self, message: str, code: ErrorCode, outcome: Outcome[Any] | None = None) -> None:
        super().__init__(message, code)
        self.message = message
        self.code = code
        self.outcome = outcome

    def __str__(self) -> str:
        return self.message


class OptionsError(MidrunError, ValueError):
    """An option, a tool or the model's description is wrong."""


class InputError(MidrunError, ValueError):
    """A message or a command is wrong."""


class BusyError(MidrunError):
    """The call needs an idle session or an agent that has ended."""


class ClosedError(MidrunError):
    """The session or the supervisor has been closed."""


class WouldDeadlockError(MidrunError):
    """The wait could never end, because it holds up what it waits for."""


class LimitError(MidrunError):
    """One of the limits that the options set was passed."""


class ModelError(MidrunError):
    """The model could not be reached or gave no usable answer, after any retries."""


class FileError(MidrunError):
    """A session file or a store is in use or cannot be written, or it or a template or skill is malformed."""


_CODES: dict[type[MidrunError], tuple[ErrorCode, ...]] = {
    OptionsError: ("invalid_options", "unknown_provider", "missing_key"),
    InputError: ("invalid_input", "unknown_command"),
    BusyError: ("busy",),
    ClosedError: ("closed",),
    WouldDeadlockError: ("would_deadlock",),
    LimitError: ("limit_exceeded", "max_turns", "budget_exceeded", "lagged"),
    ModelError: (
        *("connection", "authentication", "quota", "rate_limited", "context_overflow"),
        *("provider", "refused", "output_limit", "invalid_output", "invalid_calls"),
    ),
    FileError: ("store", "file_in_use", "invalid_file"),
}


def from_wire(info: ErrorInfo, spellings: Mapping[str, str] | None = None) -> MidrunError:
    """`spellings` holds the names of the failed call's options, from the core's to the user's."""
    code, message, outcome = info["code"], info["message"], info.get("outcome")
    kind = next((kind for kind, codes in _CODES.items() if code in codes), MidrunError)
    if kind in (OptionsError, InputError, BusyError, LimitError):
        message = respell(message, spellings or {})
    error = kind(message, code, Outcome.from_wire(outcome) if outcome else None)
    error.request_id = info.get("requestId")
    return error
