// types/supervisor.d.ts documents each method.

/** @import * as api from "../index.js" */
/** @import { Handle } from "./handle.js" */
/** @import { SignalTies } from "./signal-ties.js" */
const { checkSignal, readOnly } = require("./checks.js");
const { callAnswer } = require("./inputs.js");

/** @implements {api.Agent} */
class Agent {
  #handle;
  #ties;
  #withOutput;

  /**
   * @param {string} id
   * @param {Handle} handle
   * @param {SignalTies} ties
   * @param {(record: api.AgentRecord) => Promise<api.AgentRecord>} withOutput
   */
  constructor(id, handle, ties, withOutput) {
    this.id = id;
    this.#handle = handle;
    this.#ties = ties;
    this.#withOutput = withOutput;
    handle.releaseAfter(this);
  }

  /** @returns {api.AgentRecord} */
  get record() {
    return this.#handle.call({ type: "get_record" });
  }

  /** @type {api.Agent["steer"]} */
  steer(message, options) {
    this.#handle.start({ type: "steer", message, now: readOnly(options, ["now"]).now });
  }

  get pendingCalls() {
    return this.record.pendingCalls;
  }

  /** @type {api.Agent["resolveCall"]} */
  async resolveCall(toolCallId, answer, options) {
    const { signal } = readOnly(options, ["signal"]);
    const record = await this.#handle.wait({ type: "resolve_call", toolCallId, answer: callAnswer(answer) }, signal);
    return this.#withOutput(record);
  }

  abort() {
    this.#handle.call({ type: "abort" });
  }

  /** @type {api.Agent["resume"]} */
  resume(message, options) {
    const { signal, foreground = Boolean(signal) } = readOnly(options, ["signal", "foreground"]);
    checkSignal(signal);
    this.#handle.start({ type: "resume", message, foreground });
    this.#ties.set(this, signal);
  }

  /** @type {api.Agent["result"]} */
  async result(options) {
    const record = await this.#handle.wait({ type: "result" }, readOnly(options, ["signal"]).signal);
    this.#ties.dropIfEnded(this.id);
    return this.#withOutput(record);
  }
}

module.exports = { Agent };
