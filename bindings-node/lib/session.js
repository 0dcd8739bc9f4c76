// types/session.d.ts documents each method.

/** @import * as api from "../index.js" */
/** @import { Operation } from "./handle.js" */
const { Bridge } = require("./bridge.js");
const { asyncDispose } = require("./dispose.js");
const { checkFunction, MidrunError, refuseUnknown } = require("./errors.js");
const { EventStream } = require("./event-stream.js");
const { Handle, handles } = require("./handle.js");
const { awaitedListener, commandFunction, hookFunction } = require("./handlers.js");
const { describeModel } = require("./models.js");
const { checkObject, describeOptions, describeTool } = require("./options.js");
const { Output } = require("./schemas.js");

/** @implements {api.Session} */
class Session {
  #handle;

  /** @param {api.SessionOptions | Handle} options A handle is that of a supervisor's child. */
  constructor(options = {}) {
    this.#handle = options instanceof Handle ? options : open(options);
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

  /** @returns {api.Usage} */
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

  /** @type {api.Session["submit"]} */
  submit(text, options) {
    const input = userInput(text, typeof options === "string" ? { streamingBehavior: options } : options);
    const accepted = this.#handle.call({ type: "prompt", ...input });
    this.#noteStart(accepted);
    return accepted.disposition;
  }

  /** @type {api.Session["prompt"]} */
  async prompt(text, options = {}) {
    checkObject(options, "the options");
    const { signal, output: schema, outputRetries: retries, ...rest } = options;
    const input = userInput(text, rest);
    const output = schema && new Output(schema);
    const outcome = await this.#run(
      (lend) => ({ type: "run", input, output: output && { ...output.describe(lend), retries } }),
      signal,
    );
    if (output && "output" in outcome) outcome.output = await output.transformed(outcome.output);
    return outcome;
  }

  /** @type {api.Session["steer"]} */
  steer(text, options) {
    return this.#handle.call({ type: "steer", ...userInput(text, options) }).disposition;
  }

  /** @type {api.Session["followUp"]} */
  followUp(text, options) {
    return this.#handle.call({ type: "follow_up", ...userInput(text, options) }).disposition;
  }

  /** @type {api.Session["sendMessage"]} */
  sendMessage(text, options = {}) {
    checkObject(options, "the options");
    const mayStart = options.triggerTurn && !this.state.isStreaming;
    const id = this.#handle.call({ ...options, type: "send_message", text });
    if (mayStart) this.#handle.adoptContext();
    return id;
  }

  /** @type {api.Session["resume"]} */
  resume(options) {
    return this.#run({ type: "resume" }, options?.signal);
  }

  /** @type {api.Session["clearQueue"]} */
  clearQueue() {
    return this.#handle.call({ type: "clear_queue" });
  }

  /** @type {api.Session["editQueued"]} */
  editQueued(messageId, message) {
    this.#handle.call({ type: "edit_queued", messageId, message });
  }

  /** @type {api.Session["moveQueued"]} */
  moveQueued(messageId, queue, index) {
    this.#handle.call({ type: "move_queued", messageId, queue, index });
  }

  /** @type {api.Session["withdrawQueued"]} */
  withdrawQueued(messageId) {
    return this.#handle.call({ type: "withdraw_queued", messageId }).text;
  }

  /** @type {api.Session["abort"]} */
  async abort(options = {}) {
    checkObject(options, "the options");
    const { queued, ...rest } = options;
    refuseUnknown(rest);
    await this.#handle.wait({ type: "abort", queued });
  }

  /** @type {api.Session["interrupt"]} */
  interrupt() {
    return this.#handle.call({ type: "interrupt" });
  }

  /** @type {api.Session["compact"]} */
  compact(customInstructions) {
    return this.#handle.wait({ type: "compact", customInstructions }, undefined, () => this.#handle.adoptContext());
  }

  /** @type {api.Session["newSession"]} */
  async newSession() {
    const { cancelled: _, ...cleared } = await this.#handle.wait({ type: "new_session" });
    return cleared;
  }

  /** @type {api.Session["settled"]} */
  async settled(options) {
    await this.#handle.wait({ type: "settled" }, options?.signal);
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
    return this.#handle.register({ type: "on", hook }, hookFunction(hook, handler));
  }

  /** @type {api.Session["registerCommand"]} */
  registerCommand(name, handler, description) {
    return this.#handle.register({ type: "register_command", name, description }, commandFunction(handler));
  }

  /** @type {api.Session["subscribe"]} */
  subscribe(listener, options = {}) {
    checkFunction(listener, "a listener");
    checkObject(options, "the options");
    return this.#handle.register(
      { ...options, type: "subscribe" },
      options.wait ? awaitedListener(listener) : listener,
    );
  }

  /** @type {api.Session["events"]} */
  events() {
    return new EventStream(new Handle(this.#handle.bridge, this.#handle.call({ type: "events" })));
  }

  /** @type {api.Session["request"]} */
  request(command) {
    return this.#handle.wait({ type: "request", command }, undefined, (response) => {
      if (response?.success && response.command === "continue") this.#handle.adoptContext();
      else this.#noteStart(response?.data);
    });
  }

  /**
   * @param {Operation} operation
   * @param {AbortSignal | undefined} signal
   */
  #run(operation, signal) {
    return this.#handle.wait(operation, signal, (accepted) => this.#noteStart(accepted));
  }

  /**
   * A run's tools, handlers and listeners see the async context of the call that started it.
   * @param {{ disposition?: api.Disposition } | undefined} accepted
   */
  #noteStart(accepted) {
    if (accepted?.disposition === "started") this.#handle.adoptContext();
  }
}

/** @param {api.SessionOptions} options */
function open(options) {
  checkObject(options, "the options");
  const { supervisor, ...rest } = options;
  const shared = supervisor && handles.get(supervisor);
  if (supervisor && !shared) throw new MidrunError("invalid_options", "supervisor must be a Supervisor");
  return Handle.open(shared?.bridge ?? new Bridge(), (lend) => ({
    type: "open_session",
    options: describeOptions(rest, lend),
    supervisor: shared?.target,
  }));
}

/**
 * @param {string} message
 * @param {api.SubmitOptions} options
 */
function userInput(message, options = {}) {
  checkObject(options, "the options");
  const { images, messageId, streamingBehavior, ...rest } = options;
  refuseUnknown(rest);
  return { message, images, messageId, streamingBehavior };
}

module.exports = { Session };
