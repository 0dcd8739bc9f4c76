const assert = require("node:assert/strict");
const { EventEmitter, once } = require("node:events");
const { test: testOnce } = require("node:test");
const ai = require("ai");
const { ScriptedModel, Supervisor } = require("midrun");
const { toUIMessageStreamResponse } = require("midrun/ai-sdk");
const { call, deferred, gate, openStore, scripted, storePlace } = require("./support.js");

/** The routes of the manual. */
function routes(session, options) {
  return async (_, { method, body }) => {
    if (method === "GET") return toUIMessageStreamResponse(session, { resume: true });
    const { id, role, parts } = JSON.parse(body).messages.at(-1);
    const { pendingCalls } = await session.snapshot();
    const response = toUIMessageStreamResponse(session, options);
    if (role === "user") await session.submit(parts[0].text, { messageId: id, streamingBehavior: "steer" });
    for (const { toolCallId, state, approval, output } of parts) {
      if (!pendingCalls.some((call) => call.toolCallId === toolCallId)) continue;
      const answer =
        state === "output-available" ? { result: output } : { approve: approval.approved, reason: approval.reason };
      session.resolveCall(toolCallId, answer).catch(() => {});
    }
    return response;
  };
}

/** The client behind `useChat`, without React. */
class Chat extends ai.AbstractChat {
  constructor(session, { messages = [], streamOptions, ...options } = {}) {
    const changes = new EventEmitter();
    const put = (index, message) => {
      state.messages = state.messages.toSpliced(index, 1, structuredClone(message));
      changes.emit("change");
    };
    const pushMessage = (message) => put(state.messages.length, message);
    const state = { status: "ready", messages, pushMessage, replaceMessage: put, snapshot: structuredClone };
    const transport = new ai.DefaultChatTransport({ fetch: routes(session, streamOptions) });
    super({ state, transport, onFinish: (end) => changes.emit("finish", end), ...options });
    this.changes = changes;
  }

  /** Each message, with a few words for each part. */
  get outline() {
    if (this.error) throw this.error;
    return this.messages.map(({ parts }) => parts.filter(({ type }) => type !== "step-start").map(describe));
  }

  async shows(words) {
    while (!this.outline.flat().includes(words)) await once(this.changes, "change");
  }

  async answer(approvals) {
    const finished = once(this.changes, "finish");
    for (const [id, approved] of Object.entries(approvals)) await this.addToolApprovalResponse({ id, approved });
    await finished;
  }
}

function describe({ type, text, state, output, errorText, parts }) {
  if (type === "text") return text;
  if (type === "steering-message") return `steer: ${parts[0].text}`;
  return type === "reasoning" ? `thinks: ${text}` : [type, state, errorText ?? JSON.stringify(output)].join(" ").trim();
}

const drop = { name: "drop", needsApproval: true, execute: () => "dropped" };
const approving = { sendAutomaticallyWhen: ai.lastAssistantMessageIsCompleteWithApprovalResponses };

const sources = {
  session: async (t, replies, options) => scripted(t, replies, options).session,
  handle: async (t, replies, options) =>
    (await openStore(t, storePlace(), { session: { model: new ScriptedModel(replies), ...options } })).get("chat"),
};

function test(name, body) {
  for (const [kind, open] of Object.entries(sources)) {
    testOnce(`${name} (${kind})`, (t) => body((replies, options) => open(t, replies, options), t));
  }
}

test("the client gets thinking, calls and text as one message", async (open) => {
  const tools = [
    { name: "rows", execute: () => ({ rows: 3 }) },
    { name: "secret", execute: () => ({ content: [{ type: "text", text: "shown" }], details: { key: "hidden" } }) },
    { name: "fail", execute: () => assert.fail("broken") },
  ];
  const toolCalls = tools.map(({ name }) => ({ name, arguments: { table: "a" } }));
  const chat = new Chat(await open([{ thinking: "Let me see", toolCalls }, "Three rows."], { tools }));
  await chat.sendMessage({ text: "go" });
  const calls = [
    'tool-rows output-available {"rows":3}',
    'tool-secret output-available "shown"',
    "tool-fail output-error broken",
  ];
  assert.deepEqual(chat.outline, [["go"], ["thinks: Let me see", ...calls, "Three rows."]]);
  assert.deepEqual(chat.lastMessage.parts[2].input, { table: "a" });
  await ai.validateUIMessages({ messages: chat.messages });
});

