import type { MeterProvider, TracerProvider } from "@opentelemetry/api";

export interface InstrumentOptions {
  /** The global one by default. */
  tracerProvider?: TracerProvider;
  /** The global one by default. */
  meterProvider?: MeterProvider;
  /**
   * Adds messages, arguments and results to the spans. The default is what
   * `OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT` says, or else false.
   */
  captureContent?: boolean;
}

/** Traces the work that any session of this thread begins from now on. A second call replaces the first. */
export function instrument(options?: InstrumentOptions): void;

/** Starts no more spans. Those that are open still end. */
export function uninstrument(): void;
