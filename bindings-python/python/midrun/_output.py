"""Structured output: the value that a prompt should end with."""

from collections.abc import Callable, Mapping
from typing import Any

from ._callbacks import Callback, Origin
from ._errors import OptionsError
from ._results import Outcome


class Output:
    """`kind` is any type that pydantic knows, or a JSON Schema."""

    def __init__(self, kind: Any) -> None:
        self._convert: Callable[[Any], Any] = lambda value: value
        # The JSON and the value of each that passed, so that validators run once.
        self._accepted: list[tuple[Any, Any]] = []
        if isinstance(kind, Mapping):
            self._schema = dict(kind)
            return
        from ._validation import describe_output

        try:
            self._schema, self._convert = describe_output(kind)
        except Exception as error:
            raise OptionsError(f"output: {kind!r} gives no schema: {error}", "invalid_options") from error

    def describe(self, origin: Origin, retries: int | None) -> dict[str, Any]:
        return {"schema": self._schema, "retries": retries, "callback": Callback(self._accept, origin)}

    def _accept(self, value: Any) -> None:
        self._accepted.append((value, self._convert(value)))

    def outcome(self, outcome: dict[str, Any]) -> Outcome[Any]:
        if "output" in outcome:
            known = [converted for value, converted in self._accepted if value == outcome["output"]]
            outcome = {**outcome, "output": known[-1] if known else self._convert(outcome["output"])}
        return Outcome.from_wire(outcome)
