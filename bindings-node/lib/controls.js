// The methods that a session and a store's handle both have. types/session.d.ts documents each.

/** @import * as api from "../index.js" */
/** @import { Json } from "../types/native.js" */
const { readOnly, readOptions } = require("./checks.js");
const { callAnswer, promptInput, userInput, withdrawn } = require("./inputs.js");

/**
 * A handle's arguments, which are a session's and the options of the call. Only a handle always gives a promise.
 * @template {Exclude<keyof api.SessionHandle, "id" | "metadata">} Name
 * @typedef {(...parts: Parameters<api.SessionHandle[Name]>) => Json} Control
 */

/**
 * How a session in this process sends an operation. The first three are `Handle`'s methods, and "settle" is a wait for
 * the settlement, which takes a `signal`. A store's handle sends all alike.
 * @typedef {"call" | "start" | "wait" | "settle"} Way
 */

/**
 * An operation that has options of its own is made from them, once a handle has taken out those of the call.
 * @template Options
 * @typedef {api.Operation | ((own: Options) => api.Operation)} Described
 */

/**
 * `read` makes the method's result of the operation's.
 * @template Options
 * @typedef {[way: Way, operation: Described<Options>, options: Options, read?: (value: Json) => unknown]} PerformArguments
 */

/** Names the one method in which the two differ. */
const perform = Symbol("perform");

/** @param {{ disposition: api.Disposition }} value */
const disposition = (value) => value.disposition;
const nothing = () => {};

class Controls {
  /**
   * @template Options
   * @param {PerformArguments<Options>} _parts
   * @returns {Json}
   */
  [perform](..._parts) {
    throw new TypeError("a subclass must say how to perform an operation");
  }

  /** @type {Control<"submit">} */
  submit(text, options) {
    return this[perform]("start", (own) => ({ type: "prompt", ...promptInput(text, own) }), options, disposition);
  }

  /** @type {Control<"steer">} */
  steer(text, options) {
    return this[perform]("start", (own) => ({ type: "steer", ...userInput(text, own, "now") }), options, disposition);
  }

  /** @type {Control<"followUp">} */
  followUp(text, options) {
    return this[perform]("start", (own) => ({ type: "follow_up", ...userInput(text, own) }), options, disposition);
  }

  /** @type {Control<"sendMessage">} */
  sendMessage(text, options) {
    return this[perform]("start", (own) => ({ ...readOptions(own), type: "send_message", text }), options);
  }

  /** @type {Control<"resume">} */
  resume(options) {
    return this[perform]("settle", { type: "resume" }, options);
  }

  /** @type {api.SessionHandle["resolveCall"]} */
  async resolveCall(toolCallId, answer, options) {
    return this[perform]("settle", { type: "resolve_call", toolCallId, answer: callAnswer(answer) }, options);
  }

  /** @type {Control<"stopCall">} */
  stopCall(toolCallId, options) {
    return this[perform]("call", { type: "stop_call", toolCallId }, options, nothing);
  }

  /** @type {Control<"clearQueue">} */
  clearQueue(options) {
    return this[perform]("call", { type: "clear_queue" }, options);
  }

  /** @type {Control<"editQueued">} */
  editQueued(messageId, message, options) {
    return this[perform]("call", { type: "edit_queued", messageId, message }, options, nothing);
  }

  /** @type {Control<"moveQueued">} */
  moveQueued(messageId, queue, index, options) {
    return this[perform]("start", { type: "move_queued", messageId, queue, index }, options, nothing);
  }

  /** @type {Control<"withdrawQueued">} */
  withdrawQueued(messageId, options) {
    return this[perform]("call", { type: "withdraw_queued", messageId }, options, withdrawn);
  }

  /** @type {api.SessionHandle["abort"]} */
  async abort(options) {
    await this[perform]("wait", (own) => ({ type: "abort", ...readOnly(own, ["queued"]) }), options);
  }

  /** @type {Control<"interrupt">} */
  interrupt(options) {
    return this[perform]("call", { type: "interrupt" }, options);
  }

  /** @type {Control<"compact">} */
  compact(customInstructions, options) {
    return this[perform]("wait", { type: "compact", customInstructions }, options);
  }

  /** @type {Control<"rewind">} */
  rewind(messageId, options) {
    return this[perform]("call", { type: "rewind", messageId }, options);
  }

  /** @type {Control<"setSystemPrompt">} */
  setSystemPrompt(systemPrompt, options) {
    return this[perform]("call", { type: "set_system_prompt", systemPrompt }, options, nothing);
  }

  /** @type {Control<"removeTool">} */
  removeTool(name, options) {
    return this[perform]("call", { type: "remove_tool", name }, options, nothing);
  }

  /** @type {Control<"setBudget">} */
  setBudget(budget, options) {
    return this[perform]("call", { type: "set_budget", budget }, options, nothing);
  }

  /** @type {Control<"settled">} */
  settled(options) {
    return this[perform]("settle", { type: "settled" }, options, nothing);
  }

  /** @type {Control<"snapshot">} */
  snapshot(options) {
    return this[perform]("call", { type: "get_snapshot" }, options);
  }
}

module.exports = { Controls, perform };
