/** @import { LanguageModelV4CallOptions } from "@ai-sdk/provider" */
/** @import { ModelRequest } from "../index.js" */
/** @import * as api from "./index.mjs" */
import { wrapLanguageModel } from "ai";
import { MidrunError } from "../index.mjs";
import { toPrompt } from "./prompt.mjs";
import { CUT_SHORT, errorDelta, Reply } from "./reply.mjs";
import { refuseUnknown } from "./unknown.mjs";

const CALL_SETTINGS = [
  ...["maxOutputTokens", "temperature", "topP", "topK", "presencePenalty", "frequencyPenalty", "stopSequences", "seed"],
  ...["headers", "providerOptions", "reasoning"],
];

/** @type {typeof api.fromLanguageModel} */
export function fromLanguageModel(given, { contextWindow, maxTokens, cost, ...settings } = {}) {
  refuseUnknown(settings, CALL_SETTINGS);
  if (typeof given?.doStream !== "function") {
    throw new MidrunError(
      "invalid_options",
      'fromLanguageModel takes a model, such as gateway("openai/gpt-6.2-sol") gives',
    );
  }
  // This lifts a model of an older specification to the current one.
  const model = wrapLanguageModel({ model: given, middleware: [] });
  if (model.specificationVersion !== "v4") {
    throw new MidrunError("invalid_options", "fromLanguageModel needs version 7 of the package `ai`");
  }
  const callSettings = { ...(maxTokens && { maxOutputTokens: maxTokens }), ...settings };
  return {
    id: model.modelId,
    provider: model.provider,
    contextWindow,
    cost,
    maxTokens: callSettings.maxOutputTokens,
    async *stream(request, { signal: abortSignal }) {
      const { thinkingLevel } = request;
      const reasoning = thinkingLevel === "off" ? (settings.reasoning ?? "none") : thinkingLevel;
      const options = { ...callSettings, ...toolOptions(request), prompt: toPrompt(request, model), reasoning };
      const reply = new Reply();
      try {
        for await (const part of (await model.doStream({ ...options, abortSignal })).stream) {
          for (const delta of reply.read(part)) yield delta;
        }
        if (!reply.isFinished) yield CUT_SHORT;
      } catch (error) {
        yield errorDelta(error);
      }
    },
  };
}

/**
 * @param {ModelRequest} request
 * @returns {Pick<LanguageModelV4CallOptions, "tools" | "toolChoice">}
 */
function toolOptions({ tools, toolChoice }) {
  if (tools.length === 0) return {};
  return {
    tools: tools.map(({ name, description, parameters }) => {
      return { type: "function", name, description, inputSchema: /** @type {object} */ (parameters) };
    }),
    toolChoice: typeof toolChoice === "string" ? { type: toolChoice } : { type: "tool", toolName: toolChoice.name },
  };
}
