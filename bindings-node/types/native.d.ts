// What the addon in src/ exports, and what its JSON holds. None of it is public.

import type { ErrorInfo } from "./wire.js";

export declare class Waker {
  constructor(onWake: (bridge: number) => void);
}

export declare class NativeBridge {
  constructor(waker: Waker, id: number);
  /** Gives an {@link Envelope}. */
  call(
    target: number,
    operation: string,
    within: number[],
    runHere: (callback: number, input: string) => Answer,
  ): string;
  /** Gives a list of {@link Item}s. */
  take(): string;
  finish(): boolean;
  begin(request: number): boolean;
  send(request: number, json: string): boolean;
  reply(request: number, ...answer: Answer): void;
}

export declare function serveRpc(args: string[]): number;

/** JSON whose shape the core has checked, or will. */
export type Json = any;

/** A function's result as JSON, or the message of what it threw. */
export type Answer = [returned: boolean, text: string];

export interface Envelope {
  value: Json;
  ticket?: number;
  error?: ErrorInfo;
  busy: boolean;
}

export interface RequestItem {
  kind: "request";
  request: number;
  callback: number;
  input: Json;
  toolCallId?: string;
}

export type Item =
  | [listeners: number[], events: (Json | [contentIndex: number, delta: string])[]]
  | RequestItem
  | { kind: "cancel"; request: number }
  | { kind: "done"; ticket: number; value: Json; error?: ErrorInfo }
  | { kind: "readable"; target: number }
  | { kind: "release"; callback: number };
