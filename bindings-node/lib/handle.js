// A thing in the core (session, supervisor, agent, script or event stream), as the public classes hold it.

/** @import { Bridge, HostFunction } from "./bridge.js" */
/** @import { Call, Done, Envelope, Json } from "../types/native.js" */
const { ROOT } = require("./bridge.js");
const { checkSignal } = require("./checks.js");
const { errorFrom, MidrunError, messageOf } = require("./errors.js");
const { pack } = require("./long-texts.js");
const { Origin } = require("./origin.js");

/**
 * An operation that holds functions is built by a function, which `lend` turns each of them into a number for.
 * @typedef {(run: HostFunction) => number} Lend
 * @typedef {{ bridge: WeakRef<Bridge>, target: number, mayBeWorking: boolean }} Held
 * @typedef {Call | ((lend: Lend) => Call)} Operation
 */

/** The bridge is held weakly, as its functions may hold the very object that is watched. */
const collected = new FinalizationRegistry(async (/** @type {Held} */ { bridge: weak, target, mayBeWorking }) => {
  const bridge = weak.deref();
  const handle = bridge && new Handle(bridge, target);
  // Releasing a session stops it, and work goes on even if nobody holds its session.
  if (mayBeWorking) await handle?.wait({ type: "settled" }).catch(() => {});
  handle?.release();
});

/** @type {WeakMap<object, Handle>} Those of the objects that can be given as an option. */
const handles = new WeakMap();

class Handle {
  /** Where this object's functions run when they run for no caller. */
  #origin = new Origin();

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
  static open(bridge, operation, parent = ROOT) {
    const handle = new Handle(bridge, parent);
    handle.target = handle.call(operation);
    return handle;
  }

  /**
   * Opens something that belongs to this, and shares its bridge.
   * @param {Operation} operation
   */
  open(operation) {
    return Handle.open(this.bridge, operation, this.target);
  }

  /**
   * @param {Operation} operation
   * @returns {Json}
   */
  call(operation) {
    return this.#send(operation).value;
  }

  /**
   * As `call`, for an operation that may start work, which then runs in the caller's async context.
   * @param {Operation} operation
   * @returns {Json}
   */
  start(operation) {
    return this.#send(operation, new Origin()).value;
  }

  /**
   * As `start`, for an operation whose result may come later.
   * @param {Operation} operation
   * @param {AbortSignal} [signal]
   * @returns {Promise<Json>}
   */
  async wait(operation, signal) {
    checkSignal(signal);
    const origin = new Origin();
    const { value, ticket } = this.#send(operation, origin);
    if (ticket === undefined) return value;
    const done = this.bridge.waitFor(ticket);
    const cancel = () => {
      const answer = this.#callRoot({ type: "cancel", ticket });
      if (answer.error) this.bridge.endWait(ticket, answer);
    };
    // An input handler may have aborted it during the call.
    if (signal?.aborted) cancel();
    signal?.addEventListener("abort", cancel);
    const result = await done;
    signal?.removeEventListener("abort", cancel);
    return this.#checked(result, origin).value;
  }

  /**
   * Adds a listener, handler or command, and gives the function that ends it.
   * @param {HostFunction} run
   * @param {(callback: number) => Call} operation
   */
  register(run, operation) {
    let callback = 0;
    this.call((lend) => {
      callback = lend(run);
      return operation(callback);
    });
    // The function stays in the table until the core releases it: a fork may have inherited it.
    return () => void this.#callRoot({ type: "unsubscribe", callback });
  }

  /**
   * As `register`. Once it is ended the listener is not called again, even with events that are on their way.
   * @param {(event: Json) => unknown} listener
   * @param {{ wait?: boolean | undefined, snapshot?: boolean | undefined }} [options]
   */
  subscribe(listener, options) {
    let isEnded = false;
    const end = this.register(
      (event) => (isEnded ? undefined : listener(event)),
      (callback) => ({ ...options, type: "subscribe", callback }),
    );
    return () => {
      isEnded = true;
      end();
    };
  }

  /** @type {Lend} */
  lend = (run) => this.bridge.remember({ run, origin: this.#origin });

  release() {
    this.#callRoot({ type: "release", target: this.target });
  }

  /**
   * For a target that shares its bridge, and so does not go when the bridge does.
   * @param {object} holder
   */
  releaseAfter(holder, { mayBeWorking = false } = {}) {
    collected.register(holder, { bridge: new WeakRef(this.bridge), target: this.target, mayBeWorking });
  }

  /** @param {Call} call */
  #callRoot(call) {
    return this.bridge.call(ROOT, ...encode(call));
  }

  /**
   * @param {Operation} operation
   * @param {Origin} [origin]
   * @returns {Envelope}
   */
  #send(operation, origin) {
    /** @type {number[]} */
    const lent = origin ? [this.bridge.remember({ origin })] : [];
    /** @type {Lend} */
    const lend = (run) => {
      const callback = this.lend(run);
      lent.push(callback);
      return callback;
    };
    try {
      const call = typeof operation === "function" ? operation(lend) : operation;
      const encoded = encode(origin ? { ...call, origin: lent[0] } : call);
      return this.#checked(this.bridge.call(this.target, ...encoded), origin);
    } catch (error) {
      for (const number of lent) this.bridge.forget(number);
      throw error;
    }
  }

  /**
   * @template {Done} T
   * @param {T} result
   * @param {Origin | undefined} origin
   */
  #checked(result, origin) {
    const { error } = result;
    if (error) throw errorFrom(error, origin?.causeOf(error.message, this.#origin));
    return result;
  }
}

/** @param {Call & { origin?: number | undefined }} call */
function encode(call) {
  try {
    return pack(call, call.type);
  } catch (cause) {
    const code = "options" in call || "model" in call ? "invalid_options" : "invalid_input";
    throw new MidrunError(code, messageOf(cause), { cause });
  }
}

module.exports = { Handle, handles };
