// types/supervisor.d.ts documents each method.

/** @import * as api from "../index.js" */
/** @import { Lend } from "./handle.js" */
const { Agent } = require("./agent.js");
const { Bridge } = require("./bridge.js");
const { checkHandler, checkSignal, readOptions } = require("./checks.js");
const { asyncDispose } = require("./dispose.js");
const { ownEnvironment } = require("./environment.js");
const { Handle, handles } = require("./handle.js");
const { describeOptions } = require("./options.js");
const { Outputs } = require("./schemas.js");
const { Session } = require("./session.js");
const { SignalTies } = require("./signal-ties.js");

/** @implements {api.Supervisor} */
class Supervisor {
  #handle;
  #ties;
  #outputs = new Outputs();
  /** @type {Map<string, api.AgentType["output"]>} By the name of the type. */
  #schemas = new Map();

  /** @param {api.SupervisorOptions} options */
  constructor(options) {
    const bridge = new Bridge();
    this.#handle = Handle.open(bridge, (lend) => {
      const own = describeWithSetup(options, "the options", bridge, lend);
      const agents = Object.entries(readOptions(readOptions(options).agents, "agents")).map(([name, type]) => {
        const { output, outputRetries, ...rest } = readOptions(type, `agents.${name}`);
        this.#schemas.set(name, output);
        const described = describeWithSetup(rest, `agents.${name}`, bridge, lend);
        return [name, { ...described, output: this.#outputs.describe(output, outputRetries, lend) }];
      });
      return {
        type: "open_supervisor",
        options: { env: ownEnvironment(), ...own, agents: Object.fromEntries(agents) },
      };
    });
    this.#ties = new SignalTies(this.#handle);
    handles.set(this, this.#handle);
  }

  /** @returns {api.AgentRecord[]} */
  get records() {
    return this.#handle.call({ type: "get_records" });
  }

  /** @type {api.Supervisor["spawn"]} */
  spawn(type, task, given) {
    const { signal, output, outputRetries, ...rest } = readOptions(given);
    checkSignal(signal);
    const options = { foreground: Boolean(signal), ...rest };
    const agent = this.#agentFrom(
      (lend) => ({
        type: "spawn",
        agent: type,
        task,
        options,
        output: this.#outputs.describe(output, outputRetries, lend),
      }),
      output,
    );
    this.#ties.set(agent, signal);
    return agent;
  }

  /** @type {api.Supervisor["agent"]} */
  agent(id) {
    return this.#agentFrom({ type: "get_agent", id });
  }

  /** @type {api.Supervisor["subscribe"]} */
  subscribe(listener) {
    checkHandler(listener, "a listener");
    return this.#handle.subscribe(listener);
  }

  /** @type {api.Supervisor["close"]} */
  close() {
    return this.#handle.wait({ type: "close" });
  }

  async [asyncDispose]() {
    await this.close();
  }

  /**
   * @param {import("./handle.js").Operation} operation
   * @param {api.AgentType["output"]} [schema] In place of the type's.
   */
  #agentFrom(operation, schema) {
    const { id, target } = this.#handle.start(operation);
    /** @param {api.AgentRecord} record */
    const withOutput = async (record) =>
      record.output === null ? record : this.#outputs.transform(record, schema ?? this.#schemas.get(record.type));
    return new Agent(id, new Handle(this.#handle.bridge, target), this.#ties, withOutput);
  }
}

/**
 * @param {api.AgentType | api.SupervisorOptions} options
 * @param {string} what
 * @param {Bridge} bridge
 * @param {Lend} lend
 */
function describeWithSetup(options, what, bridge, lend) {
  const { setup, ...rest } = readOptions(options, what);
  const described = describeOptions(rest, lend);
  if (setup == null) return described;
  checkHandler(setup, "setup");
  const callback = lend(async ({ target, record }) => {
    const handle = new Handle(bridge, target);
    const session = new Session(handle);
    handle.releaseAfter(session);
    await setup(session, record);
  });
  return { ...described, setup: callback };
}

module.exports = { Supervisor };
