/** @import { Event } from "../index.js" */
/** @import { Handle, Operation } from "./handle.js" */
const { checkSignal } = require("./checks.js");
const { errorFrom } = require("./errors.js");

/**
 * Not an async generator, whose `return()` would wait behind a pending `next()` and do nothing before the first.
 * @implements {AsyncIterableIterator<Event>}
 */
class EventStream {
  #handle;
  #signal;
  /** @type {Event[]} Last to first. */
  #batch = [];
  /** @type {Promise<unknown> | undefined} Shared, so that concurrent reads are served in order. */
  #readable;
  #ended = false;

  /**
   * @param {Handle} source
   * @param {Operation} operation Opens the stream.
   * @param {AbortSignal | undefined} signal Ends it.
   */
  constructor(source, operation, signal) {
    checkSignal(signal);
    this.#handle = source.open(operation);
    this.#handle.releaseAfter(this);
    this.#signal = signal;
    signal?.addEventListener("abort", this.#end);
  }

  [Symbol.asyncIterator]() {
    return this;
  }

  /** @returns {Promise<IteratorResult<Event, undefined>>} */
  async next() {
    while (!this.#ended) {
      const value = this.#batch.pop();
      if (value) return { done: false, value };
      if (this.#readable) await this.#readable;
      else this.#read();
    }
    return { done: true, value: undefined };
  }

  /** @returns {Promise<IteratorResult<Event, undefined>>} */
  async return() {
    this.#end();
    return { done: true, value: undefined };
  }

  #read() {
    const { bridge, target } = this.#handle;
    const { events, next } = bridge.read(target);
    this.#batch = events.reverse();
    if (next === "wait") {
      this.#readable = bridge.waitFor(target).then(() => {
        this.#readable = undefined;
      });
    } else if (next !== "more") {
      this.#end();
      if (next !== "end") throw errorFrom(next.error);
    }
  }

  #end = () => {
    this.#signal?.removeEventListener("abort", this.#end);
    this.#ended = true;
    this.#batch = [];
    this.#handle.release();
    this.#handle.bridge.endWait(this.#handle.target);
  };
}

module.exports = { EventStream };
