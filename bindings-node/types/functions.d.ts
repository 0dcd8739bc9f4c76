// The functions that a program gives to midrun: tools, handlers and models.

import type { Model } from "./session.js";
import type * as wire from "./wire.js";

export type Awaitable<T> = T | PromiseLike<T>;

/** A JSON Schema. It gives TypeScript nothing to infer from. */
export type JsonSchema = object & { readonly "~standard"?: never };

/** A Standard Schema that can also give a JSON Schema, as those of zod 4.2 and later do. */
export interface StandardSchema<Output = unknown> {
  readonly "~standard": {
    readonly validate: (value: unknown) => Awaitable<{ value: Output; issues?: undefined } | { issues: Issues }>;
    readonly jsonSchema: { readonly input: (options: { target: "draft-2020-12" }) => Record<string, unknown> };
    readonly types?: { readonly output: Output } | undefined;
  };
}

type Issues = readonly {
  readonly message: string;
  readonly path?: readonly (PropertyKey | { readonly key: PropertyKey })[] | undefined;
}[];

export type Schema = StandardSchema | JsonSchema;

/** What a schema lets through, after its transforms. `Otherwise` stands in for a JSON Schema's. */
export type Infer<S, Otherwise = unknown> = S extends StandardSchema
  ? NonNullable<S["~standard"]["types"]>["output"]
  : Otherwise;

export interface CallContext {
  /** Aborts when the session stops waiting for this call. */
  readonly signal: AbortSignal;
}

export interface ToolContext extends CallContext {
  readonly toolCallId: string;
  /** In a store, the handle's id. A child's tools get that of the session at the top. */
  readonly sessionId: string;
  /** What a stored session was created with. Empty for any other. */
  readonly metadata: Record<string, any>;
  /**
   * Emits `tool_execution_update`. It takes whatever a tool may return. A tool that awaits it goes no faster than the
   * listeners do.
   */
  readonly update: (partialResult: unknown) => Awaitable<void>;
}

export interface Tool<S = unknown> {
  name: string;
  description?: string | undefined;
  /** Describes an object. Without it, the tool takes no arguments. */
  parameters?: S;
  /** A batch that calls this tool runs its calls one after another. */
  sequential?: boolean | undefined;
  /** Makes each call, or those for which the function is true, wait for `resolveCall`. */
  needsApproval?: boolean | NeedsApproval<Infer<S, any>> | undefined;
  /** A call that a crash cut off is run again, with the same `toolCallId`. */
  idempotent?: boolean | undefined;
  /** What a steer with `now` does to a running call. The default is `detach`, or `wait` if it is `sequential`. */
  onSteer?: "detach" | "cancel" | "wait" | undefined;
  /** The tool never runs here: each call waits until `resolveCall` brings its result. */
  external?: boolean | undefined;
  /**
   * May return text, content blocks such as `image()` makes, a whole `{content, details, isError, terminate}`, or any
   * other data, which the model sees as JSON. What it throws becomes an error result. A generator's yields are
   * progress, and the last is the result unless it returns one. Only an `external` tool needs none.
   */
  execute?(args: Infer<S, any>, context: ToolContext): unknown;
}

/** A method's type, so that a tool with narrow arguments is still a `Tool`. */
type NeedsApproval<Args> = { ask(args: Args, context: ToolContext): Awaitable<boolean> }["ask"];

/** An `error` may bring the `cause` that the run's `MidrunError` will have. */
export type ModelDelta = wire.ModelDelta | (Extract<wire.ModelDelta, { type: "error" }> & { cause: unknown });

export type ModelFunction = (
  request: wire.ModelRequest,
  context: CallContext,
) => Awaitable<Iterable<string | ModelDelta> | AsyncIterable<string | ModelDelta>>;

type HeaderFields = Record<string, string> | Headers | ReadonlyMap<string, string>;

/** A function is asked for each request, in the async context of the prompt's caller. */
export interface Endpoint extends Omit<wire.Endpoint, "apiKey" | "headers"> {
  apiKey?: string | (() => Awaitable<string>) | null | undefined;
  /** Sent with each request, in place of midrun's own of the same name. */
  headers?: HeaderFields | (() => Awaitable<HeaderFields>) | undefined;
}

/** A model function with what midrun cannot find out about it. */
export interface CustomModel {
  stream: ModelFunction;
  id?: string | undefined;
  provider?: string | undefined;
  /** Turns on compaction by threshold. */
  contextWindow?: number | undefined;
  maxTokens?: number | undefined;
  /** Gives its usage a cost, which a budget in dollars needs. */
  cost?: wire.Prices | undefined;
}

type Handler<Name, Event, Answer> = (event: Event & { type: Name }, context: CallContext) => Awaitable<Answer | void>;
type Notified<Name> = (event: { type: Name }, context: CallContext) => unknown;

/** What `turn_end` and `agent_before_settle` handlers are given. */
export interface BoundaryEvent extends Omit<wire.BoundaryEvent, "message" | "toolResults"> {
  /** The last reply. */
  message: Extract<wire.Message, { role: "assistant" }>;
  /** The results of its calls. Empty for `agent_before_settle`. */
  toolResults: Extract<wire.Message, { role: "toolResult" }>[];
}

/** Each field that is given applies to this request alone. */
export interface BeforeRequestAnswer extends Omit<wire.BeforeRequestAnswer, "model"> {
  model?: Model | undefined;
}

export interface Handlers {
  /** Synchronous: it runs inside the call that sends the text. */
  input: (event: wire.InputEvent & { type: "input" }) => wire.InputAction | void;
  tool_call: Handler<"tool_call", wire.ToolCallEvent, wire.ToolCallVerdict>;
  tool_result: Handler<
    "tool_result",
    wire.ToolResultEvent,
    wire.ToolResultPatch | string | wire.Content | wire.Content[]
  >;
  before_request: Handler<"before_request", wire.BeforeRequestEvent, BeforeRequestAnswer>;
  context: Handler<"context", wire.ContextEvent, wire.ContextAnswer>;
  turn_end: Handler<"turn_end", BoundaryEvent, wire.BoundaryAnswer>;
  agent_before_settle: Handler<"agent_before_settle", BoundaryEvent, wire.BoundaryAnswer>;
  session_start: Notified<"session_start">;
  session_shutdown: Notified<"session_shutdown">;
}
