"""Structured output: the value that a prompt should end with."""

from collections import deque
from collections.abc import Callable, Mapping
from typing import Any

from ._errors import OptionsError
from ._functions import Callback


class Output:
    """`kind` is any type that pydantic knows, or a JSON Schema."""

    def __init__(self, kind: Any) -> None:
        self._convert: Callable[[Any], Any] = lambda value: value
        # The JSON and the value of the latest that passed, so that validators run once. An agent type has many.
        self._accepted: deque[tuple[Any, Any]] = deque(maxlen=64)
        if isinstance(kind, Mapping):
            self.schema = dict(kind)
            return
        from ._validation import describe_output

        try:
            self.schema, self._convert = describe_output(kind)
        except Exception as error:
            raise OptionsError(f"output: {kind!r} gives no schema: {error}", "invalid_options") from error

    def describe(self, retries: int | None) -> Any:
        """An `OutputRequest`, and the function that the bridge takes beside it."""
        return {"schema": self.schema, "retries": retries, "callback": Callback(self._accept)}

    def _accept(self, value: Any) -> None:
        self._accepted.append((value, self._convert(value)))

    def value_of(self, json: Any) -> Any:
        known = [converted for value, converted in self._accepted.copy() if value == json]
        return known[-1] if known else self._convert(json)


def wanted_output(kind: Any, retries: int | None) -> Output | None:
    """What the options `output` and `output_retries` ask for."""
    if kind is None and retries is not None:
        raise OptionsError("output_retries needs an output", "invalid_options")
    return None if kind is None else Output(kind)
