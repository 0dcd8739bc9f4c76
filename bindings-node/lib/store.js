// types/store.d.ts documents each method.

/** @import * as api from "../index.js" */
/** @import { Lend } from "./handle.js" */
const { AsyncResource } = require("node:async_hooks");
const { Bridge } = require("./bridge.js");
const { checkHandler, readOnly, readOptions } = require("./checks.js");
const { asyncDispose } = require("./dispose.js");
const { MidrunError, report } = require("./errors.js");
const { Handle } = require("./handle.js");
const { isPlain } = require("./json.js");
const { openSession, Session } = require("./session.js");
const { SessionHandle } = require("./session-handle.js");

/** A stored session runs for whoever writes to it, so it must not see the context of the code that opened the store. */
const NOBODY = new AsyncResource("midrun");

/** @implements {api.SessionStore} */
class SessionStore {
  #handle;

  /**
   * @param {string | URL} location
   * @param {api.StoreOptions<any, any>} [given]
   */
  constructor(location, given) {
    const { session, setup, ...options } = readOptions(given);
    if (setup != null) checkHandler(setup, "setup");
    if (setup && !session)
      throw new MidrunError("invalid_options", "setup needs `session`: a client opens no sessions");
    this.#handle = NOBODY.runInAsyncScope(() =>
      Handle.open(new Bridge(), (lend) => ({
        type: "open_store",
        location,
        options,
        ...(session != null && describeWorker(session, setup, lend)),
      })),
    );
    // Work may come from any other process, so a worker keeps this one alive until it is closed.
    if (session != null) this.#handle.wait({ type: "closed" }).catch(report);
  }

  /** @param {ConstructorParameters<typeof SessionStore>} parts */
  static async open(...parts) {
    const store = new this(...parts);
    await store.ready().catch(async (error) => {
      await store.close();
      throw error;
    });
    return store;
  }

  async ready() {
    await this.#handle.wait({ type: "ready" });
  }

  /** @type {api.SessionStore["get"]} */
  get(id, options) {
    return new SessionHandle(this.#handle, id, readFilter(options).metadata);
  }

  /** @type {api.SessionStore["list"]} */
  async list(options) {
    return this.#handle.wait({ type: "list", ...readFilter(options, ["limit", "after"]) });
  }

  /** @type {api.SessionStore["delete"]} */
  async delete(id, options) {
    return this.#handle.wait({ type: "delete", id, ...readFilter(options) });
  }

  async close() {
    await this.#handle.wait({ type: "close" });
  }

  async [asyncDispose]() {
    await this.close();
  }
}

/**
 * @template {{ metadata?: object | undefined }} T
 * @param {T | undefined} options
 * @param {(keyof T)[]} others
 */
function readFilter(options, others = []) {
  const fields = readOnly(options, ["metadata", ...others]);
  if (fields.metadata != null) checkDefined(readOptions(fields.metadata, "metadata"), "metadata");
  return fields;
}

/**
 * JSON would drop a tenant that is undefined, and what was left would match every tenant's sessions.
 * @param {unknown} value
 * @param {string} path
 */
function checkDefined(value, path) {
  if (value === undefined) throw new MidrunError("invalid_options", `${path} is undefined`);
  if (isPlain(value)) for (const [key, field] of Object.entries(value)) checkDefined(field, `${path}.${key}`);
}

/**
 * The functions by which the core has this worker open a session, and let go of it.
 * @param {NonNullable<api.StoreOptions["session"]>} options
 * @param {api.StoreOptions["setup"]} setup
 * @param {Lend} lend
 */
function describeWorker(options, setup, lend) {
  if (typeof options !== "function") readOptions(options, "session");
  /** @type {Map<number, Session>} */
  const live = new Map();
  return {
    open: lend(async ({ id, metadata, opening }) => {
      const own = typeof options === "function" ? await options(id, metadata) : options;
      // Nothing at all would be taken for the default options, and so for the operator's model and key.
      const session = new Session(openSession(readOptions(own ?? /** @type {never} */ (null), "session"), opening));
      live.set(opening, session);
      await setup?.(session, id);
    }),
    close: lend(async ({ opening }) => {
      const session = live.get(opening);
      live.delete(opening);
      await session?.close();
    }),
  };
}

module.exports = { SessionStore };
