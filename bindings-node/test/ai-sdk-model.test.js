const assert = require("node:assert/strict");
const { once } = require("node:events");
const path = require("node:path");
const { test } = require("node:test");
const { createAnthropic } = require("@ai-sdk/anthropic");
const { APICallError, jsonSchema, simulateReadableStream, tool } = require("ai");
const { MockLanguageModelV3, MockLanguageModelV4 } = require("ai/test");
const { document, image, Session } = require("midrun");
const { fromLanguageModel, fromTools } = require("midrun/ai-sdk");
const { z } = require("zod");
const { call, deferred, isolated, nextEvent, results, scripted, serve, tempDir, textOf } = require("./support.js");

const usage = { inputTokens: { total: 10, noCache: 3, cacheRead: 7 }, outputTokens: { total: 2 } };
const finish = (unified = "stop") => ({ type: "finish", finishReason: { unified }, usage });
const says = (delta) => ["text-start", "text-delta", "text-end"].map((type) => ({ type, id: "t", delta }));

/** Each reply is a list of stream parts, or an error to throw. */
function mock(replies, Model = MockLanguageModelV4) {
  async function doStream() {
    const chunks = replies.shift();
    if (chunks instanceof Error) throw chunks;
    return { stream: simulateReadableStream({ chunks, initialDelayInMs: null, chunkDelayInMs: null }) };
  }
  return new Model({ doStream });
}

test("importing midrun loads nothing of the AI SDK", async () => {
  const { stdout } = await isolated(() =>
    console.log(Object.keys(require.cache).filter((id) => /node_modules/.test(id))),
  );
  assert.equal(stdout, "[]\n");
});

test("a real provider gets its thinking signature back, also after a restart", async (t) => {
  const block = (index, content_block, ...deltas) => [
    { type: "content_block_start", index, content_block },
    ...deltas.map((delta) => ({ type: "content_block_delta", index, delta })),
    { type: "content_block_stop", index },
  ];
  const thinking = [
    { type: "thinking_delta", thinking: "Hm" },
    { type: "signature_delta", signature: "signed" },
  ];
  const pieces = ['{"ci', 'ty":"Oslo"}'].map((partial_json) => ({ type: "input_json_delta", partial_json }));
  const first = [
    ...block(0, { type: "thinking", thinking: "" }, ...thinking),
    ...block(1, { type: "redacted_thinking", data: "sealed" }),
    ...block(2, { type: "tool_use", id: "toolu_1", name: "weather", input: {} }, ...pieces),
  ];
  const bodies = [];
  const {
    model: { baseUrl },
  } = await serve(t, async (request, response) => {
    bodies.push(JSON.parse(Buffer.concat(await request.toArray())));
    const blocks =
      bodies.length === 1 ? first : block(0, { type: "text", text: "" }, { type: "text_delta", text: "Cold" });
    const events = [
      { type: "message_start", message: { id: "msg", usage: { input_tokens: 5, cache_read_input_tokens: 4 } } },
      ...blocks,
      {
        type: "message_delta",
        delta: { stop_reason: blocks === first ? "tool_use" : "end_turn" },
        usage: { output_tokens: 2 },
      },
      { type: "message_stop" },
    ];
    response.writeHead(200, { "content-type": "text/event-stream" });
    response.end(events.map((event) => `event: ${event.type}\ndata: ${JSON.stringify(event)}\n\n`).join(""));
  });
  const options = {
    model: fromLanguageModel(createAnthropic({ baseURL: baseUrl, apiKey: "test-key" })("claude-sonnet-4-5")),
    tools: fromTools({
      weather: tool({ inputSchema: z.object({ city: z.string() }), execute: ({ city }) => ({ city }) }),
    }),
    sessionFile: path.join(tempDir(t), "session.jsonl"),
    thinkingLevel: "low",
  };
  for (const totalTokens of [22, 11]) {
    const session = new Session(options);
    const outcome = await session.prompt("Weather?");
    await session.close();
    assert.deepEqual([outcome.text, outcome.usage.totalTokens], ["Cold", totalTokens]);
    const [, reply, result] = bodies.at(-1).messages;
    assert.deepEqual(reply.content, [
      { type: "thinking", thinking: "Hm", signature: "signed" },
      { type: "redacted_thinking", data: "sealed" },
      { type: "tool_use", id: "toolu_1", name: "weather", input: { city: "Oslo" } },
    ]);
    assert.equal(result.content[0].content, '{"city":"Oslo"}');
  }
});

