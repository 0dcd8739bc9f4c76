// What the addon in src/ exports, and what its JSON holds. None of it is public.

import type { Carrier, SpanItem } from "./spans.js";
import type * as wire from "./wire.js";

export declare class Waker {
  constructor(onWake: (bridges: number[]) => void);
}

export declare class NativeBridge {
  constructor(waker: Waker, id: number);
  /** Gives a {@link Parcel} of an {@link Envelope}, whose long texts it puts in `table`. */
  call(
    target: number,
    operation: string,
    aside: Aside | undefined,
    within: number[] | undefined,
    runHere: (callback: number, input: string) => Answer,
    table: Record<number, string>,
  ): string;
  /** Gives a {@link Parcel} of {@link Item}s. */
  take(table: Record<number, string>): string;
  /** Gives a {@link Parcel} of a {@link Read}. */
  read(target: number, table: Record<number, string>): string;
  finish(): boolean;
  begin(request: number): boolean;
  /** Gives 0 if more is wanted, 1 if there is no room for more, and 2 if none is. */
  send(request: number, ...value: Answer): number;
  reply(request: number, ...answer: [...Answer, table: Record<number, string>]): void;
  refuse(request: number, why: string): void;
}

/** All of a tool but its functions, compiled once for any number of sessions. */
export declare class ToolDefinition {
  constructor(json: string);
  readonly number: number;
}

export declare function logToStderr(): void;
export declare function serveRpc(args: string[]): number;

/** JSON whose shape the core has checked, or will. */
export type Json = any;

/** The long texts that were taken out of an operation. */
export type Aside = [jsonPointer: string, text: string][];

/** By its form: a value's JSON, the value itself, or the message of what a function threw. */
export type Answer = [form: 0 | 1 | 2, text: string];

/** With `forgets`, no later parcel names a text that the table has now. */
export type Parcel = [value: Json, hasLongTexts: boolean, forgets: boolean];

/** Names a stored session, and a call on it. */
interface Stored {
  id: string;
  metadata?: object | undefined;
  requestId?: string | undefined;
}

/** What may be asked of a target: an operation on a session, or one that only the bridge has. */
export type Call =
  | wire.Operation
  | { type: "open_session"; options: object; supervisor: number | undefined; opening: number | undefined }
  | { type: "open_supervisor"; options: object }
  | { type: "open_store"; location: string | URL; options: object; open?: number; close?: number }
  | (Stored & { type: "call"; trace: Carrier | undefined; operation: wire.Operation })
  | (Stored & { type: "request"; trace: Carrier | undefined; command: wire.Command })
  | (Stored & { type: "fork"; newId: string; messageId?: string | undefined })
  | (Stored & { type: "events" | "delete" })
  | { type: "list" | "ready" | "closed" }
  | { type: "open_script"; script: object }
  | { type: "release"; target: number }
  | { type: "cancel"; ticket: number }
  | { type: "unsubscribe"; callback: number }
  | { type: "subscribe"; callback: number; wait?: boolean | undefined; snapshot?: boolean | undefined }
  | { type: "on"; hook: wire.Hook; callback: number }
  | { type: "register_command"; name: string; description: string | undefined; callback: number }
  | { type: "add_tool"; tool: object }
  | { type: "fork_session"; messageId: string | undefined; options: object }
  | { type: "events"; snapshot?: boolean | undefined }
  | { type: "use_model"; model: unknown }
  | { type: "request"; command: wire.Command }
  | { type: "spawn"; agent: string; task: string; options: object }
  | { type: "get_agent"; id: string }
  | { type: "resume"; message: string; foreground: boolean }
  | { type: "close" | "result" | "get_record" | "get_records" | "get_requests" | "models" };

export interface Done {
  value?: Json;
  error?: wire.ErrorInfo;
}

export interface Envelope extends Done {
  ticket?: number;
  busy: boolean;
}

export interface RequestItem {
  kind: "request";
  request: number;
  callback: number;
  input: Json;
  toolCallId?: string;
  sessionId?: string;
  metadata?: Json;
  origin?: number;
  /** The span to run within. */
  span?: number;
  /** The tool is not to run, but to answer with the values that it makes of the arguments. */
  prepare?: boolean;
  /** A call's input has an integer that no number can hold. */
  inexact?: boolean;
}

type Events = [listeners: number[], events: (Json | [contentIndex: number, delta: string])[], origin: number];

/** After "wait", a `readable` item says when to read again. */
export type Read = [events: Events, next: "more" | "wait" | "end" | { error: wire.ErrorInfo }];

export type Item =
  | Events
  | RequestItem
  | SpanItem
  | { kind: "cancel" | "writable"; request: number }
  | ({ kind: "done"; ticket: number } & Done)
  | { kind: "readable"; target: number }
  | { kind: "release"; callbacks: number[] };