test("a retry replaces what the failed reply had said, and a failure is the chat's error", async (open) => {
  const replies = [{ text: "So f", ...call("drop"), status: 503 }, "Whole.", { error: "bad key", status: 401 }];
  const chat = new Chat(await open(replies, { retry: { baseDelayMs: 1 } }), {
    streamOptions: { onError: ({ code }) => code },
  });
  await chat.sendMessage({ text: "go" });
  assert.deepEqual(chat.outline, [["go"], ["Whole."]]);
  await chat.sendMessage({ text: "again" });
  assert.deepEqual([chat.status, chat.error.message], ["error", "authentication"]);
});

test("approvals end the response, and their answers go on with the same message", async (open) => {
  const toolCalls = [{ name: "drop" }, { name: "drop" }];
  const chat = new Chat(await open([{ toolCalls }, "One is gone."], { tools: [drop] }), approving);
  await chat.sendMessage({ text: "go" });
  assert.deepEqual(chat.outline, [["go"], Array(2).fill("tool-drop approval-requested")]);
  await chat.answer({ call_1: false, call_2: true });
  assert.deepEqual(chat.outline, [
    ["go"],
    ["tool-drop output-denied", 'tool-drop output-available "dropped"', "One is gone."],
  ]);
  await ai.validateUIMessages({ messages: chat.messages });
});

test("a prompt in place of an answer gets a message of its own", async (open) => {
  const chat = new Chat(await open([call("drop"), "Left alone."], { tools: [drop] }));
  await chat.sendMessage({ text: "go" });
  await chat.sendMessage({ text: "rather not" });
  assert.deepEqual(chat.outline.slice(2), [["rather not"], ["Left alone."]]);
});

test("a child's approval is asked in its parent's message", async (open, t) => {
  const supervisor = new Supervisor({
    model: new ScriptedModel([{ toolCalls: [{ name: "drop", id: "own" }] }, "Gone"]),
    agents: { dba: { tools: [drop] } },
  });
  t.after(() => supervisor.close());
  const session = await open([call("Agent", { subagent_type: "dba", prompt: "go" }), "Done."], { supervisor });
  const chat = new Chat(session);
  await chat.sendMessage({ text: "go" });
  await chat.addToolApprovalResponse({ id: "own", approved: true });
  await chat.sendMessage();
  assert.deepEqual(
    chat.lastMessage.parts.filter(ai.isToolUIPart).map(({ state }) => state),
    Array(2).fill("output-available"),
  );
  assert.equal(chat.outline[1].at(-1), "Done.");
});

test("the client runs an external tool once, and its output goes on with the message", async (open) => {
  const [asked, done] = [[], deferred()];
  const chat = new Chat(await open([call("locate"), "In Oslo."], { tools: [{ name: "locate", external: true }] }), {
    sendAutomaticallyWhen: ai.lastAssistantMessageIsCompleteWithToolCalls,
    onToolCall({ toolCall: { toolCallId } }) {
      asked.push(toolCallId);
      chat.addToolOutput({ tool: "locate", toolCallId, output: { city: "Oslo" } });
    },
    onFinish: ({ finishReason }) => finishReason === "stop" && done.resolve(),
  });
  await Promise.all([chat.sendMessage({ text: "go" }), done.promise]);
  assert.deepEqual(
    [asked, chat.outline[1]],
    [["call_1"], ['tool-locate output-available {"city":"Oslo"}', "In Oslo."]],
  );
});

test("a steer shows where it entered, and a detached call gets its result later", async (open) => {
  const { tool, started, release } = gate();
  const session = await open([call("wait"), "Heard.", "Seen."], { tools: [tool] });
  const chat = new Chat(session);
  const sent = chat.sendMessage({ text: "go" });
  await started;
  await session.steer("Hurry", { now: true });
  await chat.shows("Heard.");
  release("late");
  await sent;
  assert.deepEqual(chat.outline[1], ['tool-wait output-available "late"', "steer: Hurry", "Heard.", "Seen."]);
});

