// What passes between the bridge and `midrun/otel`. core/src/telemetry/span.rs describes the steps.

type Attributes = Record<string, string | number | boolean | string[]>;

interface Step {
  time: number;
  attributes: Attributes;
  content: Attributes;
}

export type Carrier = { traceparent: string; tracestate?: string };

export interface StartStep extends Step {
  type: "start";
  name: string;
  kind: "client" | "internal";
  parent: number | null;
  trace: Carrier | null;
}

export type LaterStep =
  | (Step & { type: "event"; name: string })
  | (Step & { type: "end"; failed: boolean; measurements: { name: string; value: number; attributes: Attributes }[] });

export interface SpanItem {
  kind: "span";
  span: number;
  origin?: number;
  step: StartStep | LaterStep | { type: "forget" };
}

/** What the operation `instrument` gives. */
export interface Setup {
  content: boolean;
  histograms: { name: string; unit: string; description: string; boundaries: number[] }[];
}

export interface RecordedSpan {
  /** Runs `body` with this as the active span. */
  around(body: () => void): void;
  take(step: LaterStep): void;
}

export interface Recorder {
  /** With `inCaller`, the active context is that of the caller whose work it is. */
  start(step: StartStep, parent: RecordedSpan | undefined, inCaller: boolean): RecordedSpan;
  /** The active span, for a worker in another process. */
  carrier(): Carrier | undefined;
}

/** Has the core make spans until the function that it gives is called. */
export type Instrument = (content: boolean | undefined, record: (setup: Setup) => Recorder) => () => void;
