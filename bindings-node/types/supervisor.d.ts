import type { Schema, Tool } from "./functions.js";
import type { CallAnswer, Cancellable, Model, Session, Unsubscribe } from "./session.js";
import type * as wire from "./wire.js";

/** Gets a child's session before its first prompt. It is awaited, and a throw fails the child. */
export type Setup = (session: Session, record: wire.AgentRecord) => unknown;

/** Asks an agent for a validated value, which becomes its record's `output`. */
export interface AgentOutput {
  output?: Schema | undefined;
  /** How many mismatches go back to the model before the agent fails. The default is 3. */
  outputRetries?: number | undefined;
}

export interface AgentType extends Omit<wire.AgentType, "model">, AgentOutput {
  model?: Model | undefined;
  tools?: readonly Tool[];
  setup?: Setup;
}

export interface SupervisorOptions extends Omit<wire.SupervisorOptions, "model" | "agents"> {
  /** For the types that name none. */
  model?: Model | undefined;
  agents: Record<string, AgentType>;
  /** Runs for every child, before its type's own. */
  setup?: Setup;
}

/** A `signal` stops the agent, and makes it a foreground one. */
export interface SpawnOptions extends wire.SpawnOptions, AgentOutput, Cancellable {}

/** The agent is not evicted while this handle is reachable. */
export interface Agent {
  readonly id: string;
  /** The record as it stands. Looking at it does not count as reading the result. */
  readonly record: wire.AgentRecord;
  /** Its calls that wait for an answer, and those of its descendants. */
  readonly pendingCalls: wire.PendingCall[];
  /** Steers the agent, also before it has started. With `now`, its current turn ends for it. */
  steer(text: string, options?: { now?: boolean | undefined }): void;
  /** Answers one of `pendingCalls`, at the call. Gives the record once the agent has ended or waits again. */
  resolveCall(toolCallId: string, answer: CallAnswer, options?: Cancellable): Promise<wire.AgentRecord>;
  /** Stops the agent, whether it is queued, starting, running or waiting. */
  abort(): void;
  /** Gives an agent that has ended a new prompt in the same conversation. */
  resume(text: string, options?: Pick<SpawnOptions, "foreground" | "signal">): void;
  /** Waits for the end. The `signal` stops only the wait, and leaves the result unread. */
  result(options?: Cancellable): Promise<wire.AgentRecord>;
}

export interface Supervisor extends AsyncDisposable {
  readonly records: wire.AgentRecord[];
  spawn(type: string, task: string, options?: SpawnOptions): Agent;
  /** A new handle to an agent that has not been evicted. */
  agent(id: string): Agent;
  subscribe(listener: (event: wire.SupervisorEvent) => unknown): Unsubscribe;
  /** Closes all children side by side, and names those whose shutdown handlers did not finish. */
  close(): Promise<wire.SupervisorClosed>;
}

export declare const Supervisor: {
  new (options: SupervisorOptions): Supervisor;
  readonly prototype: Supervisor;
};
