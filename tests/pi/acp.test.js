// The official client of the Agent Client Protocol drives `midrun-rpc --mode acp`, and Pi's adapter `pi-acp`.

import assert from "node:assert/strict";
import { spawn, spawnSync } from "node:child_process";
import { EventEmitter, on, once } from "node:events";
import fs from "node:fs";
import path from "node:path";
import { Readable, Writable } from "node:stream";
import { test } from "node:test";
import { client, ndJsonStream, PROTOCOL_VERSION } from "@agentclientprotocol/sdk";
import { cliPath, startProvider } from "./support.js";

const FACTS = "mcp__odd__facts";
const server = {
  name: "odd",
  command: "python3",
  args: [path.join(import.meta.dirname, "../process/servers/odd_server.py"), "{}"],
  // biome-ignore lint/suspicious/noTemplateCurlyInString: an editor's value must stay as it is
  env: [{ name: "TOKEN", value: "a${HOME}b" }],
};
const text = (text) => [{ type: "text", text }];

/** Starts an agent as an editor does. A test answers each of `questions` in turn. */
async function connect(t, args, env) {
  const child = spawn(process.execPath, args, { stdio: ["pipe", "pipe", "inherit"], env });
  t.after(() => child.kill());
  const [updates, news] = [[], new EventEmitter()];
  const questions = on(news, "question");
  const { agent } = client({ name: "test" })
    .onNotification("session/update", ({ params }) => news.emit("update", updates.push(params.update)))
    .onRequest("session/request_permission", async ({ params }) => ({
      outcome: await new Promise((answer) => news.emit("question", { ...params, answer })),
    }))
    .connect(ndJsonStream(Writable.toWeb(child.stdin), Readable.toWeb(child.stdout)));
  const about = await agent.request("initialize", { protocolVersion: PROTOCOL_VERSION, clientCapabilities: {} });
  const of = (kind) => updates.filter((update) => update.sessionUpdate === kind);
  const joined = (kind) => of(kind).reduce((all, update) => all + update.content.text, "");
  async function until(holds) {
    while (!holds()) await once(news, "update");
  }
  async function nextQuestion() {
    const [question] = (await questions.next()).value;
    const choose = (kind) => {
      const { optionId } = question.options.find((option) => option.kind === kind);
      question.answer({ outcome: "selected", optionId });
    };
    return { ...question, choose };
  }
  async function open(cwd, mcpServers = []) {
    const { sessionId } = await agent.request("session/new", { cwd, mcpServers });
    return {
      sessionId,
      prompt: async (prompt) => (await agent.request("session/prompt", { sessionId, prompt })).stopReason,
      steer: (words, _meta) => agent.request("_session/steering", { sessionId, prompt: text(words), _meta }),
      cancel: () => agent.notify("session/cancel", { sessionId }),
    };
  }
  return { child, agent, about, of, joined, until, nextQuestion, open };
}

async function start(t, { options, mcpServers } = {}) {
  const provider = await startProvider(t, options);
  const args = [cliPath, "--mode", "acp", "--config", provider.config, "--session-dir", `${provider.dir}/sessions`];
  const editor = await connect(t, args);
  return { ...provider, args, editor, session: await editor.open(provider.dir, mcpServers) };
}

test("a reply streams, and sessions are apart", async (t) => {
  const { editor, session, nextRequest, dir } = await start(t);
  assert.deepEqual([editor.about.protocolVersion, editor.about._meta], [1, { steering: { supported: true } }]);
  const ended = session.prompt([
    ...text("Compare"),
    { type: "resource_link", name: "a.rs", uri: "file:///a.rs" },
    { type: "resource", resource: { uri: "file:///b.md", text: "```\nb\n```" } },
  ]);
  const first = await nextRequest();
  assert.equal(first.said, "Compare\n[a.rs](file:///a.rs)\nfile:///b.md:\n````\n```\nb\n```\n````");
  first.begin("They ");
  await editor.until(() => editor.joined("agent_message_chunk") === "They ");

  const other = (await editor.open(dir)).prompt(text("Another"));
  const second = await nextRequest();
  assert.equal(second.messages.length, 1);
  first.reply("differ.");
  assert.equal(await ended, "end_turn");
  assert.equal(editor.joined("agent_message_chunk"), "They differ.");
  second.reply("Cut", "length");
  assert.equal(await other, "max_tokens");
});

