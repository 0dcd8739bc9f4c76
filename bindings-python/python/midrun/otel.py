"""OpenTelemetry's spans and metrics for generative AI. It needs `midrun[otel]`, which only `instrument` loads."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ._channel import ROOT, Channel
from ._loops import process

if TYPE_CHECKING:
    from opentelemetry.metrics import MeterProvider
    from opentelemetry.trace import TracerProvider

__all__ = ["instrument", "uninstrument"]

# The core makes spans for as long as this lives.
_switch: Channel | None = None


def instrument(
    *,
    tracer_provider: TracerProvider | None = None,
    meter_provider: MeterProvider | None = None,
    capture_content: bool | None = None,
) -> None:
    """Traces the work that any session begins from now on. A second call replaces the first.

    The providers are the global ones by default. `capture_content` adds messages, arguments and results to the spans;
    its default is what `OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT` says, or else false.
    """
    global _switch
    try:
        from ._spans import Recorder
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(f"{error}: install midrun[otel]", name=error.name) from error
    switch = Channel()
    setup = switch.call(ROOT, {"type": "instrument", "content": capture_content})["value"]
    recorder = Recorder(tracer_provider, meter_provider, setup)
    uninstrument()
    process.recorder, _switch = recorder, switch


def uninstrument() -> None:
    """Starts no more spans. Those that are open still end."""
    global _switch
    process.recorder = None
    if _switch:
        _switch.call(ROOT, {"type": "uninstrument"})
        _switch = None
