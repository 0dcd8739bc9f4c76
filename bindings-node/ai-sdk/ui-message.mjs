// A session's events as the chunks of one assistant message: a step for each reply, with the steers between them.

/** @import { UIMessageChunk } from "ai" */
/** @import * as api from "../index.js" */
/** @import { UIStreamOptions } from "./index.mjs" */
import { UICalls } from "./ui-calls.mjs";
import { UISteps } from "./ui-steps.mjs";

/** @typedef {Partial<Extract<api.Event, { type: "agent_settled" }>>} Ending */

export class UIMessage {
  #options;
  #calls = new UICalls();
  #steps;
  /** @type {UIMessageChunk[]} */
  #chunks = [];
  /** Until the work shows whether it answers a new prompt or goes on with the client's last message, chunks wait. */
  #hasBegun = false;
  /** @type {api.Snapshot | undefined} The first. */
  #before;
  /** @type {Set<unknown>} The ids of the messages that need no more chunks. */
  #seen = new Set();
  /** @type {string | undefined} */
  #firstUserId;
  #wasCut = false;
  hasEnded = false;

  /** @param {{ resume: boolean, sendReasoning: boolean, onError: UIStreamOptions["onError"] }} options */
  constructor(options) {
    this.#options = options;
    this.#steps = new UISteps(this.#calls, options.sendReasoning);
  }

  /** @param {api.Event} event */
  read(event) {
    this.#translate(event);
    return this.#hasBegun ? this.#chunks.splice(0) : [];
  }

  /** @param {Ending} ending */
  end(ending) {
    this.#finish(ending);
    return this.#chunks.splice(0);
  }

  /** @param {{ pendingCalls: api.PendingCall[] }} settlement */
  mayHaveAnswersToCome({ pendingCalls }) {
    return pendingCalls.some(({ toolCallId }) =>
      this.#before?.pendingCalls.some((call) => call.toolCallId === toolCallId),
    );
  }