test("each part's metadata returns to the model that wrote it, and to no other", async (t) => {
  const marked = (part, mark) => ({ ...part, providerMetadata: { vendor: { mark } } });
  const parts = [
    { type: "reasoning-start", id: "r" },
    { type: "reasoning-delta", id: "r", delta: "Hm" },
    marked({ type: "reasoning-end", id: "r" }, 1),
    ...says("So").map((part) => marked(part, 2)),
    marked({ type: "tool-call", toolCallId: "c", toolName: "it", input: "{}" }, 3),
    finish("tool-calls"),
  ];
  const [own, other] = [mock([parts, [...says("ok"), finish()]]), mock([[...says("ok"), finish()]])];
  const { session } = scripted(t, [], { model: fromLanguageModel(own), tools: [{ name: "it", execute() {} }] });
  await session.prompt("go");
  session.setModel(fromLanguageModel(Object.assign(other, { modelId: "other" })));
  await session.prompt("again");
  const marks = ({ doStreamCalls }) =>
    doStreamCalls.at(-1).prompt[1].content.map((part) => [part.type, part.providerOptions?.vendor.mark]);
  assert.deepEqual(marks(own), [
    ["reasoning", 1],
    ["text", 2],
    ["tool-call", 3],
  ]);
  assert.deepEqual(marks(other), [
    ["text", undefined],
    ["tool-call", undefined],
  ]);
});

test("a request has the settings, the attachments and the tools", async (t) => {
  const model = mock([[...says("ok"), finish("length")]]);
  const settings = { temperature: 0.2, maxTokens: 50, contextWindow: 9000 };
  const options = {
    model: fromLanguageModel(model, settings),
    systemPrompt: "Be brief",
    tools: [{ name: "it", execute() {} }],
  };
  const { session } = scripted(t, [], options);
  const attached = { images: [image([1], "image/png")], documents: [document([2], "application/pdf", "a.pdf")] };
  const { stopReason, usage } = await session.prompt("go", attached);
  assert.deepEqual(
    [stopReason, usage.input, usage.cacheRead, session.state.model.contextWindow],
    ["length", 3, 7, 9000],
  );
  const [{ prompt, temperature, maxOutputTokens, reasoning, tools }] = model.doStreamCalls;
  assert.deepEqual([temperature, maxOutputTokens, reasoning, tools[0].name], [0.2, 50, "none", "it"]);
  assert.deepEqual(prompt[0], { role: "system", content: "Be brief" });
  assert.deepEqual(prompt[1].content.slice(1), [
    { type: "file", mediaType: "image/png", data: { type: "data", data: "AQ==" } },
    { type: "file", mediaType: "application/pdf", data: { type: "data", data: "Ag==" }, filename: "a.pdf" },
  ]);
  assert.throws(() => fromLanguageModel(model, { temprature: 1 }), { code: "invalid_options", message: /temprature/ });
  assert.throws(() => fromLanguageModel("openai/gpt-5"), { code: "invalid_options" });
});

test("a model of an older specification works", async (t) => {
  const { session } = scripted(t, [], {
    model: fromLanguageModel(mock([[...says("ok"), finish()]], MockLanguageModelV3)),
  });
  assert.equal((await session.prompt("go")).text, "ok");
});

