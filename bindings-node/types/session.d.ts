/// <reference lib="esnext.disposable" />

import type { CustomModel, Endpoint, Handlers, Infer, ModelFunction, Schema, Tool } from "./functions.js";
import type { Supervisor } from "./supervisor.js";
import type * as wire from "./wire.js";

/** Gives these replies in order, for tests and demos. A string is a reply of that text. */
export declare class ScriptedModel {
  constructor(replies: readonly (string | wire.ScriptedReply)[], options?: Omit<wire.Script, "replies">);
  /** What the model has been asked so far. */
  readonly requests: wire.ModelRequest[];
}

/** `"provider/id"`, an endpoint, a script, or a function of your own. */
export type Model = string | Endpoint | wire.Script | ScriptedModel | ModelFunction | CustomModel;

export interface SessionOptions<Schemas extends readonly unknown[] = readonly unknown[]>
  extends Omit<wire.SessionOptions, "model" | "fallbackModels" | "messages"> {
  /** Without one, the variable `MIDRUN_MODEL` is read. */
  model?: Model | undefined;
  /** Tried in order when a model's retries run out, or its account is empty. */
  fallbackModels?: readonly Model[] | undefined;
  tools?: { readonly [Index in keyof Schemas]: Tool<Schemas[Index]> } | undefined;
  /** History to start from. */
  messages?: readonly (wire.Message | { role: "user" | "assistant"; content: string })[];
  /** Lets the model delegate to this supervisor's agents. */
  supervisor?: Supervisor;
}

export interface MessageOptions {
  images?: readonly wire.Image[] | undefined;
  documents?: readonly wire.Document[] | undefined;
  /** Makes a resend harmless: once accepted, the same id again changes nothing. */
  messageId?: string | undefined;
}

export interface SteerOptions extends MessageOptions {
  /** Does not wait for the reply or the calls that are under way. */
  now?: boolean | undefined;
}

export interface SubmitOptions extends MessageOptions {
  /** The queue to join if the session is busy. Without one, a busy session refuses. */
  streamingBehavior?: wire.StreamingBehavior | undefined;
}

export interface Cancellable {
  signal?: AbortSignal | undefined;
}

export interface PromptOptions<S = Schema> extends SubmitOptions, Cancellable {
  /** Asks for a validated value in the outcome's `output`. */
  output?: S;
  /** How many mismatches go back to the model before the prompt fails. The default is 3. */
  outputRetries?: number;
}

/**
 * Where `stopReason` is `"stop"`, `output` has the validated value, if one was asked for. Only a prompt that a command
 * or an `input` handler has taken stops without it.
 */
export type Outcome<Output = unknown> = Omit<wire.Outcome, "stopReason" | "output"> &
  (
    | ({ stopReason: "stop" } & (unknown extends Output ? { output?: Output } : { output: Output }))
    | { stopReason: Exclude<wire.OutcomeStop, "stop">; output?: Output }
  );

/** `approve` answers an approval, and `result` or `error` an external call. A result is whatever a tool may return. */
export type CallAnswer =
  | { approve: true; input?: Record<string, unknown> | undefined }
  | { approve: boolean; reason?: string | undefined }
  | { result: unknown }
  | { error: string | Error };

export interface Attachments {
  images?: Extract<wire.Content, { type: "image" }>[] | undefined;
  documents?: Extract<wire.Content, { type: "document" }>[] | undefined;
}

/** A message's text. If the message had attachments, it is a `String` object that has them. */
export type Withdrawn = string & Attachments;

export interface Rewound extends Attachments {
  text: string;
}

export interface ForkOptions<Schemas extends readonly unknown[] = readonly unknown[]>
  extends Omit<SessionOptions<Schemas>, "messages" | "supervisor"> {
  /** The last message that the fork has. By default it has all. */
  messageId?: string | undefined;
}

export type Snapshot = Extract<wire.Event, { type: "snapshot" }>;

export interface SubscribeOptions {
  /** The loop awaits this listener before it goes on. */
  wait?: boolean;
  /** The first event is a `snapshot` of the session. */
  snapshot?: boolean;
}

/** Ends a listener, handler or command. */
export type Unsubscribe = () => void;

/** Every method takes effect at the call, also those that return a promise. */
export interface Session extends AsyncDisposable {
  readonly messages: wire.Message[];
  readonly state: wire.SessionState;
  readonly queue: wire.QueueState;
  /** The calls that wait for `resolveCall`, those of descendants too. */
  readonly pendingCalls: wire.PendingCall[];
  readonly usage: wire.TotalUsage;
  readonly stats: wire.SessionStats;
  readonly commands: wire.CommandInfo[];
  readonly lastAssistantText: string | null;

