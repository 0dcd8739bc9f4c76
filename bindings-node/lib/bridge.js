// The host's side of the core's bridge: a table of functions, and the dispatch of what the outbox carries.

/** @import { AsyncResource } from "node:async_hooks" */
/** @import { Answer, Envelope, Item, Json, RequestItem } from "../types/native.js" */
const { setImmediate } = require("node:timers");
const { errorFrom, report, reportRejection } = require("./errors.js");
const { Invocation, returned, threw } = require("./invocation.js");
const { connect, setBusy } = require("./wakeups.js");

/**
 * Listeners, commands and input handlers get no invocation.
 * @typedef {(input: Json, invocation: Invocation) => unknown} HostFunction
 * @typedef {{ run: Function, owner: { context: AsyncResource } }} Callback
 * @typedef {{ resolve: (value: Json) => void, reject: (error: unknown) => void }} Wait
 */

/** The target of the operations that open something, or that name a ticket or a callback. */
const ROOT = 0;
const LONG_BATCH_MS = 2;

class Bridge {
  #native = connect(this);
  #lastCallback = 0;
  /** @type {Map<number, Callback>} */
  #callbacks = new Map();
  /** @type {Map<number, Invocation>} By request. */
  #invocations = new Map();
  /** @type {Map<number, Wait>} By ticket, or by the target of an event stream. The core numbers both as one series. */
  #waits = new Map();

  /**
   * @param {number} target
   * @param {string} operation
   * @returns {Envelope}
   */
  call(target, operation) {
    const within = Invocation.current().map((invocation) => invocation.request);
    /** @type {Envelope} */
    const envelope = JSON.parse(this.#native.call(target, operation, within, this.#runHere));
    setBusy(this, envelope.busy);
    if (envelope.error) throw errorFrom(envelope.error);
    return envelope;
  }

  /**
   * Gives the number by which the core names the function.
   * @param {Callback} callback
   */
  remember(callback) {
    this.#callbacks.set(++this.#lastCallback, callback);
    return this.#lastCallback;
  }

  /** @param {number} callback */
  forget(callback) {
    return this.#callbacks.delete(callback);
  }

  /**
   * @param {number} key A ticket, or the target of an event stream.
   * @returns {Promise<Json>}
   */
  waitFor(key) {
    return new Promise((resolve, reject) => this.#waits.set(key, { resolve, reject }));
  }

  /**
   * @param {number} key
   * @param {Json} [value]
   * @param {unknown} [error]
   */
  endWait(key, value, error) {
    const wait = this.#waits.get(key);
    this.#waits.delete(key);
    if (error) wait?.reject(error);
    else wait?.resolve(value);
  }

  dispatch() {
    const start = Date.now();
    /** @type {Item[]} */
    const items = JSON.parse(this.#native.take());
    for (const item of items) this.#handle(item);
    // Node runs up to 1000 wakes in a row, so behind a slow listener timers and sockets would get no turn.
    if (Date.now() - start >= LONG_BATCH_MS) setImmediate(() => this.#finish());
    else this.#finish();
  }

  #finish() {
    setBusy(this, this.#native.finish());
  }

  /** @param {Item} item */
  #handle(item) {
    if (Array.isArray(item)) return this.#notify(item[0], item[1]);
    switch (item.kind) {
      case "request":
        return this.#start(item);
      case "cancel":
        this.#invocations.get(item.request)?.cancel();
        return this.#invocations.delete(item.request);
      case "done":
        return this.endWait(item.ticket, item.value, item.error && errorFrom(item.error));
      case "readable":
        return this.endWait(item.target);
      case "release":
        return this.forget(item.callback);
    }
  }

  /**
   * @param {number[]} listeners They all belong to one session or supervisor.
   * @param {Json[]} events
   */
  #notify(listeners, events) {
    const callbacks = this.#callbacks;
    const remaining = listeners.find((listener) => callbacks.has(listener));
    if (remaining === undefined) return;
    callbacks.get(remaining)?.owner.context.runInAsyncScope(() => {
      for (const sent of events) {
        const event = Array.isArray(sent) ? textDeltaEvent(sent[0], sent[1]) : sent;
        for (const listener of listeners) {
          const run = callbacks.get(listener)?.run;
          try {
            reportRejection(run?.(event));
          } catch (error) {
            report(error);
          }
        }
      }
    });
  }

  /** @param {RequestItem} item */
  #start(item) {
    const { request } = item;
    if (!this.#native.begin(request)) return;
    const callback = this.#callbacks.get(item.callback);
    // A handler that was removed while its request was on the way has no opinion.
    if (!callback) return this.#native.reply(request, ...returned(null));
    const invocation = new Invocation(this.#native, item, () => this.#invocations.delete(request));
    this.#invocations.set(request, invocation);
    callback.owner.context.runInAsyncScope(() => invocation.run(() => callback.run(item.input, invocation)));
  }

  /** @type {(callback: number, input: string) => Answer} */
  #runHere = (callback, input) => {
    try {
      return returned(this.#callbacks.get(callback)?.run(JSON.parse(input)));
    } catch (error) {
      return threw(error);
    }
  };
}

/**
 * @param {number} contentIndex
 * @param {string} delta
 * @returns {import("../index.js").Event}
 */
function textDeltaEvent(contentIndex, delta) {
  return { type: "message_update", assistantMessageEvent: { type: "text_delta", contentIndex, delta } };
}

module.exports = { Bridge, ROOT };
