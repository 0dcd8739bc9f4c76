// Pi's own client drives the npm package's `midrun-rpc`. `npm test` in this folder runs both on Node 22.

import assert from "node:assert/strict";
import { once } from "node:events";
import { test } from "node:test";
import { RpcClient } from "@earendil-works/pi-coding-agent";
import { cliPath, startProvider } from "./support.js";

async function start(t) {
  const { config, nextRequest } = await startProvider(t);
  const client = new RpcClient({ cliPath, args: ["--no-session", "--config", config] });
  t.after(() => client.stop());
  await client.start();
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

test("a fork goes on from before an earlier message", async (t) => {
  const { client, nextRequest } = await start(t);
  for (const text of ["first", "second"]) {
    const events = client.promptAndWait(text);
    (await nextRequest()).reply(`after ${text}`);
    await events;
  }
  const [first, second] = await client.getForkMessages();
  assert.deepEqual([first.text, second.text], ["first", "second"]);
  await assert.rejects(client.fork("nothing"), /nothing/);
  assert.deepEqual(await client.fork(second.entryId), { text: "second", cancelled: false });
  assert.deepEqual(await client.getForkMessages(), [first]);

  await client.prompt("edited");
  const contents = (await nextRequest()).messages.map((message) => message.content);
  assert.deepEqual(contents, ["first", "after first", "edited"]);
});
