// The tool parts of a UI message. The client fails on a chunk for a call that it has not been shown.

/** @import { UIMessageChunk } from "ai" */
/** @import * as api from "../index.js" */
import { isDeepStrictEqual } from "node:util";

/** @typedef {{ input?: unknown, asksApproval?: boolean, isChilds?: boolean }} Call */

export class UICalls {
  /** @type {Map<string, Call>} Those that the client has, and that have no result yet. */
  #open = new Map();

  /**
   * Takes on the calls that an earlier response left with the client.
   * @param {api.Message | undefined} reply
   * @param {api.PendingCall[]} pendingCalls
   */
  inherit(reply, pendingCalls) {
    for (const block of reply?.role === "assistant" ? reply.content : []) {
      if (block.type === "toolCall") this.#open.set(block.id, { input: block.arguments });
    }
    for (const call of pendingCalls) this.wait(call);
  }

  forget() {
    this.#open.clear();
  }

  /**
   * @param {string} toolCallId
   * @param {string} toolName
   * @returns {UIMessageChunk[]}
   */
  start(toolCallId, toolName) {
    this.#open.set(toolCallId, {});
    return [{ type: "tool-input-start", toolCallId, toolName }];
  }

  /**
   * @param {string} toolCallId
   * @param {string} toolName
   * @param {unknown} input
   * @returns {UIMessageChunk[]}
   */
  show(toolCallId, toolName, input) {
    if (isDeepStrictEqual(this.#open.get(toolCallId)?.input, input)) return [];
    this.#open.set(toolCallId, { input });
    return [{ type: "tool-input-available", toolCallId, toolName, input }];
  }

  /**
   * @param {api.PendingCall} call
   * @returns {UIMessageChunk[]}
   */
  wait({ toolCallId, toolName, input, kind, agentId }) {
    const known = this.#open.get(toolCallId);
    if (known?.asksApproval) return [];
    // A person approves the values that the tool will get. But a client runs its own tool each time that it is shown.
    const chunks = known && kind === "result" ? [] : this.show(toolCallId, toolName, input);
    this.#open.set(toolCallId, { input, asksApproval: kind === "approval", isChilds: agentId != null });
    return kind === "approval"
      ? [...chunks, { type: "tool-approval-request", approvalId: toolCallId, toolCallId }]
      : chunks;
  }

  /**
   * A child's call has no other end among its parent's events.
   * @param {string} toolCallId
   * @returns {UIMessageChunk[]}
   */
  resolve(toolCallId) {
    if (!this.#open.get(toolCallId)?.isChilds) return [];
    this.#open.delete(toolCallId);
    return [{ type: "tool-output-available", toolCallId, output: "Passed on to the agent." }];
  }

  /**
   * @param {string} toolCallId
   * @param {api.ToolOutput} partial
   * @returns {UIMessageChunk[]}
   */
  update(toolCallId, partial) {
    if (!this.#open.has(toolCallId)) return [];
    const output = outputOf(partial);
    return [
      ...this.#answer(toolCallId, true),
      { type: "tool-output-available", toolCallId, output, preliminary: true },
    ];
  }

  /**
   * @param {string} toolCallId
   * @param {api.ToolOutput} result
   * @param {boolean} hasRun
   * @returns {UIMessageChunk[]}
   */
  end(toolCallId, result, hasRun) {
    const call = this.#open.get(toolCallId);
    if (!call) return [];
    const isDenied = call.asksApproval && result.isError && !hasRun;
    const answer = this.#answer(toolCallId, !isDenied);
    this.#open.delete(toolCallId);
    if (isDenied) return [...answer, { type: "tool-output-denied", toolCallId }];
    if (result.isError) return [...answer, { type: "tool-output-error", toolCallId, errorText: textOf(result) }];
    return [...answer, { type: "tool-output-available", toolCallId, output: outputOf(result) }];
  }

  /**
   * Ends a call by the message that has its result. That of a detached call is a notice, which has it in a fence.
   * @param {api.Message} message
   * @returns {UIMessageChunk[]}
   */
  replay(message) {
    if (message.role === "toolResult" && !isDeepStrictEqual(message.details, { detached: true })) {
      return this.end(message.toolCallId, message, true);
    }
    if (message.role !== "custom" || message.customType !== "tool_result") return [];
    const { toolCallId, isError, details } = Object(message.details);
    const text = textOf(message).match(/<(tool-output-\S+)>\n(.*)\n<\/\1>$/s)?.[2] ?? "";
    return this.end(
      toolCallId,
      { content: [{ type: "text", text }, ...message.content.slice(1)], isError, details },
      true,
    );
  }

  /**
   * The answer may have come from elsewhere than this client.
   * @param {string} approvalId
   * @param {boolean} approved
   * @returns {UIMessageChunk[]}
   */
  #answer(approvalId, approved) {
    const call = this.#open.get(approvalId);
    if (!call?.asksApproval) return [];
    call.asksApproval = false;
    return [{ type: "tool-approval-response", approvalId, approved }];
  }
}

/** @param {api.ToolOutput} result */
function textOf({ content }) {
  return content.flatMap((block) => (block.type === "text" ? [block.text] : [])).join("\n");
}

/**
 * What the tool returned, as near as its result tells. Other `details` are the server's, and stay there.
 * @param {api.ToolOutput} result
 */
function outputOf(result) {
  const details = Object(result.details);
  if ("uiOutput" in details) return details.uiOutput;
  if (result.content.some((block) => block.type !== "text")) return result.content;
  const text = textOf(result);
  try {
    return /^[[{]/.test(text) ? JSON.parse(text) : text;
  } catch {
    return text;
  }
}
