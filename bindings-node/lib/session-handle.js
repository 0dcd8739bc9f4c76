// types/store.d.ts documents each method.

/** @import * as api from "../index.js" */
/** @import { PerformArguments } from "./controls.js" */
/** @import { Handle } from "./handle.js" */
const { readOnly, readOptions } = require("./checks.js");
const { Controls, perform } = require("./controls.js");
const { EventStream } = require("./event-stream.js");
const { promptInput } = require("./inputs.js");
const { Outputs } = require("./schemas.js");
const { telemetry } = require("./telemetry.js");

const trace = () => telemetry.recorder?.carrier();

/** @implements {api.SessionHandle} */
class SessionHandle extends Controls {
  #store;

  /**
   * @param {Handle} store
   * @param {string} id
   * @param {api.Metadata | undefined} metadata
   */
  constructor(store, id, metadata) {
    super();
    this.#store = store;
    this.id = id;
    this.metadata = metadata;
  }

  /**
   * @override
   * @type {api.SessionHandle["submit"]}
   */
  async submit(text, options, more) {
    const given = typeof options === "string" ? { ...readOptions(more), streamingBehavior: options } : options;
    return super.submit(text, given);
  }

  /** @type {api.SessionHandle["prompt"]} */
  async prompt(text, options) {
    const { output, outputRetries, ...others } = readOptions(options);
    const outputs = new Outputs();
    /** @type {(own: api.SubmitOptions) => api.Operation} */
    const run = (own) => ({
      type: "run",
      input: promptInput(text, own),
      output: outputs.describe(output, outputRetries),
    });
    return outputs.transform(await this[perform]("settle", run, others), output);
  }

  /** @type {api.SessionHandle["fork"]} */
  async fork(newId, options) {
    const { signal, ...rest } = readOnly(options, ["messageId", "requestId", "signal"]);
    await this.#store.wait({ type: "fork", ...this.#name(), newId, ...rest }, signal);
    return new SessionHandle(this.#store, newId, this.metadata);
  }

  /** @type {api.SessionHandle["usage"]} */
  usage(options) {
    return this[perform]("call", { type: "get_usage" }, options);
  }

  /** @type {api.SessionHandle["events"]} */
  events(options) {
    const { signal } = readOnly(options, ["signal"]);
    return new EventStream(this.#store, { type: "events", ...this.#name() }, signal);
  }

  async delete() {
    return this.#store.wait({ type: "delete", ...this.#name() });
  }

  /** @type {api.SessionHandle["request"]} */
  async request(command, options) {
    const { requestId, signal } = readOnly(options, ["requestId", "signal"]);
    return this.#store.wait({ type: "request", ...this.#name(), requestId, trace: trace(), command }, signal);
  }

  #name() {
    return { id: this.id, metadata: this.metadata };
  }

  /**
   * @override
   * @type {(...parts: PerformArguments<any>) => Promise<any>}
   */
  async [perform](_way, described, options, read) {
    const { requestId, signal, ...own } = readOptions(options);
    if (typeof described !== "function") readOnly(own, []);
    const operation = typeof described === "function" ? described(own) : described;
    const value = await this.#store.wait(
      { type: "call", ...this.#name(), requestId, trace: trace(), operation },
      signal,
    );
    return read ? read(value) : value;
  }
}

module.exports = { SessionHandle };
