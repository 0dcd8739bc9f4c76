// Models as the core takes them, and those that live in this process: scripts and functions.

/** @import * as api from "../index.js" */
/** @import { Lend } from "./handle.js" */
const { Bridge, ROOT } = require("./bridge.js");
const { checkFunction, readOptions } = require("./checks.js");
const { MidrunError } = require("./errors.js");
const { Handle, handles } = require("./handle.js");
const { isPlain } = require("./json.js");

/** @returns {api.KnownModel[]} */
const models = () => new Handle(new Bridge(), ROOT).call({ type: "models" });

/** @implements {api.ScriptedModel} */
class ScriptedModel {
  #handle;

  /** @param {ConstructorParameters<typeof api.ScriptedModel>} parts */
  constructor(...[replies, options]) {
    this.#handle = Handle.open(new Bridge(), { type: "open_script", script: { ...readOptions(options), replies } });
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
  if (typeof model === "function") return describeCustom({ stream: model }, lend);
  if (typeof model !== "object" || model === null) return model;
  if ("doStream" in model) {
    throw new MidrunError("invalid_options", "model: wrap an AI SDK model in fromLanguageModel() of midrun/ai-sdk");
  }
  return "stream" in model ? describeCustom(model, lend) : describeEndpoint(model, lend);
}

/**
 * @param {any} endpoint
 * @param {Lend} lend
 */
function describeEndpoint(endpoint, lend) {
  const described = { ...readOptions(endpoint, "model") };
  for (const name of ["apiKey", "headers"]) {
    const ask = endpoint[name];
    if (typeof ask === "function") described[name] = { callback: lend(() => ask.call(endpoint)) };
  }
  return described;
}

/**
 * @param {api.CustomModel} model
 * @param {Lend} lend
 */
function describeCustom(model, lend) {
  checkFunction(model.stream, "model.stream");
  const callback = lend(async (request, invocation) => {
    await invocation.relay(await model.stream(request, invocation.callContext()), (delta) => {
      if (delta?.cause === undefined) return delta;
      invocation.blame(String(delta.message), delta.cause);
      return { ...delta, cause: undefined };
    });
  });
  const { id, provider, contextWindow, maxTokens, cost } = model;
  // The core refuses a field that it does not know, but an instance's other fields are its own affair.
  return { ...(isPlain(model) && model), stream: undefined, id, provider, contextWindow, maxTokens, cost, callback };
}

module.exports = { describeModel, models, ScriptedModel };