test("a client that has gone leaves the run alone, and gets all of the reply when it reconnects", async (open) => {
  const [{ tool, started, release }, rest] = [gate(), deferred()];
  const replies = [
    ["Earlier."],
    ["First."],
    [{ type: "toolCall", name: "wait" }],
    ["Heard."],
    ["Half, ", rest.promise],
  ];
  const session = await open([], { model: () => replies.shift(), tools: [tool] });
  const chat = new Chat(session);
  await chat.sendMessage({ text: "before" });
  await session.followUp("More");
  const sent = chat.sendMessage({ text: "go" });
  await started;
  await session.steer("Hurry", { now: true });
  await chat.shows("Heard.");
  release("late");
  await chat.shows("Half, ");
  await Promise.all([chat.stop(), sent]);
  const reloaded = new Chat(session, { messages: chat.messages.slice(0, 3) });
  const resumed = [chat.resumeStream(), reloaded.resumeStream()];
  await reloaded.shows("Half, ");
  rest.resolve("whole.");
  await Promise.all(resumed);
  const reply = [
    "First.",
    "steer: More",
    'tool-wait output-available "late"',
    "steer: Hurry",
    "Heard.",
    "Half, whole.",
  ];
  for (const { outline } of [chat, reloaded]) assert.deepEqual(outline, [["before"], ["Earlier."], ["go"], reply]);
  assert.equal((await toUIMessageStreamResponse(session, { resume: true })).status, 204);
});

test("a client that reconnects after an approval gets its message whole", async (open) => {
  const { tool, started, release } = gate();
  const chat = new Chat(
    await open([{ text: "May I?", ...call("wait") }, "Done."], { tools: [{ ...tool, needsApproval: true }] }),
  );
  await chat.sendMessage({ text: "go" });
  await chat.addToolApprovalResponse({ id: "call_1", approved: true });
  const sent = chat.sendMessage();
  await started;
  await Promise.all([chat.stop(), sent]);
  const resumed = chat.resumeStream();
  await chat.shows("tool-wait input-available");
  release("ran");
  await resumed;
  assert.deepEqual(chat.outline, [["go"], ["May I?", 'tool-wait output-available "ran"', "Done."]]);
});

test("an abort ends the stream, and thinking can be kept from the client", async (open) => {
  const session = await open([{ thinking: "private", text: "So far", hang: true }]);
  const chat = new Chat(session, { streamOptions: { sendReasoning: false } });
  const sent = chat.sendMessage({ text: "go" });
  await chat.shows("So far");
  await Promise.all([session.abort(), sent]);
  assert.deepEqual([chat.status, chat.outline[1], chat.lastMessage.parts[1].state], ["ready", ["So far"], "done"]);
});

const onPostgres = { skip: !process.env.MIDRUN_POSTGRES && "only Postgres serves several workers" };

testOnce("a reply that a deploy cuts off is replaced by the next worker's", onPostgres, async (t) => {
  const place = storePlace();
  const worker = (replies) => {
    const session = { model: new ScriptedModel(replies), tools: [{ name: "rows", execute: () => "3" }] };
    return openStore(t, place, { session });
  };
  const old = await worker([call("rows"), { text: "Half", hang: true }]);
  const chat = new Chat((await openStore(t, place)).get("chat"));
  const sent = chat.sendMessage({ text: "go" });
  await chat.shows("Half");
  await old.close();
  await Promise.all([worker(["Whole."]), sent]);
  assert.deepEqual(chat.outline, [["go"], ['tool-rows output-available "3"', "Whole."]]);
});

test("a client that reconnects while a call's arguments stream gets them all", async (open) => {
  const rest = deferred();
  const replies = [[{ type: "toolCall", name: "drop", arguments: '{"table": "ord' }, rest.promise]];
  const session = await open([], { model: () => replies.shift(), tools: [drop] });
  const first = new Chat(session);
  first.sendMessage({ text: "go" });
  const hasInput = async (chat) => {
    while (chat.lastMessage?.parts[1]?.input?.table !== "ord") await once(chat.changes, "change");
  };
  await hasInput(first);
  const second = new Chat(session);
  const resumed = second.resumeStream();
  await hasInput(second);
  rest.resolve({ type: "toolCall", arguments: 'ers"}' });
  await resumed;
  assert.deepEqual(
    [second.outline, second.lastMessage.parts[1].input],
    [[["tool-drop approval-requested"]], { table: "orders" }],
  );
});
