// The steps of a UI message: one for each reply, with its text, its reasoning and its calls' input.

/** @import { UIMessageChunk } from "ai" */
/** @import * as api from "../index.js" */
/** @import { UICalls } from "./ui-calls.mjs" */

/** @type {api.ToolOutput} */
const NEVER_RAN = { content: [{ type: "text", text: "The call never ran." }], isError: true };

export class UISteps {
  #calls;
  #sendReasoning;
  /** @type {"none" | "unfinished" | "done"} The reply of the open step. One that failed stays unfinished. */
  #reply = "none";
  #replyCount = 0;
  /** @type {Map<number, { kind: "text" | "reasoning" | "call", id: string }>} The reply's open blocks, by index. */
  #blocks = new Map();

  /**
   * @param {UICalls} calls
   * @param {boolean} sendReasoning
   */
  constructor(calls, sendReasoning) {
    this.#calls = calls;
    this.#sendReasoning = sendReasoning;
  }

  /**
   * A reply that is asked for again takes the place of the one that failed.
   * @param {api.AssistantMessage} reply As far as it has come.
   */
  start({ content }) {
    /** @type {UIMessageChunk[]} */
    const chunks = this.#reply === "unfinished" ? this.#reset() : [...this.close(), { type: "start-step" }];
    this.#reply = "unfinished";
    this.#replyCount++;
    for (const [contentIndex, block] of content.entries()) {
      if (block.type === "text") chunks.push(...this.#write("text", contentIndex, block.text));
      else if (block.type === "thinking") chunks.push(...this.#write("reasoning", contentIndex, block.thinking));
      else chunks.push(...this.stream({ type: "toolcall_start", contentIndex, id: block.id, toolName: block.name }));
      if (block.type !== "toolCall" && contentIndex < content.length - 1) chunks.push(...this.#end(contentIndex));
    }
    return chunks;
  }

  /**
   * @param {api.AssistantMessageEvent} update
   * @returns {UIMessageChunk[]}
   */
  stream(update) {
    const { contentIndex } = update;
    switch (update.type) {
      case "text_delta":
        return this.#write("text", contentIndex, update.delta);
      case "thinking_delta":
        return this.#write("reasoning", contentIndex, update.delta);
      case "text_end":
      case "thinking_end":
        return this.#end(contentIndex);
      case "toolcall_start":
        this.#blocks.set(contentIndex, { kind: "call", id: update.id });
        return this.#calls.start(update.id, update.toolName);
      case "toolcall_delta": {
        const toolCallId = this.#blocks.get(contentIndex)?.id;
        return toolCallId ? [{ type: "tool-input-delta", toolCallId, inputTextDelta: update.delta }] : [];
      }
      default:
        return [];
    }
  }

  /**
   * @param {api.AssistantMessage} reply
   * @returns {UIMessageChunk[]}
   */
  endReply({ content, stopReason }) {
    if (stopReason !== "error") this.#reply = "done";
    if (stopReason === "error" || stopReason === "aborted") return this.#endAll();
    // A client runs its own tools as soon as it has their input, so only a reply that has ended well gives it that.
    const inputs = content.flatMap((block, index) => {
      if (block.type !== "toolCall") return [];
      this.#blocks.delete(index);
      return this.#calls.show(block.id, block.name, block.arguments);
    });
    return [...this.#endAll(), ...inputs];
  }

  /**
   * Ends the open step, before a steer or at the end.
   * @param {boolean} [keepsFailure] Whether what an unfinished reply has said stays with the client.
   * @returns {UIMessageChunk[]}
   */
  close(keepsFailure = false) {
    if (this.#reply === "none") return [];
    const chunks = this.#reply === "unfinished" && !keepsFailure ? this.#reset() : this.#endAll();
    this.#reply = "none";
    return [...chunks, { type: "finish-step" }];
  }

  /** @returns {UIMessageChunk[]} */
  #reset() {
    // Only so that the calls are forgotten: the client drops their parts.
    this.#endAll();
    return [{ type: "reset-step" }];
  }

  /**
   * @param {"text" | "reasoning"} kind
   * @param {number} index
   * @param {string} delta
   * @returns {UIMessageChunk[]}
   */
  #write(kind, index, delta) {
    if (!delta || (kind === "reasoning" && !this.#sendReasoning)) return [];
    const id = `${this.#replyCount}.${index}`;
    /** @type {UIMessageChunk} */
    const chunk = { type: `${kind}-delta`, id, delta };
    if (this.#blocks.has(index)) return [chunk];
    this.#blocks.set(index, { kind, id });
    return [{ type: `${kind}-start`, id }, chunk];
  }

  /**
   * @param {number} index
   * @returns {UIMessageChunk[]}
   */
  #end(index) {
    const block = this.#blocks.get(index);
    if (!block) return [];
    this.#blocks.delete(index);
    return block.kind === "call"
      ? this.#calls.end(block.id, NEVER_RAN, false)
      : [{ type: `${block.kind}-end`, id: block.id }];
  }

  #endAll() {
    return [...this.#blocks.keys()].flatMap((index) => this.#end(index));
  }
}
