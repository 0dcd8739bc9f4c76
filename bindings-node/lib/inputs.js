// What a session and a store's handle both take and give.

/** @import * as api from "../index.js" */
const { readOnly, readOptions } = require("./checks.js");
const { messageOf } = require("./errors.js");

const MESSAGE_OPTIONS = /** @type {const} */ (["images", "documents", "messageId"]);

/**
 * @param {string} message
 * @param {api.StreamingBehavior | api.SubmitOptions | undefined} options
 */
function promptInput(message, options) {
  if (typeof options === "string") return { message, streamingBehavior: options };
  return /** @type {api.UserInput} */ ({ message, ...readOnly(options, [...MESSAGE_OPTIONS, "streamingBehavior"]) });
}

/**
 * @param {string} message
 * @param {api.SteerOptions | undefined} options
 */
function steerInput(message, options) {
  return /** @type {api.UserInput} */ ({ message, ...readOnly(options, [...MESSAGE_OPTIONS, "now"]) });
}

/**
 * @param {string} message
 * @param {api.MessageOptions | undefined} options
 */
function followUpInput(message, options) {
  return /** @type {api.UserInput} */ ({ message, ...readOnly(options, MESSAGE_OPTIONS) });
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

module.exports = { callAnswer, followUpInput, promptInput, steerInput, withdrawn };
