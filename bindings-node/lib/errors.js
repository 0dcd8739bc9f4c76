/** @import * as api from "../index.js" */
const { inspect } = require("node:util");

/** @implements {api.MidrunError} */
class MidrunError extends Error {
  /** @param {ConstructorParameters<typeof api.MidrunError>} parts */
  constructor(...[code, message, options]) {
    super(message, options);
    this.code = code;
    if (options?.outcome) this.outcome = options.outcome;
    if (options?.requestId) this.requestId = options.requestId;
  }
}
MidrunError.prototype.name = "MidrunError";

/**
 * @param {api.ErrorInfo} info
 * @param {{ cause: unknown } | undefined} [blamed]
 */
function errorFrom({ code, message, outcome, requestId }, blamed) {
  return new MidrunError(code, message, { outcome, requestId, ...blamed });
}

/**
 * The bare message of whatever was thrown.
 * @param {unknown} thrown
 * @returns {string}
 */
function messageOf(thrown) {
  const message = typeof thrown === "string" ? thrown : Object(thrown).message;
  return typeof message === "string" ? message : inspect(thrown);
}

/**
 * Reports a throw that has no caller to go to. An uncaught exception would end the process, and the run with it.
 * @param {unknown} thrown
 */
function report(thrown) {
  const warning = new Error(`a listener or command threw: ${messageOf(thrown)}`, { cause: thrown });
  process.emitWarning(Object.assign(warning, { name: "MidrunWarning", detail: inspect(thrown) }));
}

/**
 * For the result of a function that nobody awaits.
 * @param {unknown} result
 */
function reportRejection(result) {
  if (isThenable(result)) result.then(undefined, report);
}

/**
 * @param {any} value
 * @returns {value is PromiseLike<unknown>}
 */
function isThenable(value) {
  return typeof value?.then === "function";
}

module.exports = { errorFrom, isThenable, MidrunError, messageOf, report, reportRejection };
