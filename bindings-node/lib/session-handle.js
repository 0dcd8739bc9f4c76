// types/store.d.ts documents each method.

/** @import * as api from "../index.js" */
/** @import { Handle } from "./handle.js" */
/** @import { Json } from "../types/native.js" */
const { readOnly, readOptions } = require("./checks.js");
const { EventStream } = require("./event-stream.js");
const { callAnswer, followUpInput, promptInput, steerInput, withdrawn } = require("./inputs.js");
const { Outputs } = require("./schemas.js");
const { telemetry } = require("./telemetry.js");

const trace = () => telemetry.recorder?.carrier();

/** @implements {api.SessionHandle} */
class SessionHandle {
  #store;

  /**
   * @param {Handle} store
   * @param {string} id
   * @param {api.Metadata | undefined} metadata
   */
  constructor(store, id, metadata) {
    this.#store = store;
    this.id = id;
    this.metadata = metadata;
  }

  /** @type {api.SessionHandle["submit"]} */
  async submit(text, options, more) {
    const given = typeof options === "string" ? { ...readOptions(more), streamingBehavior: options } : options;
    return (await this.#callWith(given, (rest) => ({ type: "prompt", ...promptInput(text, rest) }))).disposition;
  }

  /** @type {api.SessionHandle["prompt"]} */
  async prompt(text, options) {
    const { output, outputRetries, ...others } = readOptions(options);
    const outputs = new Outputs();
    const outcome = await this.#callWith(others, (rest) => ({
      type: "run",
      input: promptInput(text, rest),
      output: outputs.describe(output, outputRetries),
    }));
    return outputs.transform(outcome, output);
  }

  /** @type {api.SessionHandle["steer"]} */
  async steer(text, options) {
    return (await this.#callWith(options, (rest) => ({ type: "steer", ...steerInput(text, rest) }))).disposition;
  }

  /** @type {api.SessionHandle["followUp"]} */
  async followUp(text, options) {
    return (await this.#callWith(options, (rest) => ({ type: "follow_up", ...followUpInput(text, rest) }))).disposition;
  }

  /** @type {api.SessionHandle["sendMessage"]} */
  sendMessage(text, options) {
    return this.#callWith(options, (rest) => ({ ...rest, type: "send_message", text }));
  }

  /** @type {api.SessionHandle["resume"]} */
  resume(options) {
    return this.#call({ type: "resume" }, options);
  }

  /** @type {api.SessionHandle["resolveCall"]} */
  async resolveCall(toolCallId, answer, options) {
    return this.#call({ type: "resolve_call", toolCallId, answer: callAnswer(answer) }, options);
  }

  /** @type {api.SessionHandle["stopCall"]} */
  async stopCall(toolCallId, options) {
    await this.#call({ type: "stop_call", toolCallId }, options);
  }

  /** @type {api.SessionHandle["clearQueue"]} */
  clearQueue(options) {
    return this.#call({ type: "clear_queue" }, options);
  }

  /** @type {api.SessionHandle["editQueued"]} */
  async editQueued(messageId, message, options) {
    await this.#call({ type: "edit_queued", messageId, message }, options);
  }

  /** @type {api.SessionHandle["moveQueued"]} */
  async moveQueued(messageId, queue, index, options) {
    await this.#call({ type: "move_queued", messageId, queue, index }, options);
  }

  /** @type {api.SessionHandle["withdrawQueued"]} */
  async withdrawQueued(messageId, options) {
    return withdrawn(await this.#call({ type: "withdraw_queued", messageId }, options));
  }

  /** @type {api.SessionHandle["abort"]} */
  async abort(options) {
    await this.#callWith(options, (rest) => ({ type: "abort", ...readOnly(rest, ["queued"]) }));
  }

  /** @type {api.SessionHandle["interrupt"]} */
  interrupt(options) {
    return this.#call({ type: "interrupt" }, options);
  }

  /** @type {api.SessionHandle["compact"]} */
  compact(customInstructions, options) {
    return this.#call({ type: "compact", customInstructions }, options);
  }

  /** @type {api.SessionHandle["rewind"]} */
  rewind(messageId, options) {
    return this.#call({ type: "rewind", messageId }, options);
  }

  /** @type {api.SessionHandle["fork"]} */
  async fork(newId, options) {
    const { signal, ...rest } = readOnly(options, ["messageId", "requestId", "signal"]);
    await this.#store.wait({ type: "fork", ...this.#name(), newId, ...rest }, signal);
    return new SessionHandle(this.#store, newId, this.metadata);
  }

  /** @type {api.SessionHandle["setSystemPrompt"]} */
  async setSystemPrompt(systemPrompt, options) {
    await this.#call({ type: "set_system_prompt", systemPrompt }, options);
  }

  /** @type {api.SessionHandle["removeTool"]} */
  async removeTool(name, options) {
    await this.#call({ type: "remove_tool", name }, options);
  }

  /** @type {api.SessionHandle["setBudget"]} */
  async setBudget(budget, options) {
    await this.#call({ type: "set_budget", budget }, options);
  }

  /** @type {api.SessionHandle["settled"]} */
  async settled(options) {
    await this.#call({ type: "settled" }, options);
  }

  /** @type {api.SessionHandle["snapshot"]} */
  snapshot(options) {
    return this.#call({ type: "get_snapshot" }, options);
  }

  /** @type {api.SessionHandle["usage"]} */
  usage(options) {
    return this.#call({ type: "get_usage" }, options);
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
   * @param {api.Operation} operation
   * @param {api.CallOptions | undefined} options
   * @returns {Promise<Json>}
   */
  async #call(operation, options) {
    const { requestId, signal } = readOnly(options, ["requestId", "signal"]);
    return this.#store.wait({ type: "call", ...this.#name(), requestId, trace: trace(), operation }, signal);
  }

  /**
   * For an operation that has options of its own.
   * @template {api.CallOptions} T
   * @param {T | undefined} options
   * @param {(rest: Omit<T, keyof api.CallOptions>) => api.Operation} build
   */
  async #callWith(options, build) {
    const { requestId, signal, ...rest } = readOptions(options);
    return this.#call(build(rest), { requestId, signal });
  }
}

module.exports = { SessionHandle };
