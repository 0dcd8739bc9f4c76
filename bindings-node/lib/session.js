// types/session.d.ts documents each method.

/** @import * as api from "../index.js" */
/** @import { PerformArguments } from "./controls.js" */
const { Bridge } = require("./bridge.js");
const { checkHandler, readOnly, readOptions } = require("./checks.js");
const { Controls, perform } = require("./controls.js");
const { asyncDispose } = require("./dispose.js");
const { ownEnvironment } = require("./environment.js");
const { MidrunError } = require("./errors.js");
const { EventStream } = require("./event-stream.js");
const { Handle, handles } = require("./handle.js");
const { awaitedListener, commandFunction, hookFunction } = require("./handlers.js");
const { promptInput } = require("./inputs.js");
const { describeModel } = require("./models.js");
const { describeOptions } = require("./options.js");
const { Outputs } = require("./schemas.js");
const { describeTool } = require("./tools.js");

/** @implements {api.Session} */
class Session extends Controls {
  #handle;
  #outputs = new Outputs();

  /** @param {api.SessionOptions | Handle} options A handle is that of a supervisor's child. */
  constructor(options = {}) {
    super();
    this.#handle = options instanceof Handle ? options : openSession(options);
  }

  /** @returns {api.Message[]} */
  get messages() {
    return this.#handle.call({ type: "get_messages" }).messages;
  }

  /** @returns {api.SessionState} */
  get state() {
    return this.#handle.call({ type: "get_state" });
  }

  /** @returns {api.QueueState} */
  get queue() {
    return this.#handle.call({ type: "get_queue" });
  }

  /** @returns {api.PendingCall[]} */
  get pendingCalls() {
    return this.#handle.call({ type: "get_pending_calls" }).pendingCalls;
  }

  /** @returns {api.TotalUsage} */
  get usage() {
    return this.#handle.call({ type: "get_usage" });
  }

  /** @returns {api.SessionStats} */
  get stats() {
    return this.#handle.call({ type: "get_session_stats" });
  }

  /** @returns {api.CommandInfo[]} */
  get commands() {
    return this.#handle.call({ type: "get_commands" }).commands;
  }

  /** @returns {string | null} */
  get lastAssistantText() {
    return this.#handle.call({ type: "get_last_assistant_text" }).text;
  }

  /** @type {api.Session["prompt"]} */
  async prompt(text, options) {
    const { signal, output, outputRetries, ...rest } = readOptions(options);
    const input = promptInput(text, rest);
    const outcome = await this.#handle.wait(
      (lend) => ({ type: "run", input, output: this.#outputs.describe(output, outputRetries, lend) }),
      signal,
    );
    return output ? this.#outputs.transform(outcome, output) : outcome;
  }

  /** @type {api.Session["fork"]} */
  fork(options) {
    const { messageId, ...rest } = readOptions(options);
    const fork = this.#handle.open((lend) => ({
      type: "fork_session",
      messageId,
      options: describeOptions(rest, lend),
    }));
    return forked(fork);
  }

  /** @type {api.Session["newSession"]} */
  async newSession() {
    const { cancelled: _, ...cleared } = await this.#handle.wait({ type: "new_session" });
    return cleared;
  }

  /** @type {api.Session["close"]} */
  close() {
    // Not before now: a session on a supervisor's bridge can be woken by its children with nobody else holding it.
    this.#handle.releaseAfter(this);
    return this.#handle.wait({ type: "close" });
  }

  async [asyncDispose]() {
    await this.close();
  }

  /** @type {api.Session["setSteeringMode"]} */
  setSteeringMode(mode) {
    this.#handle.call({ type: "set_steering_mode", mode });
  }

  /** @type {api.Session["setFollowUpMode"]} */
  setFollowUpMode(mode) {
    this.#handle.call({ type: "set_follow_up_mode", mode });
  }

  /** @type {api.Session["setModel"]} */
  setModel(model) {
    return this.#handle.call((lend) => ({ type: "use_model", model: describeModel(model, lend) }));
  }

  /** @type {api.Session["setThinkingLevel"]} */
  setThinkingLevel(level) {
    this.#handle.call({ type: "set_thinking_level", level });
  }

  /** @param {api.Tool} tool */
  addTool(tool) {
    this.#handle.call((lend) => ({ type: "add_tool", tool: describeTool(tool, lend) }));
  }

  /** @type {api.Session["on"]} */
  on(hook, handler) {
    return this.#handle.register(hookFunction(hook, handler, this.#handle.lend), (callback) => ({
      type: "on",
      hook,
      callback,
    }));
  }

  /** @type {api.Session["registerCommand"]} */
  registerCommand(name, handler, description) {
    const run = commandFunction(handler);
    return this.#handle.register(run, (callback) => ({ type: "register_command", name, description, callback }));
  }

  /** @type {api.Session["subscribe"]} */
  subscribe(listener, options) {
    checkHandler(listener, "a listener");
    const { wait, snapshot } = readOnly(options, ["wait", "snapshot"]);
    return this.#handle.subscribe(wait ? awaitedListener(listener) : listener, { wait, snapshot });
  }

  /** @type {api.Session["events"]} */
  events(options) {
    const { snapshot, signal } = readOnly(options, ["snapshot", "signal"]);
    return new EventStream(this.#handle, { type: "events", snapshot }, signal);
  }

  /** @type {api.Session["request"]} */
  request(command) {
    return this.#handle.wait({ type: "request", command });
  }

  /**
   * @override
   * @type {(...parts: PerformArguments<any>) => any}
   */
  [perform](way, described, options, read) {
    const operation = typeof described === "function" ? described(options) : described;
    if (way === "settle") return this.#settle(operation, options).then(read);
    if (way === "wait") return this.#handle.wait(operation).then(read);
    const value = this.#handle[way](operation);
    return read ? read(value) : value;
  }

  /**
   * @param {api.Operation} operation
   * @param {api.Cancellable | undefined} options
   */
  async #settle(operation, options) {
    const outcome = await this.#handle.wait(operation, readOnly(options, ["signal"]).signal);
    return outcome && this.#outputs.transform(outcome);
  }
}

/**
 * Outside the class, which the bundler would rename if it named itself.
 * @param {Handle} handle
 */
function forked(handle) {
  const session = new Session(handle);
  handle.releaseAfter(session, { mayBeWorking: true });
  return session;
}

/**
 * @param {api.SessionOptions} options
 * @param {number} [opening] Names the stored session that this is to be.
 */
function openSession(options, opening) {
  const { supervisor, ...rest } = readOptions(options);
  const shared = supervisor && handles.get(supervisor);
  if (supervisor && !shared) throw new MidrunError("invalid_options", "supervisor must be a Supervisor");
  return Handle.open(shared?.bridge ?? new Bridge(), (lend) => ({
    type: "open_session",
    options: { env: ownEnvironment(), ...describeOptions(rest, lend) },
    supervisor: shared?.target,
    opening,
  }));
}

module.exports = { openSession, Session };