test("a tool runs only with permission, which may be given for good", async (t) => {
  const { editor, session, nextRequest, dir } = await start(t, { mcpServers: [server] });
  const ended = session.prompt(text("Go"));
  for (const refuse of [
    (question) => question.choose("reject_once"),
    (question) => question.answer({ outcome: "selected", optionId: "made-up" }),
  ]) {
    (await nextRequest()).call(FACTS);
    const question = await editor.nextQuestion();
    assert.equal(question.toolCall.toolCallId, editor.of("tool_call").at(-1).toolCallId);
    refuse(question);
  }
  const third = await nextRequest();
  assert.match(third.said, /did not allow/);
  third.call(FACTS, FACTS);
  (await editor.nextQuestion()).choose("allow_always");
  const last = await nextRequest();
  const facts = JSON.parse(last.said);
  assert.deepEqual([facts.cwd, facts.env.TOKEN], [dir, server.env[0].value]);
  last.reply("Done.");
  assert.equal(await ended, "end_turn");

  const statuses = ({ toolCallId }) =>
    editor.of("tool_call_update").flatMap((update) => (update.toolCallId === toolCallId ? update.status : []));
  const ran = ["in_progress", "completed"];
  assert.deepEqual(editor.of("tool_call").map(statuses), [["failed"], ["failed"], ran, ran]);
});

test("a cancel ends the prompt, also while a question is open, and keeps a steer", async (t) => {
  const { editor, session, nextRequest } = await start(t, { mcpServers: [server] });
  const ended = session.prompt(text("Go"));
  (await nextRequest()).call(FACTS);
  const question = await editor.nextQuestion();
  assert.deepEqual(await session.steer("Mind this"), { outcome: "injected" });
  const queued = session.prompt(text("Never"));
  await session.cancel();
  assert.deepEqual([await ended, await queued], ["cancelled", "cancelled"]);
  question.choose("allow_once");

  const again = session.prompt(text("Again"));
  for (const expected of ["Mind this", "Again"]) {
    const { said, reply } = await nextRequest();
    assert.equal(said, expected);
    reply("Done.");
  }
  assert.equal(await again, "end_turn");
  assert.deepEqual(
    editor.of("tool_call_update").map((update) => update.status),
    ["failed"],
  );
});

test("a steer joins the turn, cuts it, starts one or is not taken", async (t) => {
  const { session, nextRequest } = await start(t);
  const onlyIfRunning = { steering: { idleBehavior: "promptRequired" } };
  assert.deepEqual(await session.steer("Early", onlyIfRunning), { outcome: "promptRequired", reason: "noRunningTurn" });
  assert.equal((await session.steer(" ")).outcome, "failed");

  const ended = session.prompt(text("Go"));
  const first = await nextRequest();
  assert.equal(first.messages.length, 1);
  assert.deepEqual(await session.steer("Next", onlyIfRunning), { outcome: "injected" });
  first.reply("One.");
  assert.equal((await nextRequest()).said, "Next");
  for (const meta of [{}, onlyIfRunning]) {
    assert.deepEqual(await session.steer("Now", { ...meta, midrun: { now: true } }), { outcome: "injected" });
    const { said, reply } = await nextRequest();
    assert.equal(said, "Now");
    if (meta.steering) reply("Heard.");
  }
  assert.equal(await ended, "end_turn");

  assert.deepEqual(await session.steer("Late"), { outcome: "startedNewTurn" });
  assert.equal((await nextRequest()).said, "Late");
});

