"""A prompt that is under way."""

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING, TypeVar

from ._pending import Pending
from ._results import Outcome

if TYPE_CHECKING:
    from .types import Disposition

T_co = TypeVar("T_co", covariant=True)


class Run(Pending[Outcome[T_co]]):
    """Await it for the outcome. Cancelling the wait aborts the run and keeps the queues, or withdraws a queued prompt.

    On a running event loop the prompt took effect at the call. Elsewhere it does when it is first waited for.
    """

    @property
    def disposition(self) -> Disposition:
        """What became of the prompt when it took effect. Raises if it was refused."""
        self._begin(blocking=False)
        if self._refusal:
            self._observed = True
            raise self._refusal
        disposition: Disposition = self._called["value"]["disposition"]
        return disposition

    def __del__(self) -> None:
        super().__del__()
        if self._call and not self._observed:
            message = "a prompt made outside an event loop was never awaited; use prompt_sync() or submit()"
            warnings.warn(message, RuntimeWarning, stacklevel=2)
