/** @import { Agent } from "../index.js" */
/** @import { Handle } from "./handle.js" */

/** Stops an agent when its signal aborts, and lets go of the signal when that invocation has ended. */
class SignalTies {
  #supervisor;
  /** @type {Map<string, { agent: Agent, signal: AbortSignal, stop: () => void }>} By the agent's id. */
  #ties = new Map();
  /** @type {(() => void) | undefined} */
  #stopWatching;

  /** @param {Handle} supervisor */
  constructor(supervisor) {
    this.#supervisor = supervisor;
  }

  /**
   * Replaces the signal of the agent's earlier invocation.
   * @param {Agent} agent
   * @param {AbortSignal | undefined} signal
   */
  set(agent, signal) {
    this.#drop(agent.id);
    if (!signal) return;
    // Waiting for the result would tell the end too, but would count as reading it.
    this.#stopWatching ??= this.#supervisor.subscribe(
      ({ type, record }) => type === "status" && this.dropIfEnded(record.id),
    );
    const stop = () => agent.abort();
    signal.addEventListener("abort", stop);
    this.#ties.set(agent.id, { agent, signal, stop });
    this.dropIfEnded(agent.id);
  }

  /** @param {string} id */
  dropIfEnded(id) {
    // The record as it is now: an event may tell of an earlier invocation.
    const status = this.#ties.get(id)?.agent.record.status;
    if (status !== "queued" && status !== "running" && status !== "waiting") this.#drop(id);
  }

  /** @param {string} id */
  #drop(id) {
    const tie = this.#ties.get(id);
    tie?.signal.removeEventListener("abort", tie.stop);
    if (this.#ties.delete(id) && this.#ties.size === 0) {
      this.#stopWatching?.();
      this.#stopWatching = undefined;
    }
  }
}

module.exports = { SignalTies };
