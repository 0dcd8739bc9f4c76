// Pi's own client drives the npm package's `midrun-rpc`. `npm test` in this folder runs both on Node 22.

import assert from "node:assert/strict";
import { on, once } from "node:events";
import fs from "node:fs";
import http from "node:http";
import os from "node:os";
import path from "node:path";
import { json } from "node:stream/consumers";
import { test } from "node:test";
import { RpcClient } from "@earendil-works/pi-coding-agent";
import manifest from "../../package.json" with { type: "json" };

const cliPath = path.join(import.meta.dirname, "../..", manifest.bin["midrun-rpc"]);

/** Starts a client on a loopback provider, whose replies the test gives one by one. */
async function start(t) {
  const server = http.createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const requests = on(server, "request");
  const dir = fs.mkdtempSync(path.join(os.tmpdir(), "midrun-"));
  const config = path.join(dir, "config.json");
  const baseUrl = `http://127.0.0.1:${server.address().port}/v1`;
  fs.writeFileSync(config, JSON.stringify({ model: { api: "openai-completions", baseUrl, id: "mock" } }));
  const client = new RpcClient({ cliPath, args: ["--no-session", "--config", config] });
  t.after(async () => {
    await client.stop();
    server.close().closeAllConnections();
    fs.rmSync(dir, { recursive: true });
  });
  await client.start();

  async function nextRequest() {
    const [request, response] = (await requests.next()).value;
    const { messages } = await json(request);
    const reply = (content) => {
      const chunk = { choices: [{ index: 0, delta: { content }, finish_reason: "stop" }] };
      response.writeHead(200, { "content-type": "text/event-stream" });
      response.end(`data: ${JSON.stringify(chunk)}\n\ndata: [DONE]\n\n`);
    };
    return { said: messages.at(-1).content, reply };
  }
  return { client, nextRequest };
}

test("prompt, steer, follow-up, state and waiting until idle", async (t) => {
  const { client, nextRequest } = await start(t);
  assert.equal(await client.prompt("go"), "started");
  const first = await nextRequest();
  assert.equal(await client.followUp("later"), "queued");
  assert.equal(await client.steer("now"), "queued");
  const state = await client.getState();
  assert.deepEqual([state.isStreaming, state.pendingMessageCount, state.model.id], [true, 2, "mock"]);

  const idle = client.waitForIdle();
  first.reply("one");
  for (const expected of ["now", "later"]) {
    const { said, reply } = await nextRequest();
    assert.equal(said, expected);
    reply(`after ${expected}`);
  }
  await idle;
  assert.equal(await client.getLastAssistantText(), "after later");
  assert.equal((await client.getState()).isStreaming, false);
});

test("clear and abort, and then another prompt", async (t) => {
  const { client, nextRequest } = await start(t);
  await client.prompt("go");
  await nextRequest();
  await client.steer("now");
  await client.followUp("later");
  assert.deepEqual(await client.clearQueue(), { steering: ["now"], followUp: ["later"] });
  await Promise.all([client.waitForIdle(), client.abort()]);
  assert.equal((await client.getMessages()).at(-1).stopReason, "aborted");

  const events = client.promptAndWait("again");
  (await nextRequest()).reply("fresh");
  const deltas = (await events).map((event) => event.assistantMessageEvent?.delta ?? "");
  assert.equal(deltas.join(""), "fresh");
});

test("stopping a busy client ends the process with status 0", async (t) => {
  const { client, nextRequest } = await start(t);
  await client.prompt("go");
  await nextRequest();
  const exited = once(client.process, "exit");
  await client.stop();
  assert.deepEqual([await exited, client.getStderr()], [[0, null], ""]);
});
