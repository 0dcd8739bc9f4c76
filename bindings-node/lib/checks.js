// Checks of what only JavaScript can see in an argument. The core checks all else.

const { MidrunError, messageOf } = require("./errors.js");
const { fieldsOf, tagOf } = require("./json.js");

/**
 * @param {unknown} value
 * @param {string} what
 * @returns {asserts value is Function}
 */
function checkFunction(value, what) {
  if (typeof value !== "function") throw new MidrunError("invalid_options", `${what} must be a function`);
}

/**
 * For a function that is called for its answer or its effect, where a generator's body would never run.
 * @param {unknown} value
 * @param {string} what
 * @returns {asserts value is Function}
 */
function checkHandler(value, what) {
  checkFunction(value, what);
  if (tagOf(value).endsWith("GeneratorFunction"))
    throw new MidrunError("invalid_options", `${what} cannot be a generator`);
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
 * The options as a plain object, which can be taken apart without losing any.
 * @template {object} T
 * @param {T | undefined} options
 * @returns {T}
 */
function readOptions(options = /** @type {T} */ ({}), what = "the options") {
  if (typeof options !== "object" || options === null || Array.isArray(options)) {
    throw new MidrunError("invalid_options", `${what} must be an object`);
  }
  try {
    return /** @type {T} */ (fieldsOf(options, what));
  } catch (cause) {
    throw new MidrunError("invalid_options", messageOf(cause), { cause });
  }
}

/**
 * As `readOptions`, for options that have only these names.
 * @template {object} T
 * @param {T | undefined} options
 * @param {readonly (keyof T)[]} names
 * @returns {T}
 */
function readOnly(options, names) {
  const fields = readOptions(options);
  const unknown = Object.keys(fields).find((name) => !names.includes(/** @type {keyof T} */ (name)));
  if (unknown !== undefined) throw new MidrunError("invalid_options", `unknown option \`${unknown}\``);
  return fields;
}

module.exports = { checkFunction, checkHandler, checkSignal, readOnly, readOptions };
