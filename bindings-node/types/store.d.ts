/// <reference lib="esnext.disposable" />

import type { Awaitable, Infer, Schema } from "./functions.js";
import type {
  CallAnswer,
  Cancellable,
  MessageOptions,
  Outcome,
  PromptOptions,
  Rewound,
  Session,
  SessionOptions,
  Snapshot,
  SteerOptions,
  SubmitOptions,
  Withdrawn,
} from "./session.js";
import type * as wire from "./wire.js";

/** JSON that a session is created with, such as its tenant. */
export type Metadata = Record<string, any>;

export interface StoreOptions<M extends Metadata = Metadata, Schemas extends readonly unknown[] = readonly unknown[]>
  extends wire.StoreOptions {
  /** The options of each session that this process runs. Without it, the process is only a client. */
  session?: SessionOptions<Schemas> | ((id: string, metadata: M) => Awaitable<SessionOptions<Schemas>>) | undefined;
  /** Gets the live session each time that this worker opens it, to add handlers. It is awaited. */
  setup?: ((session: Session, id: string) => unknown) | undefined;
}

export interface StoredSession<M extends Metadata = Metadata> extends Omit<wire.StoredSession, "metadata"> {
  metadata: M;
}

export interface ListOptions<M extends Metadata = Metadata> {
  /** Only the sessions that have these values. */
  metadata?: Partial<M> | undefined;
  /** The default is 100. */
  limit?: number | undefined;
  /** The last entry of the page before, or its id. */
  after?: StoredSession<M> | string | undefined;
}

/** The `signal` ends only the wait, with the code `aborted`, and leaves the run alone. */
export interface CallOptions extends Cancellable {
  /** Repeating one gives the first answer, and changes nothing. It is made up unless it is given. */
  requestId?: string | undefined;
}

/**
 * A stored session, from any process. The methods are those of `Session`, and when one resolves its effect is durable.
 * Calls take effect in the order in which they were made.
 */
export interface SessionHandle {
  readonly id: string;
  /** Every call fails with `metadata_mismatch` if the session differs in one of these keys. */
  readonly metadata: Metadata | undefined;

  submit(
    text: string,
    options?: wire.StreamingBehavior | (SubmitOptions & CallOptions),
    more?: MessageOptions & CallOptions,
  ): Promise<wire.Disposition>;
  /** The worker checks `output` by its JSON Schema. A Standard Schema's refinements and transforms run here, after. */
  prompt<S extends Schema = Schema>(text: string, options?: PromptOptions<S> & CallOptions): Promise<Outcome<Infer<S>>>;
  steer(text: string, options?: SteerOptions & CallOptions): Promise<wire.Disposition>;
  followUp(text: string, options?: MessageOptions & CallOptions): Promise<wire.Disposition>;
  sendMessage(text: string, options?: Omit<wire.Notice, "text"> & CallOptions): Promise<string>;
  resume(options?: CallOptions): Promise<Outcome>;
  resolveCall(toolCallId: string, answer: CallAnswer, options?: CallOptions): Promise<Outcome>;
  stopCall(toolCallId: string, options?: CallOptions): Promise<void>;

  clearQueue(options?: CallOptions): Promise<wire.Cleared>;
  editQueued(id: string, text: string, options?: CallOptions): Promise<void>;
  moveQueued(id: string, queue: wire.Destination, index?: number, options?: CallOptions): Promise<void>;
  withdrawQueued(id: string, options?: CallOptions): Promise<Withdrawn>;
  abort(options?: { queued?: wire.AbortMode | undefined } & CallOptions): Promise<void>;
  interrupt(options?: CallOptions): Promise<wire.Cleared>;

  compact(instructions?: string, options?: CallOptions): Promise<wire.CompactionResult>;
  rewind(messageId: string, options?: CallOptions): Promise<Rewound>;
  /** Copies the conversation, up to and including that message, into a new session with the same metadata. */
  fork(newId: string, options?: { messageId?: string | undefined } & CallOptions): Promise<SessionHandle>;
  /** Is recorded, and outranks the options from then on. So are `removeTool` and `setBudget`. */
  setSystemPrompt(text: string, options?: CallOptions): Promise<void>;
  removeTool(name: string, options?: CallOptions): Promise<void>;
  setBudget(budget: wire.Budget | null, options?: CallOptions): Promise<void>;

  settled(options?: CallOptions): Promise<void>;
  snapshot(options?: CallOptions): Promise<Snapshot>;
  /** What the session and its children have spent, which is what its budget counts. */
  usage(options?: CallOptions): Promise<wire.TotalUsage>;
  /** Starts with a snapshot, and gives another whenever something was missed. The `signal` ends it. */
  events(options?: Cancellable): AsyncIterableIterator<wire.Event>;
  request(command: wire.Command & { id?: unknown }, options?: CallOptions): Promise<wire.Response>;
  /** As the store's, after the check of the metadata. */
  delete(): Promise<boolean>;
}

export interface SessionStore<M extends Metadata = Metadata> extends AsyncDisposable {
  /** Resolves once the location has been reached. Calls need not wait for it. */
  ready(): Promise<void>;
  /** Does no I/O. The first write creates the session, with this metadata. */
  get(id: string, options?: { metadata?: M | undefined }): SessionHandle;
  /** Newest first. */
  list(options?: ListOptions<M>): Promise<StoredSession<M>[]>;
  /** Stops a session and removes it. Gives whether it existed. */
  delete(id: string, options?: { metadata?: Partial<M> | undefined }): Promise<boolean>;
  /** Hands this worker's sessions over. Until then a worker keeps its process alive. */
  close(): Promise<void>;
}

export declare const SessionStore: {
  /** `location` is a folder or a `postgresql://` URL. */
  new <M extends Metadata = Metadata, const Schemas extends readonly unknown[] = readonly unknown[]>(
    location: string | URL,
    options?: StoreOptions<M, Schemas>,
  ): SessionStore<M>;
  /** As `new`, and then `ready()`. */
  open<M extends Metadata = Metadata, const Schemas extends readonly unknown[] = readonly unknown[]>(
    location: string | URL,
    options?: StoreOptions<M, Schemas>,
  ): Promise<SessionStore<M>>;
  readonly prototype: SessionStore;
};
