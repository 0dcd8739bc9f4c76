import type { createUIMessageStreamResponse, ToolSet, wrapLanguageModel } from "ai";
import type { CustomModel, ErrorInfo, Session, SessionHandle, Tool } from "../index.js";

type CallOptions = Parameters<ReturnType<typeof wrapLanguageModel>["doStream"]>[0];

export type ModelSettings = Pick<CustomModel, "contextWindow" | "maxTokens" | "cost"> &
  Pick<
    CallOptions,
    | "maxOutputTokens"
    | "temperature"
    | "topP"
    | "topK"
    | "presencePenalty"
    | "frequencyPenalty"
    | "stopSequences"
    | "seed"
    | "headers"
    | "providerOptions"
    | "reasoning"
  >;

/** An AI SDK model as a session's `model`. `settings.reasoning` applies while the thinking level is `off`. */
export declare function fromLanguageModel(
  model: Parameters<typeof wrapLanguageModel>[0]["model"],
  settings?: ModelSettings,
): CustomModel;

/**
 * An AI SDK tool set as a session's `tools`. `toolsContext` has each tool's `context`, by the tool's name. If a tool's
 * JSON Schema is a promise then so is the result, and it must be awaited.
 */
export declare function fromTools(tools: ToolSet, options?: { toolsContext?: Record<string, unknown> }): Tool[];

export interface UIStreamOptions extends Omit<Parameters<typeof createUIMessageStreamResponse>[0], "stream"> {
  /** For `useChat`'s reconnection: replays the reply that is under way, or gives 204 if there is none. */
  resume?: boolean;
  /** Whether the client is sent the model's thinking. The default is true. */
  sendReasoning?: boolean;
  /** Words a run's failure for the client. The default is its message. */
  onError?: (error: ErrorInfo) => string;
}

/** The run that is under way, or else the next one, as the stream that `useChat` reads. It ends at the settlement. */
export declare function toUIMessageStreamResponse(session: Session, options?: UIStreamOptions): Response;
export declare function toUIMessageStreamResponse(
  handle: SessionHandle,
  options?: UIStreamOptions & { resume?: false },
): Response;
/** To reconnect, a handle must first be asked whether anything runs. */
export declare function toUIMessageStreamResponse(
  source: Session | SessionHandle,
  options?: UIStreamOptions,
): Response | Promise<Response>;
