// types/supervisor.d.ts documents each method.

/** @import * as api from "../index.js" */
/** @import { Handle } from "./handle.js" */
/** @import { SignalTies } from "./signal-ties.js" */
const { checkSignal, readOnly } = require("./checks.js");

/** @implements {api.Agent} */
class Agent {
  #handle;
  #ties;

  /**
   * @param {string} id
   * @param {Handle} handle
   * @param {SignalTies} ties
   */
  constructor(id, handle, ties) {
    this.id = id;
    this.#handle = handle;
    this.#ties = ties;
    handle.releaseAfter(this);
  }

  /** @returns {api.AgentRecord} */
  get record() {
    return this.#handle.call({ type: "get_record" });
  }

  /** @type {api.Agent["steer"]} */
  steer(message) {
    this.#handle.start({ type: "steer", message });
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
    return record;
  }
}

module.exports = { Agent };
