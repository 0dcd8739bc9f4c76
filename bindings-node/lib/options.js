// Puts numbers in place of the functions in options. Everything else passes through, for the core to check.

/** @import * as api from "../index.js" */
/** @import { Lend } from "./handle.js" */
const { checkFunction, MidrunError } = require("./errors.js");
const { describeModel } = require("./models.js");
const { isStandard, toJsonSchema, validate } = require("./schemas.js");

/**
 * @param {api.Tool} tool
 * @param {Lend} lend
 */
function describeTool(tool, lend) {
  const what = `tool ${JSON.stringify(tool?.name ?? "")}`;
  checkFunction(tool?.execute, `${what}: execute`);
  const { name, description, parameters, sequential } = tool;
  const callback = lend((args, invocation) => {
    const execute = (/** @type {unknown} */ valid) => tool.execute(valid, invocation.toolContext());
    if (!isStandard(parameters)) return execute(args);
    // No call starts after an abort, which may have come while a refinement was awaited.
    return validate(parameters, args).then((valid) => (invocation.isCancelled ? null : execute(valid)));
  });
  return { name, description, parameters: toJsonSchema(parameters, what), sequential, callback };
}

/**
 * For a session, a supervisor or an agent type.
 * @param {{ model?: api.Model | undefined, tools?: readonly api.Tool[] }} options
 * @param {Lend} lend
 */
function describeOptions({ model, tools, ...plain }, lend) {
  for (const [name, value] of Object.entries(plain)) {
    // JSON would drop it without a word.
    if (typeof value === "function") throw new MidrunError("invalid_options", `${name} cannot be a function`);
  }
  return {
    ...plain,
    model: describeModel(model, lend),
    tools: Array.isArray(tools) ? tools.map((tool) => describeTool(tool, lend)) : tools,
  };
}

/**
 * @param {unknown} options
 * @param {string} what
 */
function checkObject(options, what) {
  if (typeof options !== "object" || options === null) {
    throw new MidrunError("invalid_options", `${what} must be an object`);
  }
}

module.exports = { checkObject, describeOptions, describeTool };
