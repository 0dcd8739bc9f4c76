// Carries out the core's span steps with OpenTelemetry's API. The core chooses every name and value.

/** @import { Context, Histogram, Span } from "@opentelemetry/api" */
/** @import { Carrier, Instrument, LaterStep, RecordedSpan, Recorder, Setup, StartStep } from "../types/spans.js" */
/** @import { InstrumentOptions } from "./index.js" */
const { context, createTraceState, metrics, ROOT_CONTEXT, SpanKind, SpanStatusCode, trace } =
  require("@opentelemetry/api");
const { version } = require("../../package.json");

/** @type {Instrument} */
const instrumentCore = Reflect.get(require("../index.js"), Symbol.for("midrun.instrument"));
const TRACEPARENT = /^00-([0-9a-f]{32})-([0-9a-f]{16})-([0-9a-f]{2})$/;

/** @type {(() => void) | undefined} */
let stop;

/** @param {InstrumentOptions} [options] */
function instrument({ tracerProvider, meterProvider, captureContent, ...unknown } = {}) {
  const [stray] = Object.keys(unknown);
  if (stray) throw new TypeError(`instrument has no option ${stray}`);
  if (captureContent !== undefined && typeof captureContent !== "boolean") {
    throw new TypeError("captureContent must be true or false");
  }
  uninstrument();
  stop = instrumentCore(captureContent, (setup) => new ApiRecorder(setup, tracerProvider, meterProvider));
}

function uninstrument() {
  stop?.();
  stop = undefined;
}

/** @implements {Recorder} */
class ApiRecorder {
  #setup;
  #tracer;
  #meterProvider;
  /** @type {{ provider: unknown, byName: Map<string, Histogram> } | undefined} */
  #histograms;

  /**
   * @param {Setup} setup
   * @param {InstrumentOptions["tracerProvider"]} tracerProvider
   * @param {InstrumentOptions["meterProvider"]} meterProvider
   */
  constructor(setup, tracerProvider, meterProvider) {
    this.#setup = setup;
    this.#tracer = (tracerProvider ?? trace).getTracer("midrun", version);
    this.#meterProvider = meterProvider;
  }

  /**
   * @param {StartStep} step
   * @param {RecordedSpan | undefined} parent
   * @param {boolean} inCaller
   */
  start(step, parent, inCaller) {
    let around = inCaller ? context.active() : ROOT_CONTEXT;
    if (parent instanceof ApiSpan) around = trace.setSpan(around, parent.span);
    else if (step.trace) around = extract(step.trace);
    const kind = step.kind === "client" ? SpanKind.CLIENT : SpanKind.INTERNAL;
    const options = { kind, attributes: this.attributes(step), startTime: step.time };
    return new ApiSpan(this, this.#tracer.startSpan(step.name, options, around));
  }

  carrier() {
    const active = trace.getSpanContext(context.active());
    if (!active || !trace.isSpanContextValid(active)) return undefined;
    const traceparent = `00-${active.traceId}-${active.spanId}-${active.traceFlags.toString(16).padStart(2, "0")}`;
    return { traceparent, ...(active.traceState && { tracestate: active.traceState.serialize() }) };
  }

  /** @param {StartStep | LaterStep} step */
  attributes(step) {
    return this.#setup.content ? { ...step.attributes, ...step.content } : step.attributes;
  }

  /**
   * The API has no stand-in for a meter provider that is registered later, as it has for a tracer's.
   * @param {string} name
   */
  histogram(name) {
    const provider = this.#meterProvider ?? metrics.getMeterProvider();
    if (this.#histograms?.provider !== provider) {
      const meter = provider.getMeter("midrun", version);
      const byName = new Map();
      for (const { name, unit, description, boundaries } of this.#setup.histograms) {
        const advice = { explicitBucketBoundaries: boundaries };
        byName.set(name, meter.createHistogram(name, { unit, description, advice }));
      }
      this.#histograms = { provider, byName };
    }
    return this.#histograms.byName.get(name);
  }
}

/** @implements {RecordedSpan} */
class ApiSpan {
  #recorder;

  /**
   * @param {ApiRecorder} recorder
   * @param {Span} span
   */
  constructor(recorder, span) {
    this.#recorder = recorder;
    this.span = span;
  }

  /** @param {() => void} body */
  around(body) {
    context.with(trace.setSpan(context.active(), this.span), body);
  }

  /** @param {LaterStep} step */
  take(step) {
    const attributes = this.#recorder.attributes(step);
    if (step.type === "event") return void this.span.addEvent(step.name, attributes, step.time);
    this.span.setAttributes(attributes);
    if (step.failed) this.span.setStatus({ code: SpanStatusCode.ERROR });
    this.span.end(step.time);
    const own = trace.setSpan(ROOT_CONTEXT, this.span);
    for (const { name, value, attributes } of step.measurements) {
      this.#recorder.histogram(name)?.record(value, attributes, own);
    }
  }
}

/**
 * The API has no propagator of its own, and the global one may be unset or carry baggage too.
 * @param {Carrier} carrier
 * @returns {Context}
 */
function extract({ traceparent, tracestate }) {
  const [, traceId, spanId, flags] = TRACEPARENT.exec(traceparent) ?? [];
  if (!traceId || !spanId || !flags) return ROOT_CONTEXT;
  const [traceFlags, traceState] = [Number.parseInt(flags, 16), createTraceState(tracestate)];
  return trace.setSpanContext(ROOT_CONTEXT, { traceId, spanId, traceFlags, traceState, isRemote: true });
}

exports.instrument = instrument;
exports.uninstrument = uninstrument;
