// A thing in the core (session, supervisor, agent, script or event stream), as the public classes hold it.

/** @import { Bridge, HostFunction } from "./bridge.js" */
/** @import { Envelope, Json } from "../types/native.js" */
const { AsyncResource } = require("node:async_hooks");
const { ROOT } = require("./bridge.js");
const { checkSignal, MidrunError, messageOf } = require("./errors.js");

/**
 * An operation that holds functions is built by a function, which `lend` turns each of them into a number for.
 * @typedef {(run: HostFunction) => number} Lend
 * @typedef {{ type: string, [field: string]: unknown }} Fields
 * @typedef {Fields | ((lend: Lend) => Fields)} Operation
 */

/** The bridge is held weakly, as its functions may hold the very object that is watched. */
const collected = new FinalizationRegistry((/** @type {{ bridge: WeakRef<Bridge>, target: number }} */ held) =>
  held.bridge.deref()?.call(ROOT, encode({ type: "release", target: held.target })),
);

/** @type {WeakMap<object, Handle>} Those of the objects that can be given as an option. */
const handles = new WeakMap();

class Handle {
  /** The async context that this object's functions run in. */
  context = new AsyncResource("midrun");

  /**
   * @param {Bridge} bridge
   * @param {number} target
   */
  constructor(bridge, target) {
    this.bridge = bridge;
    this.target = target;
  }

  /**
   * @param {Bridge} bridge
   * @param {Operation} operation
   */
  static open(bridge, operation) {
    const handle = new Handle(bridge, ROOT);
    handle.target = handle.call(operation);
    return handle;
  }

  /** From now on, functions run in the caller's async context. */
  adoptContext() {
    this.context = new AsyncResource("midrun");
  }

  /**
   * @param {Operation} operation
   * @returns {Json}
   */
  call(operation) {
    return this.#send(operation).value;
  }

  /**
   * As `call`, for an operation whose result may come later.
   * @param {Operation} operation
   * @param {AbortSignal} [signal]
   * @param {(value: Json) => void} [onAccepted] Gets what the call gave at once.
   * @returns {Promise<Json>}
   */
  async wait(operation, signal, onAccepted) {
    checkSignal(signal);
    const { value, ticket } = this.#send(operation);
    onAccepted?.(value);
    if (ticket === undefined) return value;
    const result = this.bridge.waitFor(ticket);
    const cancel = () => {
      try {
        this.#callRoot({ type: "cancel", ticket });
      } catch (error) {
        this.bridge.endWait(ticket, null, error);
      }
    };
    // An input handler may have aborted it during the call.
    if (signal?.aborted) cancel();
    signal?.addEventListener("abort", cancel);
    try {
      return await result;
    } finally {
      signal?.removeEventListener("abort", cancel);
    }
  }

  /**
   * Adds a listener, handler or command, and gives the function that ends it.
   * @param {Fields} fields
   * @param {HostFunction} run
   */
  register(fields, run) {
    let callback = 0;
    this.call((lend) => {
      callback = lend(run);
      return { ...fields, callback };
    });
    return () => {
      if (this.bridge.forget(callback)) this.#callRoot({ type: "unsubscribe", callback });
    };
  }

  release() {
    this.#callRoot({ type: "release", target: this.target });
  }

  /**
   * For a target that shares its bridge, and so does not go when the bridge does.
   * @param {object} holder
   */
  releaseAfter(holder) {
    collected.register(holder, { bridge: new WeakRef(this.bridge), target: this.target });
  }

  /** @param {Fields} fields */
  #callRoot(fields) {
    this.bridge.call(ROOT, encode(fields));
  }

  /**
   * @param {Operation} operation
   * @returns {Envelope}
   */
  #send(operation) {
    if (typeof operation !== "function") return this.bridge.call(this.target, encode(operation));
    /** @type {number[]} */
    const lent = [];
    try {
      const fields = operation((run) => {
        const callback = this.bridge.remember({ run, owner: this });
        lent.push(callback);
        return callback;
      });
      return this.bridge.call(this.target, encode(fields));
    } catch (error) {
      for (const callback of lent) this.bridge.forget(callback);
      throw error;
    }
  }
}

/** @param {Fields} fields */
function encode(fields) {
  try {
    return JSON.stringify(fields);
  } catch (cause) {
    throw new MidrunError("invalid_input", `this cannot be written as JSON: ${messageOf(cause)}`, { cause });
  }
}

module.exports = { Handle, handles };
