// What the features that the protocol lacks cost from Node, at one size and at ten times that.
const assert = require("node:assert/strict");
const fs = require("node:fs");
const os = require("node:os");
const path = require("node:path");
const { BasicTracerProvider } = require("@opentelemetry/sdk-trace-base");
const { ScriptedModel, Session, SessionStore, Supervisor } = require("midrun");
const { instrument, uninstrument } = require("midrun/otel");
const { history } = require("./workload.js");

const scripted = (replies, options) => new Session({ model: new ScriptedModel([...replies, "done"]), ...options });
const many = (length, make) => Array.from({ length }, (_, at) => make(at));
const answering = (count) => new ScriptedModel(many(count, () => "done"));

async function tools(count) {
  const parameters = { type: "object", properties: { name: { type: "string" } } };
  const look = (at) => ({ name: `look_${count}_${at}`, parameters, execute: ({ name }) => name });
  await scripted([], { tools: many(count, look) }).prompt("go");
}

async function listeners(count) {
  const session = scripted(["word ".repeat(100)]);
  many(count, () => session.subscribe(() => {}));
  await session.prompt("go");
}

async function eventStream(count) {
  const session = scripted(["word ".repeat(count)]);
  const events = session.events();
  session.submit("go");
  for await (const event of events) if (event.type === "agent_settled") return;
}

async function progress(count) {
  const work = {
    name: "work",
    async *execute() {
      for (let at = 0; at < count; at++) yield at;
    },
  };
  const session = scripted([{ toolCalls: [{ name: "work", arguments: {} }] }], { tools: [work] });
  session.subscribe(() => {});
  await session.prompt("go");
}

async function context(count) {
  const session = scripted([], { messages: history(count, 200) });
  session.on("context", ({ messages }) => ({ messages: messages.slice(2) }));
  await session.prompt("go");
}

async function fork(count) {
  assert.equal(scripted([], { messages: history(count, 200) }).fork().state.messageCount, count);
}

async function children(count) {
  const toolCalls = many(count, () => ({ name: "Agent", arguments: { subagent_type: "helper", prompt: "go" } }));
  const supervisor = new Supervisor({ model: answering(count), agents: { helper: {} } });
  const { messages } = await scripted([{ toolCalls }], { supervisor }).prompt("go");
  assert.equal(messages.filter(({ isError }) => isError === false).length, count);
  await supervisor.close();
}

async function stored(count) {
  const folder = fs.mkdtempSync(path.join(os.tmpdir(), "midrun-"));
  const store = new SessionStore(folder, { session: { model: answering(count) } });
  for (let at = 0; at < count; at++) await store.get(`chat-${at}`).prompt("go");
  await store.close();
  fs.rmSync(folder, { recursive: true });
}

async function mcp(count) {
  const s = { command: process.execPath, args: [path.join(__dirname, "../mcp-server.js"), String(count)] };
  const toolCalls = many(count, (at) => ({ name: `mcp__s__look_${at}`, arguments: {} }));
  const session = scripted([{ toolCalls }], { mcpServers: { s } });
  assert.equal((await session.prompt("go")).messages.filter(({ isError }) => isError === false).length, count);
  await session.close();
}

async function turns(count) {
  const replies = many(count, () => ({ toolCalls: [{ name: "look", arguments: {} }] }));
  await scripted(replies, { tools: [{ name: "look", execute: async () => "ok" }] }).prompt("go");
}

async function tracedTurns(count) {
  instrument({ tracerProvider: new BasicTracerProvider() });
  await turns(count);
  uninstrument();
}

const FEATURES = {
  Tools: [tools, 200],
  Listeners: [listeners, 200],
  "Deltas read from `events()`": [eventStream, 10_000],
  "Updates from a tool": [progress, 3000],
  "Messages through a `context` handler": [context, 2000],
  "Messages opened and forked": [fork, 2000],
  "Child agents": [children, 100],
  "Sessions in a folder": [stored, 100],
  "Tools of an MCP server, each called": [mcp, 100],
  "Scripted tool turns": [turns, 100],
  "Scripted tool turns, with spans": [tracedTurns, 100],
};

async function milliseconds(feature, size) {
  const began = process.cpuUsage();
  await feature(size);
  const { user, system } = process.cpuUsage(began);
  return (user + system) / 1e3;
}

async function main() {
  const figures = {};
  for (const [name, [feature, size]] of Object.entries(FEATURES)) {
    await feature(size / 2);
    const times = [await milliseconds(feature, size), await milliseconds(feature, 10 * size)];
    figures[`${name}: ${size.toLocaleString("en")}`] = times;
  }
  return figures;
}

main().then((figures) => console.log(JSON.stringify(figures)));