test("what may pass is retried, and no failure reads as success", async (t) => {
  const failure = (statusCode) =>
    new APICallError({ message: "no", url: "", statusCode, isRetryable: statusCode !== 401 });
  const cause = failure(401);
  const passing = [failure(503), failure(undefined), says("cut off"), [...says("cut off"), finish("other")]];
  const lasting = [
    cause,
    [finish("content-filter")],
    [...says("half"), { type: "error", error: { message: "broken" } }],
  ];
  const model = fromLanguageModel(mock([...passing, [...says("ok"), finish()], ...lasting]));
  const { session } = scripted(t, [], { model, retry: { baseDelayMs: 1, maxRetries: 4 } });
  assert.equal((await session.prompt("go")).text, "ok");
  for (const expected of [{ code: "authentication", cause }, { code: "refused" }, { message: /broken/ }]) {
    await assert.rejects(session.prompt("go"), expected);
  }
});

test("an abort reaches the model", async (t) => {
  const asked = deferred();
  const doStream = ({ abortSignal }) => {
    asked.resolve({ aborted: once(abortSignal, "abort") });
    return { stream: new ReadableStream() };
  };
  const { session } = scripted(t, [], { model: fromLanguageModel(new MockLanguageModelV4({ doStream })) });
  session.submit("go");
  await Promise.all([(await asked.promise).aborted, session.abort()]);
});

test("a tool's own schema judges its input, in each of the SDK's forms", async (t) => {
  const json = { type: "object", properties: { n: { type: "number" } }, required: ["n"] };
  const validate = (value) => (value.n ? { success: true, value } : { success: false, error: new Error("no n") });
  const zod = z.object({ n: z.number() });
  for (const inputSchema of [
    zod,
    jsonSchema(json),
    jsonSchema(Promise.resolve(json)),
    () => jsonSchema(json, { validate }),
  ]) {
    const tools = await fromTools({ it: tool({ inputSchema, execute: ({ n }) => n + 1 }) });
    const { session } = scripted(t, [call("it"), call("it", { n: 1 }), "ok"], { tools });
    const [refused, ran] = results(await session.prompt("go"));
    assert.deepEqual([refused.isError, textOf(ran)], [true, "2"]);
  }
});

test("a tool gets its context, reports progress and shapes what the model sees", async (t) => {
  const it = tool({
    description: ({ context }) => `For ${context.tenant}`,
    inputSchema: z.object({}),
    async *execute(_, { toolCallId, context }) {
      yield "working";
      yield { toolCallId, ...context };
    },
    toModelOutput: ({ output }) => ({
      type: "content",
      value: [
        { type: "text", text: `${output.toolCallId} of ${output.tenant}` },
        { type: "file", mediaType: "image/png", data: { type: "data", data: new Uint8Array([1]) } },
      ],
    }),
  });
  const data = tool({ inputSchema: z.object({}), execute: () => ({ content: [], terminate: true }) });
  const tools = fromTools({ it, data }, { toolsContext: { it: { tenant: "a" } } });
  const { session, model } = scripted(t, [call("it"), call("data"), "ok"], { tools });
  const progress = nextEvent(session, "tool_execution_update");
  const [shaped, plain] = results(await session.prompt("go"));
  assert.deepEqual(
    [model.requests[0].tools[0].description, textOf((await progress).partialResult)],
    ["For a", "working"],
  );
  assert.deepEqual(shaped.content, [{ type: "text", text: "call_1 of a" }, image([1], "image/png")]);
  assert.equal(textOf(plain), '{"content":[],"terminate":true}');
});

test("a tool that needs approval, or has no execute, waits; a provider's own is refused", async (t) => {
  const inputSchema = z.object({ n: z.number() });
  const tools = fromTools({
    pay: tool({ inputSchema, needsApproval: ({ n }) => n > 5, execute: () => "paid" }),
    ask: tool({ inputSchema }),
  });
  const toolCalls = [
    ["pay", 1],
    ["pay", 9],
    ["ask", 1],
  ].map(([name, n]) => ({ name, arguments: { n } }));
  const { pendingCalls } = await scripted(t, [{ toolCalls }], { tools }).session.prompt("go");
  assert.deepEqual(pendingCalls.map(({ toolCallId, kind }) => `${toolCallId} ${kind}`).sort(), [
    "call_2 approval",
    "call_3 result",
  ]);
  const search = createAnthropic({ apiKey: "test-key" }).tools.webSearch_20250305();
  assert.throws(() => fromTools({ search }), { code: "invalid_options", message: /"search"/ });
});
