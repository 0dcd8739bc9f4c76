// An AI SDK model's stream as midrun's deltas.

/** @import { LanguageModelV4StreamPart, SharedV4ProviderMetadata } from "@ai-sdk/provider" */
/** @import { ModelDelta } from "../index.js" */
import { isDeepStrictEqual } from "node:util";
import { toSignature } from "./prompt.mjs";

/** @typedef {{ id: string, kind: "text" | "thinking", hasText?: boolean, metadata: SharedV4ProviderMetadata | undefined }} Block */

export class Reply {
  /** @type {Block | undefined} The SDK's blocks may overlap, but midrun has only one open at a time. */
  #open;
  /** @type {Map<string, { index: number, text: string, metadata: SharedV4ProviderMetadata | undefined }>} */
  #calls = new Map();
  #callCount = 0;
  isFinished = false;

  /**
   * @param {LanguageModelV4StreamPart} part
   * @returns {(string | ModelDelta)[]}
   */
  read(part) {
    switch (part.type) {
      case "text-start":
        return this.#enter(part, "text");
      case "text-delta": {
        const closing = this.#enter(part, "text");
        if (this.#open && part.delta) this.#open.hasText = true;
        return [...closing, part.delta];
      }
      case "reasoning-start":
        return this.#enter(part, "thinking");
      case "reasoning-delta":
        return [...this.#enter(part, "thinking"), { type: "thinking", text: part.delta }];
      case "text-end":
        return this.#isOpen(part.id, "text") ? [...this.#enter(part, "text"), ...this.#close()] : [];
      case "reasoning-end": {
        const hasNews = this.#isOpen(part.id, "thinking") || part.providerMetadata;
        return hasNews ? [...this.#enter(part, "thinking"), ...this.#close()] : [];
      }
      case "tool-input-start":
        return part.providerExecuted ? [] : this.#openCall(part.id, part.toolName, part.providerMetadata);
      case "tool-input-delta": {
        const call = this.#calls.get(part.id);
        if (!call) return [];
        call.text += part.delta;
        return [{ type: "toolCall", index: call.index, arguments: part.delta }];
      }
      case "tool-call":
        return part.providerExecuted ? [] : this.#endCall(part);
      case "file":
        return [{ type: "error", message: `the model made a file (${part.mediaType}), which a reply cannot hold` }];
      case "error":
        return [errorDelta(part.error)];
      case "finish":
        this.isFinished = true;
        return [...this.#close(), usageDelta(part.usage), endDelta(part.finishReason)];
      default:
        return [];
    }
  }

  /**
   * @param {string} id
   * @param {Block["kind"]} kind
   */
  #isOpen(id, kind) {
    return this.#open?.id === id && this.#open.kind === kind;
  }

  /**
   * @param {{ id: string, providerMetadata?: SharedV4ProviderMetadata }} part
   * @param {Block["kind"]} kind
   */
  #enter({ id, providerMetadata }, kind) {
    const closing = this.#isOpen(id, kind) ? [] : this.#close();
    this.#open ??= { id, kind, metadata: undefined };
    // As in the SDK, a block's latest metadata replaces its earlier.
    if (providerMetadata) this.#open.metadata = providerMetadata;
    return closing;
  }

  /** @returns {ModelDelta[]} */
  #close() {
    const block = this.#open;
    this.#open = undefined;
    if (!block) return [];
    const signature = toSignature(block.metadata);
    if (signature && block.kind === "thinking") return [{ type: "signature", signature }];
    // Text that is empty makes no block, and its signature would go to the block before.
    return [signature && block.hasText ? { type: "textSignature", signature } : { type: "endBlock" }];
  }

  /**
   * @param {string} id
   * @param {string} name
   * @param {SharedV4ProviderMetadata} [metadata]
   * @returns {ModelDelta[]}
   */
  #openCall(id, name, metadata) {
    const index = this.#callCount++;
    this.#calls.set(id, { index, text: "", metadata });
    return [...this.#close(), { type: "toolCall", index, id, name }];
  }

  /**
   * @param {Extract<LanguageModelV4StreamPart, { type: "tool-call" }>} part It has the whole input again.
   * @returns {ModelDelta[]}
   */
  #endCall({ toolCallId, toolName, input, providerMetadata }) {
    const opening = this.#calls.has(toolCallId) ? [] : this.#openCall(toolCallId, toolName);
    const { index, text = "", metadata } = this.#calls.get(toolCallId) ?? {};
    this.#calls.delete(toolCallId);
    const goesOn = input.startsWith(text);
    if (!goesOn && !isSameJson(text, input)) {
      return [{ type: "error", message: `the model streamed other arguments for ${toolName} than it ended with` }];
    }
    const signature = toSignature(providerMetadata ?? metadata);
    return [...opening, { type: "toolCall", index, arguments: goesOn ? input.slice(text.length) : "", signature }];
  }
}

/**
 * @param {string} one
 * @param {string} other
 */
function isSameJson(one, other) {
  try {
    return isDeepStrictEqual(JSON.parse(one), JSON.parse(other));
  } catch {
    return false;
  }
}

/**
 * @param {import("@ai-sdk/provider").LanguageModelV4Usage} usage
 * @returns {ModelDelta}
 */
function usageDelta({ inputTokens: { total = 0, noCache, cacheRead = 0, cacheWrite = 0 }, outputTokens }) {
  const input = noCache ?? Math.max(0, total - cacheRead - cacheWrite);
  return { type: "usage", input, output: outputTokens.total, cacheRead, cacheWrite };
}

/**
 * @param {import("@ai-sdk/provider").LanguageModelV4FinishReason} reason
 * @returns {ModelDelta}
 */
function endDelta({ unified, raw }) {
  if (unified === "stop" || unified === "length") return { type: "stop", reason: unified };
  if (unified === "tool-calls") return { type: "stop", reason: "toolUse" };
  if (unified === "content-filter") return { type: "stop", reason: "refused" };
  // Providers say `other`, with no word of their own, for a stream that broke off.
  if (raw === undefined && unified === "other") return CUT_SHORT;
  return { type: "error", message: `the reply ended with ${raw ?? unified}`, retryable: unified === "interrupted" };
}

/** @type {ModelDelta} */
export const CUT_SHORT = { type: "error", message: "the stream ended before the reply did", retryable: true };

/**
 * midrun retries an error that is yielded, and never one that is thrown.
 * @param {any} cause
 * @returns {ModelDelta}
 */
export function errorDelta(cause) {
  const message =
    typeof cause === "string" ? cause : (cause?.message ?? cause?.error?.message ?? JSON.stringify(cause));
  const status = Number.isInteger(cause?.statusCode) && cause.statusCode >= 400 ? cause.statusCode : undefined;
  // With a status midrun knows better, as the SDK would retry an account that is empty.
  const retryable = status === undefined && typeof cause?.isRetryable === "boolean" ? cause.isRetryable : undefined;
  return { type: "error", message: String(message), status, retryable, cause };
}
