"""Carries out the core's span steps with OpenTelemetry's API. The core chooses every name and value."""

from __future__ import annotations

from typing import Any

from opentelemetry import context, metrics, trace
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from ._native import VERSION

Json = dict[str, Any]

_W3C = TraceContextTextMapPropagator()


class Recorder:
    def __init__(
        self, tracer_provider: trace.TracerProvider | None, meter_provider: metrics.MeterProvider | None, setup: Json
    ) -> None:
        self.tracer = trace.get_tracer("midrun", VERSION, tracer_provider)
        self.has_content: bool = setup["content"]
        create = metrics.get_meter("midrun", VERSION, meter_provider).create_histogram
        self.histograms = {
            each["name"]: create(
                each["name"], each["unit"], each["description"], explicit_bucket_boundaries_advisory=each["boundaries"]
            )
            for each in setup["histograms"]
        }

    def start(self, step: Json, parent: Any) -> Span:
        """Called in the context of the caller whose work it is."""
        around = None
        if parent:
            around = trace.set_span_in_context(parent.span)
        elif isinstance(carrier := step["trace"], dict):
            around = _W3C.extract(carrier)
        kind = trace.SpanKind[step["kind"].upper()]
        span = self.tracer.start_span(step["name"], around, kind, self.attributes(step), start_time=_nanoseconds(step))
        return Span(self, span)

    def attributes(self, step: Json) -> Any:
        return step["attributes"] | step["content"] if self.has_content else step["attributes"]

    def carrier(self) -> dict[str, str] | None:
        carrier: dict[str, str] = {}
        _W3C.inject(carrier)
        return carrier or None


class Span:
    __slots__ = ("recorder", "span")

    def __init__(self, recorder: Recorder, span: trace.Span) -> None:
        self.recorder = recorder
        self.span = span

    def enter(self) -> None:
        """For good, in a context that was copied for one function."""
        context.attach(trace.set_span_in_context(self.span))

    def take(self, step: Json) -> None:
        attributes = self.recorder.attributes(step)
        if step["type"] == "event":
            self.span.add_event(step["name"], attributes, _nanoseconds(step))
            return
        self.span.set_attributes(attributes)
        if step["failed"]:
            self.span.set_status(trace.StatusCode.ERROR)
        self.span.end(_nanoseconds(step))
        own = trace.set_span_in_context(self.span)
        for each in step["measurements"]:
            self.recorder.histograms[each["name"]].record(each["value"], each["attributes"], own)


def _nanoseconds(step: Json) -> int:
    return int(step["time"] * 1e6)
