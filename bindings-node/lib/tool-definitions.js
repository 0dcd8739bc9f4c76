// All of a tool but its functions is compiled once, and shared by the sessions that have such a tool.

/** @import * as api from "../index.js" */
const { addon } = require("./addon.js");
const { MidrunError, messageOf } = require("./errors.js");
const { toJson } = require("./json.js");
const { isStandard, schemaJson } = require("./schemas.js");

/**
 * The number is good for as long as something holds `native`.
 * @typedef {{ number: number, native: import("../types/native.js").ToolDefinition }} Definition
 */

const FIELDS = /** @type {const} */ (["name", "description", "sequential", "external", "idempotent", "onSteer"]);
const MAX_SHARED = 1024;

/** @type {Map<string, Definition>} By value, as a server may make its tools anew for each request. */
const byJson = new Map();
/** @type {WeakMap<object, { values: unknown[], definition: Definition }>} A Standard Schema never changes. */
const lastBySchema = new WeakMap();

/**
 * @param {api.Tool} tool
 * @param {string} what Names the tool in an error.
 */
function define(tool, what) {
  const { parameters } = tool;
  const values = FIELDS.map((field) => tool[field]);
  if (!isStandard(parameters)) return compile(parameters, values, what);
  const last = lastBySchema.get(parameters);
  if (last?.values.every((value, index) => value === values[index])) return last.definition;
  const definition = compile(parameters, values, what);
  lastBySchema.set(parameters, { values, definition });
  return definition;
}

/**
 * @param {unknown} parameters
 * @param {unknown[]} values Those of `FIELDS`.
 * @param {string} what
 */
function compile(parameters, values, what) {
  try {
    const judges = isStandard(parameters);
    /** @type {Record<string, unknown>} */
    const fields = { judgesArguments: judges, prepare: judges };
    for (const [index, field] of FIELDS.entries()) fields[field] = values[index];
    const json = `{"parameters":${schemaJson(parameters, what)},${toJson(fields, what).slice(1)}`;
    let definition = byJson.get(json);
    if (!definition) {
      const native = new addon.ToolDefinition(json);
      definition = { number: native.number, native };
      if (byJson.size === MAX_SHARED) byJson.clear();
      byJson.set(json, definition);
    }
    return definition;
  } catch (cause) {
    if (cause instanceof MidrunError) throw cause;
    const message = messageOf(cause);
    throw new MidrunError("invalid_options", message.startsWith(what) ? message : `${what}: ${message}`, { cause });
  }
}

module.exports = { define };
