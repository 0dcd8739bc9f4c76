/** @import { UIMessageChunk } from "ai" */
/** @import { Event, SessionHandle } from "../index.js" */
/** @import { UIStreamOptions } from "./index.mjs" */
import { createUIMessageStreamResponse } from "ai";
import { MidrunError, Session } from "../index.mjs";
import { UIMessage } from "./ui-message.mjs";
import { refuseUnknown } from "./unknown.mjs";

/** @typedef {Session | SessionHandle} Source */

/**
 * @param {Source} source
 * @param {UIStreamOptions} options
 */
export function toUIMessageStreamResponse(source, { resume = false, sendReasoning = true, onError, ...init } = {}) {
  refuseUnknown(init, ["status", "statusText", "headers", "keepAliveMs", "consumeSseStream"]);
  if (typeof source?.events !== "function") {
    throw new MidrunError("invalid_options", "toUIMessageStreamResponse takes a session, or a store's handle");
  }
  const isLive = source instanceof Session;
  const events = isLive ? source.events({ snapshot: true }) : source.events();
  const first = events.next();
  // The stream reports its failure, unless nobody reads that.
  first.catch(() => {});
  const respond = (/** @type {boolean} */ hasStream) => {
    if (!hasStream) {
      events.return?.();
      return new Response(null, { status: 204, headers: init.headers ?? {} });
    }
    const message = new UIMessage({ resume, sendReasoning, onError });
    return createUIMessageStreamResponse({ ...init, stream: toStream(source, events, first, message) });
  };
  if (!resume) return respond(true);
  return isLive ? respond(source.state.isStreaming) : first.then(({ value }) => respond(value?.isStreaming));
}

/**
 * A client that goes away ends the stream, and leaves the run alone.
 * @param {Source} source
 * @param {AsyncIterator<Event>} events
 * @param {Promise<IteratorResult<Event>> | undefined} first
 * @param {UIMessage} message
 * @returns {ReadableStream<UIMessageChunk>}
 */
function toStream(source, events, first, message) {
  let isCancelled = false;
  const nextChunks = async () => {
    const { done, value: event } = await (first ?? events.next());
    first = undefined;
    if (done) return message.end({ aborted: true });
    // A request's answers arrive one by one, and the session may settle between two of them.
    if (event.type === "agent_settled" && message.mayHaveAnswersToCome(event)) {
      const { pendingCalls } = await source.snapshot();
      const isAnswered = (/** @type {{ toolCallId: string }} */ { toolCallId }) =>
        !pendingCalls.some((call) => call.toolCallId === toolCallId);
      if (event.pendingCalls.some(isAnswered)) return [];
    }
    return message.read(event);
  };
  return new ReadableStream({
    async pull(controller) {
      /** @type {UIMessageChunk[]} */
      let chunks = [];
      while (chunks.length === 0) chunks = await nextChunks().catch((error) => message.end({ error }));
      if (isCancelled) return;
      for (const chunk of chunks) controller.enqueue(chunk);
      if (!message.hasEnded) return;
      controller.close();
      await events.return?.();
    },
    async cancel() {
      isCancelled = true;
      await events.return?.();
    },
  });
}
