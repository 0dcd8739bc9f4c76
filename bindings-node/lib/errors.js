/** @import * as api from "../index.js" */
const { inspect } = require("node:util");

/** @implements {api.MidrunError} */
class MidrunError extends Error {
  /** @param {ConstructorParameters<typeof api.MidrunError>} parts */
  constructor(...[code, message, options]) {
    super(message, options);
    this.code = code;
    if (options?.outcome) this.outcome = options.outcome;
  }
}
MidrunError.prototype.name = "MidrunError";

/** @param {api.ErrorInfo} info */
function errorFrom({ code, message, outcome }) {
  return new MidrunError(code, message, { outcome });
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

/**
 * @param {unknown} value
 * @param {string} what
 */
function checkFunction(value, what) {
  if (typeof value !== "function") throw new MidrunError("invalid_options", `${what} must be a function`);
}

/** @param {AbortSignal | undefined} signal */
function checkSignal(signal) {
  if (signal == null) return;
  if (typeof signal.addEventListener !== "function") {
    throw new MidrunError("invalid_options", "signal must be an AbortSignal");
  }
  if (signal.aborted) throw new MidrunError("aborted", "the signal was already aborted", { cause: signal.reason });
}

/**
 * For the options that this package reads itself. The core checks all others.
 * @param {object} leftOver
 */
function refuseUnknown(leftOver) {
  const [name] = Object.keys(leftOver);
  if (name !== undefined) throw new MidrunError("invalid_options", `unknown option \`${name}\``);
}

module.exports = {
  checkFunction,
  checkSignal,
  errorFrom,
  isThenable,
  MidrunError,
  messageOf,
  refuseUnknown,
  report,
  reportRejection,
};
