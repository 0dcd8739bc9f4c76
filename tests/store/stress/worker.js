// The same worker as worker.py, in Node.

const { appendFileSync } = require("node:fs");
const { createInterface } = require("node:readline");
const { setTimeout: sleep } = require("node:timers/promises");
const midrun = require("../../..");

const [url, log, leaseMs] = process.argv.slice(2);

async function* model({ messages }) {
  const last = messages.at(-1);
  const [word, ...rest] = last.role === "user" ? last.content[0].text.split(" ") : [];
  await sleep(Math.random() * 10);
  if (word === "front" || word === "back") {
    const task = { subagent_type: "helper", prompt: rest.join(" "), run_in_background: word === "back" };
    yield { type: "toolCall", name: "Agent", arguments: task };
    return;
  }
  yield word === "work" || word === "drop" ? { type: "toolCall", name: word, arguments: {} } : "Done.";
}

const logged = (name, options) => ({
  name,
  ...options,
  async execute(_, { sessionId, toolCallId }) {
    appendFileSync(log, `${name} ${sessionId} ${toolCallId}\n`);
    await sleep(Math.random() * 50);
    return "done";
  },
});
const tools = [logged("work"), logged("drop", { needsApproval: true })];
const supervisor = new midrun.Supervisor({ model, agents: { helper: { tools } } });

const store = new midrun.SessionStore(url, {
  session: (_, { whenWaiting }) => ({ model, tools, supervisor, steeringMode: "all", whenWaiting }),
  leaseMs: Number(leaseMs),
  drainMs: 1000,
});

const methods = {
  submit: (chat, [text, when, messageId], requestId) =>
    chat.submit(text, { streamingBehavior: when, messageId, requestId }),
  edit: (chat, [messageId, text], requestId) => chat.editQueued(messageId, text, { requestId }),
  withdraw: (chat, [messageId], requestId) => chat.withdrawQueued(messageId, { requestId }),
  approve: async (chat, [id], requestId) => (await chat.resolveCall(id, { approve: true }, { requestId })).stopReason,
  waiting: async (chat) => (await chat.request({ type: "get_pending_calls" })).data.pendingCalls,
};

createInterface({ input: process.stdin })
  .on("line", async (line) => {
    const [number, id, metadata, method, values, requestId] = JSON.parse(line);
    const reply = await methods[method](store.get(id, { metadata }), values, requestId).then(
      (value) => [number, null, value ?? null],
      (error) => [number, error.code, error.message],
    );
    console.log(JSON.stringify(reply));
  })
  .on("close", () => process.exit());

process.on("SIGTERM", () => store.close().then(() => process.exit()));