  /** @param {api.Event} event */
  #translate(event) {
    switch (event.type) {
      case "snapshot":
        return this.#catchUp(event);
      case "message_start":
        return event.message.role === "assistant" && this.#startReply({ ...event.message, content: [] });
      case "message_update":
        return this.#add(this.#steps.stream(event.assistantMessageEvent));
      case "message_end":
        return this.#endMessage(event.message);
      case "tool_call_waiting":
        return this.#add(this.#calls.wait(event));
      case "tool_call_resolved":
        return this.#add(this.#calls.resolve(event.toolCallId));
      case "tool_execution_update":
        this.#begin();
        return this.#add(this.#calls.update(event.toolCallId, event.partialResult));
      case "tool_execution_end": {
        if (event.waiting) return;
        const hasRun = event.durationMs != null;
        if (hasRun) this.#begin();
        return this.#add(this.#calls.end(event.toolCallId, { ...event.result, isError: event.isError }, hasRun));
      }
      case "agent_settled":
        return this.#finish(event);
    }
  }

  /** @param {UIMessageChunk[]} chunks */
  #add(chunks) {
    this.#chunks.push(...chunks);
  }

  /** @param {string} [messageId] Without one, the client goes on with its last message. */
  #begin(messageId) {
    if (!this.#hasBegun) this.#chunks.unshift(messageId ? { type: "start", messageId } : { type: "start" });
    this.#hasBegun = true;
  }

  /**
   * The first snapshot gives what the run has done so far. A later one, what was missed while the session moved.
   * @param {api.Snapshot} snapshot
   */
  #catchUp(snapshot) {
    const { messages, partial, pendingCalls, isStreaming } = snapshot;
    const isFirst = !this.#before;
    if (isFirst) this.#join(snapshot);
    const missed = messages.slice(messages.findLastIndex(({ id }) => this.#seen.has(id)) + 1);
    for (const message of missed) {
      if (message.role === "assistant") this.#startReply(message);
      else this.#add(this.#calls.replay(message));
      this.#endMessage(message);
    }
    if (partial?.role === "assistant") this.#startReply(partial);
    for (const { contentIndex, text: delta } of snapshot.partialArguments) {
      this.#add(this.#steps.stream({ type: "toolcall_delta", contentIndex, delta }));
    }
    for (const call of pendingCalls) this.#add(this.#calls.wait(call));
    if (!isFirst && !isStreaming && (this.#hasBegun || missed.length > 0)) this.#finish(settlementIn(snapshot));
  }

  /** @param {api.Snapshot} snapshot */
  #join(snapshot) {
    this.#before = snapshot;
    const { messages, runStart, pendingCalls, isStreaming } = snapshot;
    let start = runStart ?? messages.length;
    // A client that reconnects builds its message anew, so work that went on after an approval needs its beginning.
    if (this.#options.resume && messages[start]?.role !== "user") start = promptBefore(messages, start);
    const earlier = messages.slice(0, start);
    this.#seen = new Set(earlier.map(({ id }) => id));
    const reply = earlier.findLast(({ role }) => role !== "toolResult");
    if (!this.#options.resume) this.#calls.inherit(reply, isStreaming ? [] : pendingCalls);
  }

  /** @param {api.AssistantMessage} reply */
  #startReply(reply) {
    this.#begin();
    this.#add(this.#steps.start(reply));
  }

  /** @param {api.Message} message */
  #endMessage(message) {
    this.#seen.add(message.id);
    if (message.role === "user") this.#enterUserMessage(message);
    if (message.role !== "assistant") return;
    this.#add(this.#steps.endReply(message));
    this.#wasCut = message.stopReason === "length";
  }

  /** @param {api.UserMessage} message */
  #enterUserMessage(message) {
    const id = message.id ?? "";
    this.#firstUserId ??= id;
    const { steeringIds = [], followUpIds = [] } = this.#before?.queue ?? {};
    if (this.#hasBegun || steeringIds.includes(id) || followUpIds.includes(id)) {
      this.#add(this.#steps.close());
      return this.#add([{ type: "steering-message", id, parts: message.content.map(toUIPart) }]);
    }
    // The client has the prompt already, and the calls that it has refused belong to an earlier message.
    this.#chunks = this.#chunks.filter(({ type }) => type === "steering-message");
    this.#calls.forget();
    this.#begin(`${this.#firstUserId}-reply`);
  }

  /** @param {Ending} ending */
  #finish({ aborted, error, pendingCalls = [] }) {
    this.#begin();
    this.hasEnded = true;
    this.#add(this.#steps.close(true));
    if (aborted) return this.#add([{ type: "abort" }]);
    if (error) this.#add([{ type: "error", errorText: this.#options.onError?.(error) ?? error.message }]);
    const finishReason = error ? "error" : pendingCalls.length > 0 ? "tool-calls" : this.#wasCut ? "length" : "stop";
    this.#add([{ type: "finish", finishReason }]);
  }
}

/**
 * The index of the prompt that the work at `index` answers. A message that follows a tool's result is a steer.
 * @param {api.Message[]} messages
 * @param {number} index
 */
function promptBefore(messages, index) {
  const isPrompt = (/** @type {api.Message} */ message, /** @type {number} */ at) => {
    const before = messages[at - 1];
    const endsWork = !before || (before.role === "assistant" ? !before.cutBySteer : before.role.endsWith("Summary"));
    return at < index && message.role === "user" && endsWork;
  };
  return Math.max(0, messages.findLastIndex(isPrompt));
}

/**
 * How a run ended whose settlement was missed.
 * @param {api.Snapshot} snapshot
 */
function settlementIn({ messages, pendingCalls }) {
  const last = messages.findLast((message) => message.role === "assistant");
  const error = last?.stopReason === "error" ? { code: "provider", message: last.errorMessage ?? "" } : undefined;
  return {
    aborted: last?.stopReason === "aborted",
    error: /** @type {api.ErrorInfo | undefined} */ (error),
    pendingCalls,
  };
}

/** @param {api.Content} block */
function toUIPart(block) {
  if (block.type === "text") return /** @type {const} */ ({ type: "text", text: block.text });
  const named = block.type === "document" && block.name ? { filename: block.name } : {};
  const url = `data:${block.mimeType};base64,${block.data}`;
  return /** @type {const} */ ({ type: "file", mediaType: block.mimeType, url, ...named });
}
