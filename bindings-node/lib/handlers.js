// Adapts handlers, commands and awaited listeners to what the core expects of a function.

/** @import { HostFunction } from "./bridge.js" */
/** @import { Lend } from "./handle.js" */
/** @import { Hook } from "../index.js" */
const { inspect } = require("node:util");
const { checkHandler } = require("./checks.js");
const { isThenable, report, reportRejection } = require("./errors.js");
const { fieldsOf, isPlain } = require("./json.js");
const { describeModel } = require("./models.js");

/**
 * @param {Hook} hook
 * @param {Function} handler
 * @param {Lend} lend
 * @returns {HostFunction}
 */
function hookFunction(hook, handler, lend) {
  checkHandler(handler, "a handler");
  switch (hook) {
    case "input":
      return (event) => synchronous(handler(event));
    case "tool_call":
      return async (event, invocation) => verdict(await handler(event, invocation.callContext()));
    case "before_request":
      return requestShaper(handler, lend);
    case "session_start":
    case "session_shutdown":
      return async (event, invocation) => void (await handler(event, invocation.callContext()));
    default:
      return (event, invocation) => handler(event, invocation.callContext());
  }
}

/**
 * The core reads verdicts, but as JSON an empty `Map` or an instance with private fields would pass for one that allows.
 * @param {unknown} answer
 */
function verdict(answer) {
  if (Object(answer) !== answer || isPlain(answer)) return answer;
  throw new TypeError(`a verdict must be a plain object such as {block: true}, not ${inspect(answer, { depth: -1 })}`);
}

/**
 * Its answer may have a model of any kind.
 * @param {Function} handler
 * @param {Lend} lend
 * @returns {HostFunction}
 */
function requestShaper(handler, lend) {
  /** The core finds a script by its number, so it must not be collected before the answer is read. */
  const kept = { model: undefined };
  return async (event, invocation) => {
    const answer = await handler(event, invocation.callContext());
    if (typeof answer !== "object" || answer === null || Array.isArray(answer)) return answer;
    const fields = fieldsOf(answer, "the answer");
    kept.model = fields.model;
    return { ...fields, model: describeModel(kept.model, lend) };
  };
}

/** @param {unknown} answer */
function synchronous(answer) {
  if (!isThenable(answer)) return answer;
  reportRejection(answer);
  throw new Error("it returned a promise, and must be synchronous");
}

/**
 * @param {(args: string) => unknown} handler
 * @returns {HostFunction}
 */
function commandFunction(handler) {
  checkHandler(handler, "a command's handler");
  return (args) => reportRejection(handler(args));
}

/**
 * @param {Function} listener
 * @returns {(event: unknown) => Promise<void>}
 */
function awaitedListener(listener) {
  return async (event) => {
    try {
      await listener(event);
    } catch (error) {
      report(error);
    }
  };
}

module.exports = { awaitedListener, commandFunction, hookFunction };
