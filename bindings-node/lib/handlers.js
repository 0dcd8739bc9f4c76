// Adapts handlers, commands and awaited listeners to what the core expects of a function.

/** @import { HostFunction } from "./bridge.js" */
/** @import { Hook } from "../index.js" */
const { checkFunction, isThenable, report, reportRejection } = require("./errors.js");

/**
 * @param {Hook} hook
 * @param {Function} handler
 * @returns {HostFunction}
 */
function hookFunction(hook, handler) {
  checkFunction(handler, "a handler");
  if (hook === "input") return (event) => synchronous(handler(event));
  if (hook === "session_start" || hook === "session_shutdown") {
    return async (event, invocation) => void (await handler(event, invocation.callContext()));
  }
  return (event, invocation) => handler(event, invocation.callContext());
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
