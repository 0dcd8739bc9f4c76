// One call of a program's function that the core is waiting for.

/** @import { CallContext, ToolContext } from "../index.js" */
/** @import { Answer, NativeBridge, RequestItem } from "../types/native.js" */
const { AsyncLocalStorage } = require("node:async_hooks");
const { isThenable, messageOf } = require("./errors.js");

/** @type {AsyncLocalStorage<Invocation[]>} */
const enclosing = new AsyncLocalStorage();

class Invocation {
  #native;
  #onEnd;
  /** @type {AbortController | undefined} */
  #controller;
  isCancelled = false;
  #ended = false;

  /**
   * @param {NativeBridge} native
   * @param {RequestItem} item
   * @param {() => void} onEnd
   */
  constructor(native, { request, toolCallId = "" }, onEnd) {
    this.#native = native;
    this.#onEnd = onEnd;
    this.request = request;
    this.toolCallId = toolCallId;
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

  /** @returns {ToolContext} */
  toolContext() {
    const update = (/** @type {unknown} */ partialResult) => void this.send(partialResult);
    return Object.assign(this.callContext(), { toolCallId: this.toolCallId, update });
  }

  /**
   * Runs the function, and replies when it has ended.
   * @param {() => unknown} body
   */
  run(body) {
    try {
      const result = enclosing.run([...Invocation.current(), this], () => adopt(body()));
      if (!(result instanceof Promise)) return this.#reply(returned(result));
      result.then(returned, threw).then((answer) => this.#reply(answer));
    } catch (error) {
      this.#reply(threw(error));
    }
  }

  /**
   * Passes on progress or a delta. False once the core no longer wants any.
   * @param {unknown} value
   */
  send(value) {
    return this.#native.send(this.request, JSON.stringify(value) ?? "null");
  }

  cancel() {
    this.isCancelled = true;
    this.#controller?.abort();
  }

  /** @param {Answer} answer */
  #reply(answer) {
    this.#ended = true;
    this.#onEnd();
    this.#native.reply(this.request, ...answer);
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
 * @returns {Answer}
 */
function returned(value) {
  try {
    return [true, JSON.stringify(value) ?? "null"];
  } catch (error) {
    return [false, `the result cannot be written as JSON: ${messageOf(error)}`];
  }
}

/**
 * @param {unknown} error
 * @returns {Answer}
 */
function threw(error) {
  return [false, messageOf(error)];
}

module.exports = { Invocation, returned, threw };