test("a session is loaded by a later process", async (t) => {
  const { editor, session, nextRequest, args, dir } = await start(t);
  const ended = session.prompt(text("Remember this"));
  (await nextRequest()).reply("Noted.");
  await ended;
  editor.child.stdin.end();
  assert.deepEqual(await once(editor.child, "exit"), [0, null]);

  const later = await connect(t, args);
  const load = (sessionId) => later.agent.request("session/load", { sessionId, cwd: dir, mcpServers: [] });
  await assert.rejects(load(`../sessions/${session.sessionId}`), /not found/i);
  await load(session.sessionId);
  await later.until(() => later.joined("agent_message_chunk") === "Noted.");
  assert.equal(later.joined("user_message_chunk"), "Remember this");
  const again = later.agent.request("session/prompt", { sessionId: session.sessionId, prompt: text("And?") });
  assert.equal((await nextRequest()).messages.length, 3);
  await later.agent.request("session/close", { sessionId: session.sessionId });
  assert.equal((await again).stopReason, "cancelled");
  assert.equal(fs.readdirSync(`${dir}/sessions`).filter((name) => name.endsWith(".jsonl")).length, 1);
});

test("a failure names its cause, and the session goes on", async (t) => {
  const { editor, session, nextRequest, dir } = await start(t, { options: { maxTurns: 1 } });
  await assert.rejects(editor.agent.request("session/prompt", { sessionId: "x", prompt: text("Go") }), /not found/i);
  await assert.rejects(editor.open("relative"), /absolute/);
  await assert.rejects(
    editor.open(dir, [{ type: "sse", name: "old", url: "http://127.0.0.1:9", headers: [] }]),
    /HTTP/,
  );
  await assert.rejects(session.prompt([{ type: "audio", data: "aGk=", mimeType: "audio/wav" }]), { code: -32602 });

  const refused = session.prompt(text("Go"));
  (await nextRequest()).refuse(401, "Wrong key");
  await assert.rejects(refused, { message: /Wrong key/, data: { code: "authentication" } });
  const endless = session.prompt(text("Again"));
  (await nextRequest()).call("nothing");
  assert.equal(await endless, "max_turn_requests");
});

test("a line that cannot be read costs only itself", async (t) => {
  const { config } = await startProvider(t, { limits: { rpcLineBytes: 200 } });
  const initialize = JSON.stringify({ jsonrpc: "2.0", id: 1, method: "initialize", params: { protocolVersion: 1 } });
  const input = `\ufeff{\r\n\n${"x".repeat(300)}\n${initialize}\r\n`;
  const run = (...flags) => spawnSync(process.execPath, [cliPath, "--mode", "acp", ...flags], { input });
  const { status, stdout } = run("--config", config);
  const answers = String(stdout).trim().split("\n").map(JSON.parse);
  assert.deepEqual([status, answers.map(({ id, error }) => error?.code ?? id)], [0, [-32700, -32700, 1]]);
  assert.match(String(run("--session", "one.jsonl").stderr), /--session-dir/);
});

test("pi-acp runs a prompt on midrun-rpc", async (t) => {
  const { dir, model, nextRequest } = await startProvider(t);
  // With nothing but Node on its path, pi-acp finds no `pi`, and so does not look for updates.
  fs.symlinkSync(process.execPath, path.join(dir, "node"));
  const env = { PATH: dir, HOME: dir, PI_ACP_PI_COMMAND: cliPath, MIDRUN_MODEL: JSON.stringify(model) };
  const editor = await connect(t, [path.join(import.meta.dirname, "node_modules/pi-acp/dist/index.js")], env);
  const ended = (await editor.open(dir)).prompt(text("Go"));
  (await nextRequest()).reply("Hello from midrun.");
  assert.equal(await ended, "end_turn");
  assert.match(editor.joined("agent_message_chunk"), /Hello from midrun\.$/);
});
