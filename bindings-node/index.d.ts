import type { Schema, Tool } from "./types/functions.js";
import type { Outcome } from "./types/session.js";
import type { Content, ErrorCode, Event, KnownModel } from "./types/wire.js";

export type * from "./types/functions.js";
// Names that are exported one by one hide the wire's own, which know nothing of functions and signals.
export type { BeforeRequestAnswer, BoundaryEvent, Endpoint, ModelDelta } from "./types/functions.js";
export type { CallAnswer, Outcome, Rewound, SessionOptions } from "./types/session.js";
export * from "./types/session.js";
export type { StoredSession, StoreOptions } from "./types/store.js";
export * from "./types/store.js";
export type { AgentType, SpawnOptions, SupervisorOptions } from "./types/supervisor.js";
export * from "./types/supervisor.js";
export type * from "./types/wire.js";

export declare class MidrunError extends Error {
  constructor(
    code: ErrorCode,
    message: string,
    options?: { cause?: unknown; outcome?: Outcome | null | undefined; requestId?: string | null | undefined },
  );
  /** Stable, and the same in every language. */
  readonly code: ErrorCode;
  /** What a prompt had achieved before it failed. */
  readonly outcome?: Outcome | undefined;
  /** The call on a store may have taken effect. Repeat it with this id to find out. */
  readonly requestId?: string | undefined;
}

/** The models whose names bring a context window, prices and thinking levels. */
export declare function models(): KnownModel[];

/** The piece of reply text that the event carries, or an empty string. */
export declare function textDelta(event: Event): string;

/** Returns the tool as it is, so that TypeScript infers the arguments of `execute` from `parameters`. */
export declare function tool<S extends Schema>(definition: Tool<S>): Tool<S>;

/** An image block for a message's `images` or a tool's result. */
export declare function image(bytes: Uint8Array, mimeType: string): Extract<Content, { type: "image" }>;

/** A document block, such as a PDF, for a message's `documents` or a tool's result. */
export declare function document(
  bytes: Uint8Array,
  mimeType: string,
  name?: string,
): Extract<Content, { type: "document" }>;
