// Adapts handlers, commands and awaited listeners to what the core expects of a function.

/** @import { HostFunction } from "./bridge.js" */
/** @import { Hook } from "../index.js" */
const { inspect } = require("node:util");
const { checkFunction } = require("./checks.js");
const { isThenable, report, reportRejection } = require("./errors.js");
const { isPlain } = require("./json.js");

/**
 * @param {Hook} hook
 * @param {Function} handler
 * @returns {HostFunction}
 */
function hookFunction(hook, handler) {
  checkFunction(handler, "a handler");
  switch (hook) {
    case "input":
      return (event) => synchronous(handler(event));
    case "tool_call":
      return async (event, invocation) => verdict(await handler(event, invocation.callContext()));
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
  checkFunction(handler, "a command's handler");
  return (args) => reportRejection(handler(args));
}

/**
 * @param {Function} listener
 * @returns {HostFunction}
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