  /** Starts a run or joins a queue, and does not wait. */
  submit(text: string, options?: wire.StreamingBehavior | SubmitOptions): wire.Disposition;
  /**
   * Submits, and resolves when the session has settled. The `signal` withdraws the prompt while it is queued, and
   * otherwise aborts its run and keeps the queues. Either way the outcome's `stopReason` is `aborted`.
   */
  prompt<S extends Schema = Schema>(text: string, options?: PromptOptions<S>): Promise<Outcome<Infer<S>>>;
  /** Queues a message for the end of the current turn. An idle session holds it for the next run. */
  steer(text: string, options?: SteerOptions): wire.Disposition;
  /** Queues a message for when there is no other work. An idle session holds it for the next run. */
  followUp(text: string, options?: MessageOptions): wire.Disposition;
  /** Queues a notice from the program, and gives the id that can withdraw it. */
  sendMessage(text: string, options?: Omit<wire.Notice, "text">): string;
  /** Runs from the transcript and the queues as they stand. The `signal` acts as in `prompt`. */
  resume(options?: Cancellable): Promise<Outcome>;
  /** Ends a call's wait, and resolves at the next settlement. The first answer wins: a later one is `not_waiting`. */
  resolveCall(toolCallId: string, answer: CallAnswer, options?: Cancellable): Promise<Outcome>;
  /** Cancels one call that is running or detached. */
  stopCall(toolCallId: string): void;

  /** Empties both queues and hands their messages back. */
  clearQueue(): wire.Cleared;
  editQueued(id: string, text: string): void;
  /** Without an index, the message goes last. `"now"` makes it a steer that does not wait. */
  moveQueued(id: string, queue: wire.Destination, index?: number): void;
  /** Takes one message out of its queue, and hands it back. */
  withdrawQueued(id: string): Withdrawn;
  /** Stops the run, and resolves when it has ended. Queued messages continue in a new run, unless they are kept. */
  abort(options?: { queued?: wire.AbortMode | undefined }): Promise<void>;
  /** Clears the queues and aborts, as one step. */
  interrupt(): wire.Cleared;

  /** Summarizes the older part of an idle session's conversation. */
  compact(instructions?: string): Promise<wire.CompactionResult>;
  /** Takes that user message and all after it out of the conversation, and hands it back. Not while busy or waiting. */
  rewind(messageId: string): Rewound;
  /** A new session with the conversation so far. It inherits tools, handlers and all options but `sessionFile`. */
  fork<const Schemas extends readonly unknown[] = readonly unknown[]>(options?: ForkOptions<Schemas>): Session;
  /** Stops the run and begins an empty conversation. What was queued is handed back. */
  newSession(): Promise<wire.Cleared>;
  /** Resolves when nothing more will happen by itself. The `signal` stops only the wait. */
  settled(options?: Cancellable): Promise<void>;
  /** Aborts, runs the `session_shutdown` handlers and releases everything. Twice is fine. */
  close(): Promise<wire.Closed>;

  setSteeringMode(mode: wire.QueueMode): void;
  setFollowUpMode(mode: wire.QueueMode): void;
  setModel(model: Model): wire.ModelInfo;
  setThinkingLevel(level: wire.ThinkingLevel): void;
  /** Applies from the next request, as do the tools that are added and removed. */
  setSystemPrompt(text: string): void;
  /** Null lifts it. After `budget_exceeded`, raise it and `resume()`. */
  setBudget(budget: wire.Budget | null): void;
  addTool<S extends Schema>(tool: Tool<S>): void;
  removeTool(name: string): void;

  on<Name extends wire.Hook>(name: Name, handler: Handlers[Name]): Unsubscribe;
  /** `/name args` then calls the handler at once with `args`. A promise that it returns is not awaited. */
  registerCommand(name: string, handler: (args: string) => unknown, description?: string): Unsubscribe;
  /** The listener sees every event, in order. What it throws becomes a process warning. */
  subscribe(listener: (event: wire.Event) => unknown, options?: SubscribeOptions): Unsubscribe;
  /** The events from this call until the session closes or the `signal` aborts. A slow reader never holds up the run. */
  events(options?: Pick<SubscribeOptions, "snapshot"> & Cancellable): AsyncIterableIterator<wire.Event>;
  /** The session as it stands: its messages, queues, and what is streaming, running and waiting. */
  snapshot(): Snapshot;
  /** Serves one protocol command. A refusal is a response like any other. */
  request(command: wire.Command & { id?: unknown }): Promise<wire.Response>;
}

export declare const Session: {
  new <const Schemas extends readonly unknown[] = readonly unknown[]>(options?: SessionOptions<Schemas>): Session;
  readonly prototype: Session;
};
