// One call of a program's function that the core is waiting for.

/** @import { CallContext } from "../index.js" */
/** @import { Answer, NativeBridge, RequestItem } from "../types/native.js" */
/** @import { LongTexts } from "./long-texts.js" */
/** @import { Origin } from "./origin.js" */
const { AsyncLocalStorage } = require("node:async_hooks");
const { setImmediate } = require("node:timers");
const { isThenable, messageOf } = require("./errors.js");
const { toJson } = require("./json.js");

/** What the addon's `send` gives. */
const [MORE, FULL] = [0, 1];
/** The forms of an answer. */
const [JSON_TEXT, TEXT, THROWN] = /** @type {const} */ ([0, 1, 2]);
const SENDS_PER_TURN = 256;

/** @type {AsyncLocalStorage<Invocation[]>} */
const enclosing = new AsyncLocalStorage();

/** A tool's own validator has found the arguments wrong. */
class InvalidArguments extends Error {}

class Invocation {
  #native;
  #texts;
  #onEnd;
  /** @type {AbortController | undefined} */
  #controller;
  /** @type {Promise<boolean> | undefined} There while the core has no room for more. */
  #room;
  /** @type {((wanted: boolean) => void) | undefined} */
  #endWaitForRoom;
  #ended = false;
  isCancelled = false;
  /** Writes what the function sends and returns. */
  encode = toJson;

  /**
   * @param {NativeBridge} native
   * @param {LongTexts} texts
   * @param {RequestItem} item
   * @param {[caller: Origin, owner: Origin]} origins
   * @param {() => void} onEnd
   */
  constructor(native, texts, item, origins, onEnd) {
    this.#native = native;
    this.#texts = texts;
    this.#onEnd = onEnd;
    this.item = item;
    this.origins = origins;
  }

  /** The open calls that the running code is inside. The core needs them to refuse a deadlock. */
  static current() {
    return enclosing.getStore()?.filter((invocation) => !invocation.#ended) ?? [];
  }

  /** Made on first use, because a controller costs more than the rest of a call. */
  get signal() {
    this.#controller ??= new AbortController();
    if (this.isCancelled) this.#controller.abort();
    return this.#controller.signal;
  }

  /** @returns {CallContext} */
  callContext() {
    const invocation = this;
    return {
      get signal() {
        return invocation.signal;
      },
    };
  }

  /**
   * Runs the function, and replies when it has ended.
   * @param {() => unknown} body
   */
  run(body) {
    try {
      const result = enclosing.run([...Invocation.current(), this], () => adopt(body()));
      if (!(result instanceof Promise)) return this.#succeed(result);
      result.then(
        (value) => this.#succeed(value),
        (error) => this.#fail(error),
      );
    } catch (error) {
      this.#fail(error);
    }
  }

  /**
   * Passes on progress or a delta, and says whether more is wanted. A promise means that there is no room for it yet.
   * @param {unknown} value
   */
  send(value) {
    const sent = this.#native.send(this.item.request, ...written(value, this.encode, "the value"));
    if (sent !== FULL) return sent === MORE;
    this.#room ??= new Promise((resolve) => {
      this.#endWaitForRoom = resolve;
    });
    return this.#room;
  }

  /**
   * Sends each value, as fast as the core takes them. Gives the last step, which is not `done` if no more was wanted.
   * @param {any} iterable
   * @param {(value: any) => unknown} shape Makes what is sent of each value.
   * @returns {Promise<IteratorResult<unknown>>}
   */
  async relay(iterable, shape) {
    const iterator = iterable[Symbol.asyncIterator]?.() ?? iterable[Symbol.iterator]();
    for (let count = 1; ; count++) {
      let step = iterator.next();
      if (isThenable(step)) step = await step;
      if (step.done) return step;
      /** @type {boolean | Promise<boolean>} */
      let wanted = false;
      try {
        wanted = this.send(shape(isThenable(step.value) ? await step.value : step.value));
        if (wanted !== true) wanted = await wanted;
      } finally {
        if (!wanted) await iterator.return?.();
      }
      if (!wanted) return step;
      // A generator that never waits would keep listeners and timers, and so any abort, from running.
      if (count % SENDS_PER_TURN === 0) await new Promise((resolve) => setImmediate(resolve));
    }
  }

  /** @param {boolean} wanted */
  wakeSender(wanted) {
    this.#endWaitForRoom?.(wanted);
    this.#room = undefined;
  }

  cancel() {
    this.isCancelled = true;
    this.wakeSender(false);
    this.#controller?.abort();
  }

  /**
   * Keeps the cause, in case that the run fails with this message.
   * @param {string} message
   * @param {unknown} cause
   */
  blame(message, cause) {
    for (const origin of this.origins) origin.blame(message, cause);
  }

  /** @param {unknown} value */
  #succeed(value) {
    this.#end();
    this.#native.reply(this.item.request, ...returned(value, this.encode), this.#texts.table);
  }

  /** @param {unknown} error */
  #fail(error) {
    this.#end();
    const { request, toolCallId } = this.item;
    const message = messageOf(error);
    if (error instanceof InvalidArguments) return this.#native.refuse(request, message);
    // What is thrown over a tool call becomes that call's result, and fails no run.
    if (toolCallId === undefined && !this.isCancelled) this.blame(message, error);
    this.#native.reply(request, THROWN, message, this.#texts.table);
  }

  #end() {
    this.#ended = true;
    this.wakeSender(false);
    this.#onEnd();
  }
}

/**
 * A lazy thenable, such as a query builder, starts at its `then`, which must therefore run inside the call.
 * @param {unknown} result
 */
function adopt(result) {
  return isThenable(result) ? Promise.resolve(result) : result;
}

/**
 * @param {unknown} value
 * @param {typeof toJson} encode
 * @param {string} what
 * @returns {Answer}
 */
function written(value, encode, what) {
  return typeof value === "string" ? [TEXT, value] : [JSON_TEXT, encode(value, what)];
}

/**
 * @param {unknown} value
 * @returns {Answer}
 */
function returned(value, encode = toJson) {
  try {
    return written(value, encode, "result");
  } catch (error) {
    return [THROWN, `the result cannot be written as JSON: ${messageOf(error)}`];
  }
}

module.exports = { InvalidArguments, Invocation, returned, THROWN };
