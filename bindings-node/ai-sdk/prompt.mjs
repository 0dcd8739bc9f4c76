// midrun's messages as an AI SDK prompt.

/** @import { LanguageModelV4Message, SharedV4ProviderMetadata } from "@ai-sdk/provider" */
/** @import * as api from "../index.js" */

/** Tells a signature that holds provider metadata from one that another kind of model left. */
const MARK = "ai-sdk:";

/**
 * A part's metadata travels in its block's signature, and so is stored with the session.
 * @param {SharedV4ProviderMetadata | undefined} metadata
 */
export function toSignature(metadata) {
  return metadata && MARK + JSON.stringify(metadata);
}

/**
 * @param {api.ModelRequest} request
 * @param {{ provider: string, modelId: string }} model
 * @returns {LanguageModelV4Message[]}
 */
export function toPrompt({ systemPrompt, messages }, model) {
  /** @type {LanguageModelV4Message[]} */
  const prompt = systemPrompt ? [{ role: "system", content: systemPrompt }] : [];
  for (const message of messages) {
    if (message.role === "user") {
      prompt.push({ role: "user", content: message.content.map(toPart) });
    } else if (message.role === "assistant") {
      const isOwn = message.provider === model.provider && message.model === model.modelId;
      const textSignatures = [...(message.textSignatures ?? [])];
      const content = message.content.flatMap((block) => toAssistantPart(block, isOwn, textSignatures) ?? []);
      if (content.length > 0) prompt.push({ role: "assistant", content });
    } else if (message.role === "toolResult") {
      const last = prompt.at(-1);
      if (last?.role === "tool") last.content.push(toResult(message));
      else prompt.push({ role: "tool", content: [toResult(message)] });
    }
  }
  return prompt;
}

/** @param {api.Content} block */
function toPart(block) {
  if (block.type === "text") return /** @type {const} */ ({ type: "text", text: block.text });
  const named = block.type === "document" && block.name ? { filename: block.name } : {};
  return /** @type {const} */ ({
    type: "file",
    mediaType: block.mimeType,
    data: { type: "data", data: block.data },
    ...named,
  });
}

/**
 * @param {api.AssistantContent} block
 * @param {boolean} isOwn Only the model that wrote a reply can read its thinking and its metadata.
 * @param {string[]} textSignatures Those of the text blocks from this one on.
 * @returns {Extract<LanguageModelV4Message, { role: "assistant" }>["content"][number] | undefined}
 */
function toAssistantPart(block, isOwn, textSignatures) {
  /** @param {string | null | undefined} signature */
  const options = (signature) =>
    isOwn && signature?.startsWith(MARK) ? { providerOptions: JSON.parse(signature.slice(MARK.length)) } : {};
  switch (block.type) {
    case "text":
      return { type: "text", text: block.text, ...options(textSignatures.shift()) };
    case "thinking":
      return isOwn ? { type: "reasoning", text: block.thinking, ...options(block.thinkingSignature) } : undefined;
    case "toolCall": {
      const { id: toolCallId, name: toolName, arguments: input } = block;
      return { type: "tool-call", toolCallId, toolName, input, ...options(block.thoughtSignature) };
    }
  }
}

/**
 * @param {api.ToolResultMessage} result
 * @returns {import("@ai-sdk/provider").LanguageModelV4ToolResultPart}
 */
function toResult({ toolCallId, toolName, content, isError }) {
  const texts = content.flatMap((block) => (block.type === "text" ? [block.text] : []));
  const call = /** @type {const} */ ({ type: "tool-result", toolCallId, toolName });
  if (texts.length === content.length) {
    return { ...call, output: { type: isError ? "error-text" : "text", value: texts.join("\n") } };
  }
  // The SDK has no error that holds a file.
  const failure = isError ? [toPart({ type: "text", text: "The call failed." })] : [];
  return { ...call, output: { type: "content", value: [...failure, ...content.map(toPart)] } };
}
