// Puts numbers in place of the functions in options. Everything else passes through, for the core to check.

/** @import * as api from "../index.js" */
/** @import { Lend } from "./handle.js" */
const { MidrunError } = require("./errors.js");
const { describeModel } = require("./models.js");
const { describeTool } = require("./tools.js");

/**
 * For a session, a supervisor or an agent type.
 * @param {Pick<api.SessionOptions, "model" | "fallbackModels" | "tools">} options
 * @param {Lend} lend
 */
function describeOptions({ model, fallbackModels, tools, ...plain }, lend) {
  return {
    ...plain,
    model: describeModel(model, lend),
    fallbackModels: describeEach(fallbackModels, "fallbackModels", describeModel, lend),
    tools: describeEach(tools, "tools", describeTool, lend),
  };
}

/**
 * @template T
 * @param {readonly T[] | undefined} list
 * @param {string} what
 * @param {(item: T, lend: Lend) => unknown} describe
 * @param {Lend} lend
 */
function describeEach(list, what, describe, lend) {
  if (list == null) return undefined;
  if (Array.isArray(list)) return list.map((item) => describe(item, lend));
  const hint = list instanceof Promise ? ", not a promise of one: await it" : "";
  throw new MidrunError("invalid_options", `${what} must be an array${hint}`);
}

module.exports = { describeOptions };
