// The models that live in this process: scripts and functions.

/** @import * as api from "../index.js" */
/** @import { Lend } from "./handle.js" */
/** @import { Invocation } from "./invocation.js" */
const { setImmediate } = require("node:timers");
const { Bridge } = require("./bridge.js");
const { checkFunction } = require("./errors.js");
const { Handle, handles } = require("./handle.js");

const DELTAS_PER_TURN = 256;

/** @implements {api.ScriptedModel} */
class ScriptedModel {
  #handle;

  /** @param {ConstructorParameters<typeof api.ScriptedModel>} parts */
  constructor(...[replies, options]) {
    this.#handle = Handle.open(new Bridge(), { type: "open_script", script: { ...options, replies } });
    handles.set(this, this.#handle);
  }

  /** @returns {api.ModelRequest[]} */
  get requests() {
    return this.#handle.call({ type: "get_requests" });
  }
}

/**
 * @param {api.Model | null | undefined} model
 * @param {Lend} lend
 * @returns {unknown}
 */
function describeModel(model, lend) {
  if (model instanceof ScriptedModel) return { script: handles.get(model)?.target };
  if (typeof model === "function") return describeModel({ stream: model }, lend);
  if (typeof model !== "object" || model === null || !("stream" in model)) return model;
  checkFunction(model.stream, "model.stream");
  const { id, contextWindow, maxTokens } = model;
  const callback = lend((request, invocation) => forward(model.stream(request, invocation.callContext()), invocation));
  return { id, contextWindow, maxTokens, callback };
}

/**
 * @param {ReturnType<api.ModelFunction>} deltas
 * @param {Invocation} invocation
 */
async function forward(deltas, invocation) {
  let count = 0;
  for await (const delta of await deltas) {
    if (!invocation.send(delta)) break;
    // A generator that never waits would keep listeners and timers, and so any abort, from running.
    if (++count % DELTAS_PER_TURN === 0) await new Promise((resolve) => setImmediate(resolve));
  }
}

module.exports = { describeModel, ScriptedModel };
