// What a session and a store's handle both take and give.

/** @import * as api from "../index.js" */
const { readOnly, readOptions } = require("./checks.js");
const { messageOf } = require("./errors.js");

/**
 * @param {string} message
 * @param {(api.SubmitOptions & api.SteerOptions) | undefined} options
 * @param {("streamingBehavior" | "now")[]} others The options that it may have beside those of every message.
 */
function userInput(message, options, ...others) {
  const fields = readOnly(options, ["images", "documents", "messageId", ...others]);
  return /** @type {api.UserInput} */ ({ message, ...fields });
}

/**
 * @param {string} message
 * @param {api.StreamingBehavior | api.SubmitOptions | undefined} options
 */
function promptInput(message, options) {
  if (typeof options === "string") return { message, streamingBehavior: options };
  return userInput(message, options, "streamingBehavior");
}

/**
 * @param {api.CallAnswer} given
 * @returns {import("../types/wire.js").CallAnswer}
 */
function callAnswer(given) {
  if (typeof given !== "object" || given === null) return given;
  /** @type {Record<string, unknown>} */
  const answer = { ...readOptions(given, "the answer") };
  // A tool may return nothing, which JSON would take for no answer.
  if ("result" in answer && Object.keys(answer).length === 1) answer.result ??= null;
  if (answer.error instanceof Error) answer.error = messageOf(answer.error);
  return answer;
}

/**
 * @param {{ text: string, images?: api.Content[], documents?: api.Content[] }} message
 * @returns {api.Withdrawn}
 */
function withdrawn({ text, images, documents }) {
  return /** @type {api.Withdrawn} */ (images || documents ? Object.assign(text, { images, documents }) : text);
}

module.exports = { callAnswer, promptInput, userInput, withdrawn };
